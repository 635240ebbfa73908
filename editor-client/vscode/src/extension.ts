import * as vscode from "vscode";
import { type Api, createApi } from "./api";
import { Daemon } from "./daemon";
import { Documents } from "./documents";
import { PATH_SETTING } from "./executable";
import { createPanel } from "./panel";
import { setupActions } from "./setupActions";
import { createStatusBar } from "./statusBar";
import { taskActions } from "./taskActions";
import { createTaskList } from "./taskList";
import { Tasks } from "./tasks";
import { inert, messageOf } from "./text";

export function activate(context: vscode.ExtensionContext): Api {
  const log = vscode.window.createOutputChannel("promptfreeze", { log: true });
  const daemon = new Daemon(log);
  const tasks = new Tasks(daemon);
  const documents = new Documents(daemon, tasks);

  context.subscriptions.push(
    daemon,
    daemon.onDidChange(tasks.reload),
    daemon.onDidUpdateTask(tasks.update),
    vscode.workspace.onDidChangeWorkspaceFolders(tasks.reload),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration(PATH_SETTING) && daemon.connect(),
    ),
    documents.register(),
    createStatusBar(tasks),
    createTaskList(tasks),
    createPanel(tasks, context.extensionUri),
    ...Object.entries(setupActions(daemon, log)).map(([name, run]) => command(name, run)),
    ...Object.entries(taskActions(daemon, documents)).map(([name, run]) =>
      command(name, (taskId) => {
        const task = typeof taskId === "string" ? tasks.find(taskId) : tasks.state.task;
        if (!task?.actions.includes(name)) throw new Error("There is no task that offers this action.");
        tasks.pick(task.taskId);
        return run(task);
      }),
    ),
    log,
  );
  daemon.connect();
  return createApi(daemon, tasks);
}

function command(name: string, run: (argument: unknown) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`promptfreeze.${name}`, async (argument: unknown) => {
    try {
      await run(argument);
    } catch (error) {
      void vscode.window.showErrorMessage(inert(messageOf(error)));
    }
  });
}
