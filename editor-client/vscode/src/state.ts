/** What the extension knows, and the messages between it and its webviews. */

import type { Link as ConnectionLink } from "promptfreeze-client/connection";
import type { Page, Task } from "promptfreeze-client/protocol";

export type Link = ConnectionLink | { status: "silent" };

export interface State {
  link: Link;
  hasFolder: boolean;
  /** The user has consented to the reading of agents' transcripts. */
  followsHistory?: boolean;
  /** The task that the panel and the status bar describe, and that commands act on. */
  task?: Task;
  /** Where that task is, unless it is the window's only folder. */
  folder?: string;
}

/** What `promptfreeze tune --json` prints, as far as it is drawn. */
export interface TunePlan {
  actions: TuneAction[];
  canUndo: boolean;
}

export interface TuneAction {
  id: string;
  title: string;
  summary: string;
  command: string;
  after: string[];
  changes: { path: string; diff: string }[];
  terms: string[];
  blocked?: string;
}

export interface PageState {
  page?: Page;
  /** Why the page, or a part of it, is missing. */
  problem?: string;
  report?: { followsHistory: boolean; plan?: TunePlan };
}

export type ToWebview =
  | {
      state: State;
      /** The daemon's clock, in seconds. In a remote window the webview runs on another machine. */
      now: number;
    }
  | { pageState: PageState };

/** Each is open only to a task whose `actions` have it. */
export const TASK_ACTIONS = [
  "refresh",
  "diff",
  "show",
  "pauseKeepWarm",
  "resumeKeepWarm",
  "close",
  "delete",
] as const;
export const PAGE_ACTIONS = ["timeline", "report", "import", "stopImport", "applyTune", "undoTune"] as const;
export const SETUP_ACTIONS = [
  "runAgent",
  "startGateway",
  "openTask",
  "reopen",
  "openConfig",
  "setPath",
  "reconnect",
  "restartDaemon",
  "showOutput",
  "showLog",
] as const;
export type TaskAction = (typeof TASK_ACTIONS)[number];
export type PageAction = (typeof PAGE_ACTIONS)[number];
export type SetupAction = (typeof SETUP_ACTIONS)[number];
export type Action = TaskAction | PageAction | SetupAction;

export type FromWebview =
  | { type: "ready" }
  | {
      type: "action";
      action: Action;
      /** The id of the task, or of `tune`'s action. */
      target?: string;
    }
  | { type: "open"; uri: string };
