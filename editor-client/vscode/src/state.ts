/** What the extension knows, and the messages between it and its webview. */

import type { Link } from "promptfreeze-client/connection";
import type { Task } from "promptfreeze-client/protocol";

export type { Link };

export interface State {
  link: Link;
  hasFolder: boolean;
  /** The task that the panel and the status bar describe. */
  task?: Task;
}

export interface ToPanel {
  state: State;
  /** The daemon's clock, in seconds. In a remote window the webview runs on another machine. */
  now: number;
}

export const TASK_ACTIONS = [
  "refresh",
  "diff",
  "show",
  "pauseKeepWarm",
  "resumeKeepWarm",
  "close",
  "delete",
] as const;
export const SETUP_ACTIONS = [
  "runAgent",
  "startGateway",
  "openTask",
  "openConfig",
  "setPath",
  "reconnect",
  "showOutput",
  "showLog",
] as const;
export type TaskAction = (typeof TASK_ACTIONS)[number];
export type SetupAction = (typeof SETUP_ACTIONS)[number];

export type FromPanel =
  | { type: "ready" }
  | { type: "action"; action: TaskAction | SetupAction; taskId?: string }
  | { type: "open"; uri: string };
