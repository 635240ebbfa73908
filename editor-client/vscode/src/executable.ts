/** Which `promptfreeze` runs: the one in the settings, else an installed one, else the extension's own. */

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { searchPath } from "promptfreeze-client/connection";
import * as vscode from "vscode";

export const PATH_SETTING = "promptfreeze.path";

const NAME = process.platform === "win32" ? "promptfreeze.exe" : "promptfreeze";
const OWN = join(__dirname, "..", "bin", NAME);
let ownFolderLink: string | undefined;
let passedOver = false;

export function executable(): string {
  const path = chosenPath();
  if (path) return /[\\/]/.test(path) ? resolve(homedir(), path.replace(/^~[\\/]/, "")) : path;
  return (passedOver ? undefined : installed()) ?? (existsSync(OWN) ? OWN : "promptfreeze");
}

/** For an installed program that does not work, such as an older one. Says whether another is left to try. */
export function passOverInstalled(): boolean {
  if (chosenPath() || !existsSync(OWN) || executable() === OWN) return false;
  return (passedOver = true);
}

export function preferInstalled(): void {
  passedOver = false;
}

export function environment(): { PATH: string } {
  return { PATH: [searchPath().PATH, ownFolderLink].filter(Boolean).join(delimiter) };
}

/**
 * Lets the editor's terminals run the commands that remedies name. It is done through a link, since the
 * extension's folder changes with each update, and an agent's settings may come to hold the path.
 */
export function offerOwnProgram(context: vscode.ExtensionContext): void {
  context.environmentVariableCollection.clear();
  if (!existsSync(OWN)) return;
  const link = join(context.globalStorageUri.fsPath, "bin");
  if (!existsSync(link) || resolve(readlinkSync(link)) !== dirname(OWN)) {
    mkdirSync(dirname(link), { recursive: true });
    rmSync(link, { force: true });
    symlinkSync(dirname(OWN), link, "junction");
  }
  ownFolderLink = link;
  context.environmentVariableCollection.append("PATH", delimiter + link);
}

/** Runs a command with `--json`. For what needs the user's own environment, or must work with no daemon. */
export function runCommand<Result>(...args: string[]): Promise<Result> {
  // Windows looks for a program in the working folder first, so that must not be the workspace.
  const options = { cwd: homedir(), env: { ...process.env, ...environment() }, windowsHide: true };
  return new Promise<string>((resolve, reject) => {
    const child = execFile(
      executable(),
      [...args, "--json"],
      { ...options, maxBuffer: Infinity },
      (error, stdout, stderr) =>
        error
          ? reject(new Error(refusalIn(stdout) || stderr.trim().split("\n").at(-1) || error.message))
          : resolve(stdout),
    );
    child.stdin?.end();
  }).then((output) => JSON.parse(output) as Result);
}

function refusalIn(output: string): string | undefined {
  try {
    return (JSON.parse(output) as { error?: { message: string } }).error?.message;
  } catch {
    return undefined; // The program broke before it could answer.
  }
}

function chosenPath(): string {
  return vscode.workspace.getConfiguration().get(PATH_SETTING, "").trim();
}

function installed(): string | undefined {
  // A relative entry could name a program of the workspace's.
  const folders = searchPath().PATH.split(delimiter).filter(isAbsolute);
  return folders
    .map((folder) => join(folder, NAME))
    .find((path) => existsSync(path) && statSync(path).isFile());
}
