/** The commands that lead to a working set-up. */

import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { executable, PATH_SETTING, searchPath } from "./executable";
import type { SetupAction } from "./state";
import { localFolders } from "./tasks";

const AGENTS = [
  { label: "Claude Code", description: "claude" },
  { label: "Codex", description: "codex" },
  { label: "OpenCode", description: "opencode" },
  { label: "Aider", description: "aider" },
];

export function setupActions(daemon: Daemon, log: vscode.OutputChannel): Record<SetupAction, () => unknown> {
  const status = () => daemon.request("promptfreeze/daemonStatus", {});
  return {
    reconnect: () => daemon.connect(),
    showOutput: () => log.show(),
    showLog: async () => vscode.window.showTextDocument(vscode.Uri.file((await status()).logPath)),
    setPath: () => vscode.commands.executeCommand("workbench.action.openSettings", PATH_SETTING),

    async openConfig() {
      const { configPath } = await status();
      await mkdir(dirname(configPath), { recursive: true });
      await writeFile(configPath, "", { flag: "a", mode: 0o600 }).catch(() => undefined); // it may be read-only
      await vscode.window.showTextDocument(vscode.Uri.file(configPath));
    },

    async openTask() {
      const folder = await chooseFolder();
      if (folder) await daemon.request("promptfreeze/openTask", { workspace: folder.uri.toString() });
    },

    async runAgent() {
      const agent = await vscode.window.showQuickPick(AGENTS, {
        title: "Run an Agent",
        placeHolder: "For any other, run in a terminal: promptfreeze run -- COMMAND",
      });
      if (agent) await runInTerminal(agent.label, ["run", "--", agent.description]);
    },

    async startGateway() {
      const upstream = await vscode.window.showInputBox({
        title: "Start a Gateway",
        prompt: "The base URL that your agent uses now. The gateway prints the address to use in its place.",
        value: "https://api.anthropic.com",
        validateInput: (text) =>
          /^https?:\/\/[\w.:/[\]%~-]+$/.test(text.trim()) ? null : "Enter an http(s) base URL.",
      });
      if (upstream) await runInTerminal("Gateway", ["gateway", "--upstream", upstream.trim()]);
    },
  };
}

async function chooseFolder(): Promise<vscode.WorkspaceFolder | undefined> {
  const folders = localFolders();
  if (folders.length === 0) throw new Error("Open a folder first: every task belongs to one.");
  return folders.length === 1 ? folders[0] : vscode.window.showWorkspaceFolderPick();
}

/** As a VS Code task: that needs a trusted workspace, and leaves the closing summary on the screen. */
async function runInTerminal(name: string, args: string[]): Promise<void> {
  const folder = await chooseFolder();
  if (!folder) return;
  const process = new vscode.ProcessExecution(executable(), args, { env: searchPath() });
  const task = new vscode.Task(
    { type: "promptfreeze", id: randomUUID() },
    folder,
    name,
    "promptfreeze",
    process,
  );
  task.presentationOptions = { focus: true, panel: vscode.TaskPanelKind.Dedicated };
  await vscode.tasks.executeTask(task);
}
