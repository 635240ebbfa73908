/** The sidebar's webview. */

import * as vscode from "vscode";
import type { ToWebview } from "./state";
import type { Tasks } from "./tasks";
import { host } from "./webviewHost";

export function createPanel(tasks: Tasks, extensionUri: vscode.Uri): vscode.Disposable {
  function files() {
    const { task } = tasks.state;
    if (!task) return [];
    const rows = task.view.rows.flatMap((row) => [row, ...row.links]);
    return [...task.freshness.changes.flatMap(({ items }) => items), ...rows];
  }

  return vscode.window.registerWebviewViewProvider("promptfreeze.panel", {
    resolveWebviewView({ webview, onDidDispose }) {
      const post = () =>
        webview.postMessage({ state: tasks.state, now: Date.now() / 1000 } satisfies ToWebview);
      const listeners = vscode.Disposable.from(
        tasks.onDidChange(post),
        host(webview, extensionUri, { onReady: post, files }),
      );
      onDidDispose(() => void listeners.dispose());
    },
  });
}
