/** A task's prompt as read-only documents, which follow the task while they are open. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { Task } from "promptfreeze-client/protocol";
import type { Tasks } from "./tasks";
import { inert } from "./text";

const SCHEME = "promptfreeze";
const PATHS = { prompt: "/Frozen prompt.md", frozen: "/Frozen.md", current: "/Current.md" };

export class Documents {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;

  constructor(
    private readonly daemon: Daemon,
    private readonly tasks: Tasks,
  ) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      this.tasks.onDidChange(() => this.update()),
    );
  }

  async provideTextDocumentContent({ path, query: taskId }: vscode.Uri): Promise<string> {
    if (path === PATHS.prompt)
      return (await this.daemon.request("promptfreeze/inspectPrompt", { taskId })).document;
    const preview = await this.daemon.request("promptfreeze/previewRefresh", { taskId });
    return path === PATHS.frozen ? preview.frozen : preview.current;
  }

  async show(task: Task): Promise<void> {
    this.update();
    await vscode.window.showTextDocument(uriOf(task, PATHS.prompt));
  }

  async diff(task: Task): Promise<void> {
    this.update();
    const title = `Frozen ↔ Current: ${inert(task.view.title)}`;
    await vscode.commands.executeCommand(
      "vscode.diff",
      uriOf(task, PATHS.frozen),
      uriOf(task, PATHS.current),
      title,
    );
  }

  private update(): void {
    for (const { uri } of vscode.workspace.textDocuments) {
      if (uri.scheme === SCHEME && this.tasks.find(uri.query)) this.changed.fire(uri);
    }
    if (this.tasks.state.link.status !== "ready") return;
    // No news comes of a task that was closed or deleted, so its tabs would silently go out of date.
    const orphans = vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .filter(({ input }) => {
        const { uri, modified } = (input ?? {}) as { uri?: vscode.Uri; modified?: vscode.Uri };
        const shown = modified ?? uri;
        return shown?.scheme === SCHEME && !this.tasks.find(shown.query);
      });
    if (orphans.length) void vscode.window.tabGroups.close(orphans, true);
  }
}

function uriOf({ taskId }: Task, path: string): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path, query: taskId });
}
