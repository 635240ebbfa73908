/** The sidebar's list of tasks. Its elements are task ids. */

import * as vscode from "vscode";
import { iconOf, tooltip } from "./present";
import type { Task } from "promptfreeze-client/protocol";
import type { Tasks } from "./tasks";
import { plain } from "./text";

export function createTaskList(tasks: Tasks): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  const list = vscode.window.createTreeView<string>("promptfreeze.tasks", {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getChildren: () => tasks.all.map((task) => task.taskId),
      getTreeItem: (taskId) => {
        const task = tasks.find(taskId);
        return task ? row(task) : {};
      },
    },
  });

  function render() {
    const warnings = tasks.all.filter((task) => task.view.severity === "warning").length;
    list.badge = warnings
      ? { value: warnings, tooltip: `Tasks that need attention: ${warnings}` }
      : undefined;
    void vscode.commands.executeCommand("setContext", "promptfreeze.hasTasks", tasks.all.length > 0);
    void vscode.commands.executeCommand(
      "setContext",
      "promptfreeze.actions",
      tasks.state.task?.actions ?? [],
    );
    changed.fire();
  }

  return vscode.Disposable.from(
    list,
    tasks.onDidChange(render),
    vscode.commands.registerCommand("promptfreeze.pick", (taskId: string) => tasks.pick(taskId)),
  );
}

function row(task: Task): vscode.TreeItem {
  const { title, status, severity } = task.view;
  const color = severity === "warning" ? new vscode.ThemeColor("problemsWarningIcon.foreground") : undefined;
  return {
    id: task.taskId,
    label: plain(title),
    description: plain(status),
    tooltip: tooltip(task),
    iconPath: new vscode.ThemeIcon(iconOf(severity), color),
    contextValue: task.actions.join(" "),
    accessibilityInformation: { label: plain(`${title}, ${status}`) },
    command: { command: "promptfreeze.pick", title: "Show Task", arguments: [task.taskId] },
  };
}
