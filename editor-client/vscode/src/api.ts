/** What `activate` hands to other extensions. */

import type * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { GenerateEvent, OpenTaskParams, Task } from "promptfreeze-client/protocol";
import type { Tasks } from "./tasks";

export interface Api {
  readonly version: 1;
  /** Creates or resumes a task. One in this window's folders appears in the sidebar. */
  openTask(params: OpenTaskParams): Promise<Task>;
  /** Any method of the protocol. A refusal rejects with its code in `error.data.reason`. */
  request: Daemon["request"];
  /** Hears the events of a `generate` call whose `partialResultToken` is `token`. */
  onProgress(token: string, listener: (event: GenerateEvent) => void): Promise<vscode.Disposable>;
  /** The open tasks of this window's folders, most recently used first. */
  readonly tasks: readonly Task[];
  onDidChangeTasks: vscode.Event<void>;
}

export function createApi(daemon: Daemon, tasks: Tasks): Api {
  return {
    version: 1,
    openTask: (params) => daemon.request("promptfreeze/openTask", params),
    request: (method, params, options) => daemon.request(method, params, options),
    onProgress: (token, listener) => Promise.resolve(daemon.onProgress(token, listener)),
    get tasks() {
      return structuredClone(tasks.all);
    },
    onDidChangeTasks: tasks.onDidChange,
  };
}
