/** What each of a task's `actions` does. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { Documents } from "./documents";
import { refreshDialog } from "./present";
import type { RefreshParams, Task } from "promptfreeze-client/protocol";
import type { TaskAction } from "./state";
import { messageOf, plain } from "./text";

export function taskActions(
  daemon: Daemon,
  documents: Documents,
): Record<TaskAction, (task: Task) => Promise<unknown>> {
  return {
    show: (task) => documents.show(task),
    diff: (task) => documents.diff(task),
    pauseKeepWarm: ({ taskId }) => daemon.request("promptfreeze/pauseKeepWarm", { taskId, paused: true }),
    resumeKeepWarm: ({ taskId }) => daemon.request("promptfreeze/pauseKeepWarm", { taskId, paused: false }),
    close: ({ taskId }) => daemon.request("promptfreeze/closeTask", { taskId }),

    refresh: (task) => refresh(daemon, task),

    async delete({ taskId, view }) {
      const detail = `${plain(view.title)}\n\nIts threads and its record of requests cannot be restored.`;
      if (await vscode.window.showWarningMessage("Delete this task?", { modal: true, detail }, "Delete")) {
        await daemon.request("promptfreeze/deleteTask", { taskId });
      }
    },
  };
}

/** Applies only what the dialog showed. After an edit made meanwhile, it asks again, with the new price. */
async function refresh(daemon: Daemon, task: Task, refusal?: string): Promise<void> {
  const { taskId } = task;
  const preview = await daemon.request("promptfreeze/previewRefresh", { taskId });
  const { message, detail, choices } = refreshDialog(task, preview, refusal);
  const choice = await vscode.window.showInformationMessage(message, { modal: true, detail }, ...choices);
  if (!choice) return;
  const strategy = choice.strategy as RefreshParams["strategy"];
  try {
    await daemon.request("promptfreeze/refreshPrompt", { taskId, strategy, previewId: preview.previewId });
  } catch (error) {
    if ((error as { data?: { reason?: string } }).data?.reason !== "preview_outdated") throw error;
    await refresh(daemon, task, messageOf(error));
  }
}
