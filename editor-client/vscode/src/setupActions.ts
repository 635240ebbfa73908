/** The commands that lead to a task, and to a working set-up. */

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { environment, executable, PATH_SETTING, preferInstalled, runCommand } from "./executable";
import { chooseFolder, folderOf } from "./folders";
import type { SetupAction } from "./state";
import type { Tasks } from "./tasks";
import { inert } from "./text";

const AGENTS = [
  { label: "Claude Code", description: "claude" },
  { label: "Codex", description: "codex" },
  { label: "OpenCode", description: "opencode" },
  { label: "Aider", description: "aider" },
];
const MODES = [
  {
    label: "Observe",
    detail: "Its requests pass unchanged. You see each miss and its cause.",
    option: "--no-freeze",
  },
  {
    label: "Freeze",
    description: "--freeze",
    detail: "Keeps the prompt as it began, and appends changes. Stores the system prompt and tools.",
    option: "--freeze",
  },
];
const MOST_LISTED = 100;

export function setupActions(
  daemon: Daemon,
  tasks: Tasks,
  log: vscode.OutputChannel,
): Record<SetupAction, () => unknown> {
  const paths = (...options: string[]) =>
    runCommand<{ config: string; log: string }>("daemon", "paths", ...options);
  const open = (path: string) => vscode.window.showTextDocument(vscode.Uri.file(path));
  let opening: Promise<void> | undefined;

  function reconnect(): void {
    preferInstalled();
    daemon.connect();
  }

  async function openTask(): Promise<void> {
    const folder = await chooseFolder();
    if (folder) await tasks.show(await daemon.openTask({ workspace: folder.uri.toString() }));
  }

  async function runInTerminal(name: string, args: string[]): Promise<void> {
    const folder = await chooseFolder();
    if (!folder) return;
    tasks.pick(undefined);
    await vscode.tasks.executeTask(terminalTask(folder, name, args));
  }

  return {
    reconnect,
    showOutput: () => log.show(),
    openConfig: async () => open((await paths("--start-config")).config),
    openTask: () => (opening ??= openTask().finally(() => (opening = undefined))),

    async showLog() {
      const path = (await paths()).log;
      if (existsSync(path)) await open(path);
      else throw new Error(`No daemon has written ${path} yet. Show Output says what the extension tried.`);
    },

    async restartDaemon() {
      await vscode.window.withProgress({ location: { viewId: "promptfreeze.panel" } }, () =>
        runCommand("daemon", "stop"),
      );
      reconnect();
    },

    async setPath() {
      const settings = vscode.workspace.getConfiguration();
      const path = await vscode.window.showInputBox({
        title: "Set Path to Executable",
        prompt: "The path of the promptfreeze program. Leave it empty to have it found.",
        value: settings.get(PATH_SETTING),
      });
      // In a remote window, VS Code writes a machine's setting to the remote settings.
      if (path !== undefined) await settings.update(PATH_SETTING, path.trim() || undefined, true);
    },

    async reopen() {
      const items = (await tasks.list({ limit: MOST_LISTED + tasks.all.length }))
        .filter(({ actions }) => actions.includes("reopen"))
        .map((task) => ({
          label: inert(task.view.title),
          description: inert(folderOf(task) ?? ""),
          detail: inert(task.view.cost ?? task.view.subtitle),
          taskId: task.taskId,
        }));
      const chosen = await vscode.window.showQuickPick(items, {
        title: "Reopen a Closed Task",
        placeHolder: items.length ? "The latest come first" : "This window's folders have no closed task",
      });
      if (chosen) await tasks.show(await daemon.reopenTask({ taskId: chosen.taskId }));
    },

    async runAgent() {
      const agent = await vscode.window.showQuickPick(AGENTS, {
        title: "Run an Agent",
        placeHolder: "For any other, run in a terminal: promptfreeze run -- COMMAND",
      });
      const mode = agent && (await vscode.window.showQuickPick(MODES, { title: `Run ${agent.label}` }));
      if (mode) await runInTerminal(agent.label, ["run", mode.option, "--", agent.description]);
    },

    async startGateway() {
      const upstream = await vscode.window.showInputBox({
        title: "Start a Gateway",
        prompt: "The base URL that your agent uses now. The gateway prints the address to use in its place.",
        value: "https://api.anthropic.com",
        validateInput: (text) =>
          /^https?:\/\/[\w.:/[\]%~-]+$/.test(text.trim()) ? null : "Enter an http(s) base URL.",
      });
      const mode = upstream && (await vscode.window.showQuickPick(MODES, { title: "Start a Gateway" }));
      if (mode) await runInTerminal("Gateway", ["gateway", mode.option, "--upstream", upstream.trim()]);
    },
  };
}

/** As a VS Code task: that needs a trusted workspace, and leaves the closing summary on the screen. */
function terminalTask(folder: vscode.WorkspaceFolder, name: string, args: string[]): vscode.Task {
  const process = new vscode.ProcessExecution(executable(), args, { env: environment() });
  const definition = { type: "promptfreeze", id: randomUUID() };
  const task = new vscode.Task(definition, folder, name, "promptfreeze", process);
  task.presentationOptions = { focus: true, panel: vscode.TaskPanelKind.Dedicated };
  return task;
}
