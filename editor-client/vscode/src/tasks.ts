/** The open tasks of this window's folders, and which of them is shown. */

import type { ListTasksParams, Task, TaskUpdated } from "promptfreeze-client/protocol";
import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import type { Daemon } from "./daemon";
import { folderOf, localFolders } from "./folders";
import type { Link, State } from "./state";
import { messageOf } from "./text";

export class Tasks {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private known: Task[] = [];
  /** Follows the daemon's link, but is `ready` only once the tasks have been listed. */
  private link: Link = { status: "connecting" };
  private isSilent = false;
  private followsHistory = false;
  private pickedId?: string;
  private mustList = true;
  private readonly updates = new Map<string, Task | undefined>();

  constructor(private readonly daemon: Daemon) {}

  /** Most recently used first. What a silent daemon last said may no longer be true. */
  get all(): Task[] {
    return this.isSilent ? [] : this.known;
  }

  get state(): State {
    const task = this.find(this.pickedId) ?? this.all.find((each) => !each.parentTaskId) ?? this.all[0];
    return {
      link: this.isSilent && this.daemon.link.status === "ready" ? { status: "silent" } : this.link,
      hasFolder: localFolders().length > 0,
      followsHistory: this.followsHistory,
      task,
      folder: task && folderOf(task),
    };
  }

  find(taskId: string | undefined): Task | undefined {
    return this.all.find((task) => task.taskId === taskId);
  }

  /** With none picked, the latest is shown. */
  pick(taskId: string | undefined): void {
    if (taskId === this.pickedId) return;
    this.pickedId = taskId;
    this.changed.fire();
  }

  async show(task: Task): Promise<void> {
    this.pick(task.taskId);
    await this.reload();
  }

  readonly setSilent = (isSilent: boolean): void => {
    if (isSilent === this.isSilent) return;
    this.isSilent = isSilent;
    this.changed.fire();
  };

  readonly reload = (): Promise<void> => {
    this.mustList = true;
    return this.catchUp();
  };

  readonly update = ({ taskId, task }: TaskUpdated): Promise<void> => {
    this.updates.set(taskId, task);
    return this.catchUp();
  };

  /** Of all folders and their subfolders, most recently used first. */
  async list(params: ListTasksParams): Promise<Task[]> {
    const lists = await Promise.all(
      localFolders().map(({ uri }) =>
        this.daemon.listTasks({ ...params, workspace: uri.toString(), subfolders: true }),
      ),
    );
    // One folder may lie in another, or be a link to it.
    const byId = new Map(lists.flatMap(({ tasks }) => tasks).map((task) => [task.taskId, task]));
    return [...byId.values()].sort(latestFirst);
  }

  private readonly catchUp = coalesce(async () => {
    let link: Link = this.daemon.link;
    let tasks: Task[] = [];
    try {
      if (link.status === "ready") tasks = await this.current();
    } catch (error) {
      // A lost connection is for the daemon's link to report.
      const isLost = (error as { reason?: string }).reason === "daemon_unavailable";
      link = isLost ? { status: "connecting" } : { status: "failed", cause: messageOf(error) };
    }
    // A picked session that has ended gives way to the next one that starts.
    const started = tasks.some((task) => !task.parentTaskId && !this.find(task.taskId));
    if (started && this.find(this.pickedId)?.freshness.ended) this.pickedId = undefined;
    this.link = link;
    this.known = tasks;
    this.changed.fire();
  });

  private async current(): Promise<Task[]> {
    // An update that arrives during a listing is kept for the next round, since it may be the newer.
    const updates = new Map(this.updates);
    this.updates.clear();
    if (this.mustList || this.link.status !== "ready") {
      this.mustList = false;
      this.followsHistory = (await this.daemon.getHistory()).following;
      return this.list({ includeClosed: false, follow: true });
    }
    const updated = [...updates.values()].flatMap((task) => (task && !task.closed ? task : []));
    return [...this.known.filter(({ taskId }) => !updates.has(taskId)), ...updated].sort(latestFirst);
  }
}

function latestFirst(a: Task, b: Task): number {
  return b.updatedAt - a.updatedAt;
}
