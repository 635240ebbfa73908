/** Finds and starts the `promptfreeze` executable. Nothing here depends on the workspace. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import * as vscode from "vscode";

export const PATH_SETTING = "promptfreeze.path";

export function executable(): string {
  const path = vscode.workspace.getConfiguration().get(PATH_SETTING, "").trim();
  return /[\\/]/.test(path) ? resolve(homedir(), path.replace(/^~[\\/]/, "")) : path || "promptfreeze";
}

/** pipx and uv install to `~/.local/bin`, which an editor that is already running may not have on its PATH. */
export function searchPath(): { PATH: string } {
  return { PATH: [process.env.PATH, join(homedir(), ".local", "bin")].filter(Boolean).join(delimiter) };
}

export async function startRelay() {
  const relay = spawn(executable(), ["serve", "--stdio"], {
    // Windows looks for a program in the working folder first, so that must not be the workspace.
    cwd: homedir(),
    env: { ...process.env, ...searchPath() },
    windowsHide: true,
  });
  await once(relay, "spawn");
  return relay;
}
