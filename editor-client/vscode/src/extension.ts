import * as vscode from "vscode";
import { type Api, createApi } from "./api";
import { Daemon } from "./daemon";
import { Documents } from "./documents";
import { executable, offerOwnProgram, passOverInstalled, PATH_SETTING } from "./executable";
import { heartbeat } from "./heartbeat";
import { Pages } from "./pages";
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
  const pages = new Pages(daemon, tasks, context.extensionUri);

  function fallBack(): void {
    if (tasks.state.link.status !== "failed") return;
    const failed = executable();
    if (!passOverInstalled()) return;
    log.warn(`${failed} did not work, so the extension's own program is used.`);
    daemon.connect();
  }

  context.subscriptions.push(
    heartbeat(() => daemon.daemonStatus(), tasks.setSilent),
    daemon,
    daemon.onDidChange(tasks.reload),
    daemon.onDidUpdateTask(tasks.update),
    tasks.onDidChange(fallBack),
    vscode.workspace.onDidChangeWorkspaceFolders(tasks.reload),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration(PATH_SETTING) && daemon.connect(),
    ),
    documents.register(),
    pages.register(),
    createStatusBar(tasks),
    createTaskList(tasks),
    createPanel(tasks, context.extensionUri),
    ...Object.entries({ ...setupActions(daemon, tasks, log), ...pages.actions }).map(([name, run]) =>
      command(name, run),
    ),
    ...Object.entries(taskActions(daemon, documents)).map(([name, run]) =>
      command(name, (taskId) => {
        const task = taskId ? tasks.find(taskId) : tasks.state.task;
        if (!task?.actions.includes(name)) throw new Error("There is no task that offers this action.");
        if (task !== tasks.state.task) tasks.pick(task.taskId);
        return run(task);
      }),
    ),
    log,
  );
  try {
    offerOwnProgram(context);
  } catch (error) {
    log.warn(`Terminals will not find the extension's own program: ${messageOf(error)}`);
  }
  daemon.connect();
  return createApi(daemon, tasks);
}

function command(name: string, run: (target?: string) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`promptfreeze.${name}`, async (argument: unknown) => {
    try {
      await run(typeof argument === "string" ? argument : undefined);
    } catch (error) {
      void vscode.window.showErrorMessage(inert(messageOf(error)));
    }
  });
}
