/** Hosts the sidebar's webview, which may only run our own commands and open the shown task's files. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Task } from "promptfreeze-client/protocol";
import { type FromPanel, SETUP_ACTIONS, TASK_ACTIONS, type ToPanel } from "./state";
import type { Tasks } from "./tasks";

export function createPanel(tasks: Tasks, extensionUri: vscode.Uri): vscode.Disposable {
  const assets = vscode.Uri.joinPath(extensionUri, "dist");
  return vscode.window.registerWebviewViewProvider("promptfreeze.panel", {
    resolveWebviewView({ webview, onDidDispose }) {
      const post = () =>
        webview.postMessage({ state: tasks.state, now: Date.now() / 1000 } satisfies ToPanel);
      const listeners = vscode.Disposable.from(
        tasks.onDidChange(post),
        webview.onDidReceiveMessage((message: FromPanel) => {
          if (message.type === "ready") void post();
          else if (message.type === "open") openFile(tasks.state.task, message.uri);
          else if ([...TASK_ACTIONS, ...SETUP_ACTIONS].includes(message.action)) {
            void vscode.commands.executeCommand(`promptfreeze.${message.action}`, message.taskId);
          }
        }),
      );
      onDidDispose(() => void listeners.dispose());
      webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
      webview.html = page(webview, assets);
    },
  });
}

function openFile(task: Task | undefined, uri: string): void {
  const files = [...(task?.freshness.changes ?? []).flatMap(({ items }) => items), ...(task?.problems ?? [])];
  if (uri.startsWith("file:") && files.some((file) => file.uri === uri)) {
    void vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(uri));
  }
}

function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const nonce = randomUUID();
  const policy = [
    "default-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
  ];
  return `<!DOCTYPE html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <title>Prompt cache</title>
    <link rel="stylesheet" href="${asset("webview.css")}">
  </head>
  <body><script nonce="${nonce}" src="${asset("webview.js")}"></script></body>
</html>`;
}
