/** Where the user's settings say that the `promptfreeze` executable is. */

import { homedir } from "node:os";
import { resolve } from "node:path";
import * as vscode from "vscode";

export { searchPath } from "promptfreeze-client/connection";

export const PATH_SETTING = "promptfreeze.path";

export function executable(): string {
  const path = vscode.workspace.getConfiguration().get(PATH_SETTING, "").trim();
  return /[\\/]/.test(path) ? resolve(homedir(), path.replace(/^~[\\/]/, "")) : path || "promptfreeze";
}
