/** Hosts a webview, which may only run our own commands, and open the files that it was given. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { type FromWebview, PAGE_ACTIONS, SETUP_ACTIONS, TASK_ACTIONS } from "./state";

export interface Content {
  /** The webview has loaded, which it does again after it was hidden. */
  onReady(): unknown;
  files(): { uri?: string }[];
}

export function host(webview: vscode.Webview, extensionUri: vscode.Uri, content: Content): vscode.Disposable {
  const assets = vscode.Uri.joinPath(extensionUri, "dist");
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
  webview.html = html(webview, assets);
  return webview.onDidReceiveMessage((message: FromWebview) => {
    if (message.type === "ready") content.onReady();
    else if (message.type === "open") {
      if (message.uri.startsWith("file:") && content.files().some(({ uri }) => uri === message.uri)) {
        void vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(message.uri));
      }
    } else if ([...TASK_ACTIONS, ...PAGE_ACTIONS, ...SETUP_ACTIONS].includes(message.action)) {
      void vscode.commands.executeCommand(`promptfreeze.${message.action}`, message.target);
    }
  });
}

function html(webview: vscode.Webview, assets: vscode.Uri): string {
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
