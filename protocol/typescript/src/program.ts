/** Finds and starts the `promptfreeze` program. Nothing here depends on the workspace. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";

export interface ProgramOptions {
  /** The path of the `promptfreeze` program. By default it is looked up on the PATH. */
  executable?: string;
  /** Variables to add to this process's own, such as `PROMPTFREEZE_HOME`. */
  env?: Record<string, string | undefined>;
  /** The program's working folder. */
  cwd?: string;
}

export interface Running {
  process: ChildProcessWithoutNullStreams;
  /** Resolves when the process has ended, with the last line of its standard error. */
  ended: Promise<string>;
}

export class MissingProgram extends Error {
  constructor(readonly executable: string) {
    super(missingText(executable));
  }
}

export function missingText(executable: string): string {
  return `There is no program "${executable}". Install promptfreeze, or give its path as \`executable\`.`;
}

/** pipx and uv install to `~/.local/bin`, which an editor that is already running may not have on its PATH. */
export function searchPath(path = process.env.PATH): { PATH: string } {
  return { PATH: [path, join(homedir(), ".local", "bin")].filter(Boolean).join(delimiter) };
}

export async function startProgram(
  args: string[],
  options: ProgramOptions,
  detached = false,
): Promise<Running> {
  // Windows looks for a program in the working folder first, so that must not be the workspace.
  const {
    executable = "promptfreeze",
    env,
    cwd = process.platform === "win32" ? homedir() : undefined,
  } = options;
  const child = spawn(/[\\/]/.test(executable) ? resolve(executable) : executable, args, {
    cwd,
    detached,
    env: { ...process.env, ...env, ...searchPath(env?.PATH) },
    windowsHide: true,
  });
  await once(child, "spawn").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ENOENT" ? new MissingProgram(executable) : error;
  });
  let tail = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (tail = (tail + text).slice(-2000)));
  const ended = new Promise<string>((done) =>
    child.once("close", () => done(tail.trim().split("\n").at(-1) ?? "")),
  );
  return { process: child, ended };
}
