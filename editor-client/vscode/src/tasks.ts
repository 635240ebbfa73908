/** The open tasks of this window's folders, and which of them is shown. */

import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import type { Daemon } from "./daemon";
import type { Task } from "./protocol.generated";
import type { Link, State } from "./state";
import { messageOf } from "./text";

export function localFolders(): vscode.WorkspaceFolder[] {
  return (vscode.workspace.workspaceFolders ?? []).filter((folder) => folder.uri.scheme === "file");
}

export class Tasks {
  /** Most recently used first. */
  all: Task[] = [];
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  /** Follows the daemon's link, but is `ready` only once the tasks have been listed. */
  private link: Link = { status: "connecting" };
  private pickedId?: string;

  constructor(private readonly daemon: Daemon) {}

  get state(): State {
    return {
      link: this.link,
      hasFolder: localFolders().length > 0,
      task: this.find(this.pickedId) ?? this.all[0],
    };
  }

  find(taskId: string | undefined): Task | undefined {
    return this.all.find((task) => task.taskId === taskId);
  }

  pick(taskId: string): void {
    if (taskId === this.pickedId) return;
    this.pickedId = taskId;
    this.changed.fire();
  }

  readonly reload = coalesce(async () => {
    let link = this.daemon.link;
    let tasks: Task[] = [];
    try {
      if (link.status === "ready") tasks = await this.list();
    } catch (error) {
      // Only a refusal has data. Any other error is a lost connection, which the daemon's link reports.
      link = (error as { data?: unknown }).data
        ? { status: "failed", cause: messageOf(error) }
        : { status: "connecting" };
    }
    // Work has moved on when an agent starts a new task, so the view follows the latest one again.
    const started = tasks.some((task) => !task.parentTaskId && !this.find(task.taskId));
    if (started && this.link.status === "ready") this.pickedId = undefined;
    this.link = link;
    this.all = tasks;
    this.changed.fire();
  });

  private async list(): Promise<Task[]> {
    const lists = await Promise.all(
      localFolders().map(({ uri }) =>
        this.daemon.request("promptfreeze/listTasks", { workspace: uri.toString(), includeClosed: false }),
      ),
    );
    // Two folders may be links to one workspace.
    const byId = new Map(lists.flatMap(({ tasks }) => tasks).map((task) => [task.taskId, task]));
    return [...byId.values()].sort((a, b) => b.updatedAt - a.updatedAt);
  }
}
