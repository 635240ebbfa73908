import * as vscode from "vscode";
import { statusItem } from "./present";
import type { Tasks } from "./tasks";

const SETTING = "promptfreeze.statusBar";

export function createStatusBar(tasks: Tasks): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "promptfreeze";
  item.command = "promptfreeze.panel.focus";

  function render() {
    const { text, tooltip, label, warning } = statusItem(tasks.state);
    item.text = text;
    item.tooltip = tooltip;
    item.accessibilityInformation = { label, role: "button" };
    item.backgroundColor = warning ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    const when = vscode.workspace.getConfiguration().get(SETTING);
    if (when === "never" || (when === "warnings" && !warning)) item.hide();
    else item.show();
  }

  render();
  return vscode.Disposable.from(
    item,
    tasks.onDidChange(render),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration(SETTING) && render()),
  );
}
