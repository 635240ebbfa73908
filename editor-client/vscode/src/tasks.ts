/** The open tasks of this window's folders, and which of them is shown. */

import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import type { Daemon } from "./daemon";
import type { Task, TaskUpdated } from "promptfreeze-client/protocol";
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
  private mustList = true;
  private readonly updates = new Map<string, Task | undefined>();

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

  readonly reload = (): Promise<void> => {
    this.mustList = true;
    return this.catchUp();
  };

  readonly update = ({ taskId, task }: TaskUpdated): Promise<void> => {
    this.updates.set(taskId, task);
    return this.catchUp();
  };

  private readonly catchUp = coalesce(async () => {
    let link = this.daemon.link;
    let tasks: Task[] = [];
    try {
      if (link.status === "ready") tasks = await this.current();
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
    this.all = tasks.sort((a, b) => b.updatedAt - a.updatedAt);
    this.changed.fire();
  });

  private async current(): Promise<Task[]> {
    // An update that arrives during a listing is kept for the next round, since it may be the newer.
    const updates = new Map(this.updates);
    this.updates.clear();
    if (this.mustList || this.link.status !== "ready") return this.list();
    const updated = [...updates.values()].flatMap((task) => (task && !task.closed ? task : []));
    return [...this.all.filter(({ taskId }) => !updates.has(taskId)), ...updated];
  }

  private async list(): Promise<Task[]> {
    this.mustList = false;
    const lists = await Promise.all(
      localFolders().map(({ uri }) =>
        this.daemon.request("promptfreeze/listTasks", {
          workspace: uri.toString(),
          includeClosed: false,
          follow: true,
        }),
      ),
    );
    // Two folders may be links to one workspace.
    const byId = new Map(lists.flatMap(({ tasks }) => tasks).map((task) => [task.taskId, task]));
    return [...byId.values()];
  }
}
