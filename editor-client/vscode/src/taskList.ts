/** The sidebar's list of tasks. Its elements are task ids. */

import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import { folderOf } from "./folders";
import { iconOf, tooltip } from "./present";
import type { Task } from "promptfreeze-client/protocol";
import { TASK_ACTIONS } from "./state";
import type { Tasks } from "./tasks";
import { plain } from "./text";

export function createTaskList(tasks: Tasks): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  const context = new Map<string, boolean>();
  const list = vscode.window.createTreeView<string>("promptfreeze.tasks", {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getChildren: () => tasks.all.map((task) => task.taskId),
      getParent: () => undefined,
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
    const { task, followsHistory } = tasks.state;
    setContext("hasTasks", Boolean(task));
    setContext("followsHistory", Boolean(followsHistory));
    for (const action of TASK_ACTIONS) setContext(`can.${action}`, Boolean(task?.actions.includes(action)));
    changed.fire();
    void highlight();
  }

  /** Commands act on the shown task, so no other row may be highlighted. */
  const highlight = coalesce(async () => {
    const taskId = tasks.state.task?.taskId;
    // Revealing a row would also open a hidden list. It fails if the task has just gone.
    if (taskId && list.visible && list.selection[0] !== taskId) {
      await list.reveal(taskId).then(undefined, () => undefined);
    }
  });

  function setContext(name: string, value: boolean): void {
    if (context.get(name) === value) return;
    context.set(name, value);
    void vscode.commands.executeCommand("setContext", `promptfreeze.${name}`, value);
  }

  return vscode.Disposable.from(
    list,
    tasks.onDidChange(render),
    list.onDidChangeVisibility(highlight),
    vscode.commands.registerCommand("promptfreeze.pick", (taskId: string) => tasks.pick(taskId)),
  );
}

function row(task: Task): vscode.TreeItem {
  const { title, status, severity } = task.view;
  const color = severity === "warning" ? new vscode.ThemeColor("problemsWarningIcon.foreground") : undefined;
  const folder = folderOf(task);
  const description = plain(folder ? `${folder} · ${status}` : status);
  return {
    id: task.taskId,
    label: plain(title),
    description,
    tooltip: tooltip(task, folder),
    iconPath: new vscode.ThemeIcon(iconOf(severity), color),
    contextValue: task.actions.join(" "),
    accessibilityInformation: { label: `${plain(title)}, ${description}` },
    command: { command: "promptfreeze.pick", title: "Show Task", arguments: [task.taskId] },
  };
}
