/** This window's folders. */

import { realpathSync } from "node:fs";
import { basename, isAbsolute, join, relative, sep } from "node:path";
import type { Task } from "promptfreeze-client/protocol";
import * as vscode from "vscode";

export function localFolders(): vscode.WorkspaceFolder[] {
  return (vscode.workspace.workspaceFolders ?? []).filter((folder) => folder.uri.scheme === "file");
}

export async function chooseFolder(): Promise<vscode.WorkspaceFolder | undefined> {
  const folders = localFolders();
  if (folders.length === 0) throw new Error("Open a folder first: every task belongs to one.");
  return folders.length === 1 ? folders[0] : vscode.window.showWorkspaceFolderPick();
}

/** Where a task is, unless that is the window's only folder. */
export function folderOf({ workspace }: Task): string | undefined {
  const [folders, path] = [localFolders(), vscode.Uri.parse(workspace).fsPath];
  const [nearest] = folders
    .map(({ name, uri }) => ({ name, rest: relative(realPath(uri.fsPath), path) }))
    .filter(({ rest }) => rest.split(sep)[0] !== ".." && !isAbsolute(rest))
    .sort((a, b) => a.rest.length - b.rest.length);
  if (!nearest) return basename(path);
  return folders.length > 1 ? join(nearest.name, nearest.rest) : nearest.rest || undefined;
}

/** The daemon knows a folder by its real path. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}
