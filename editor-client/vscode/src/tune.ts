/** `promptfreeze tune`, run as a command: it finds the agents' settings through the user's environment. */

import { homedir } from "node:os";
import { sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { runCommand } from "./executable";
import { tuneDialog, withPrerequisites } from "./present";
import type { TunePlan } from "./state";
import { inert } from "./text";

export async function readPlan(): Promise<TunePlan> {
  const plan = await runCommand<TunePlan>("tune");
  for (const change of plan.actions.flatMap(({ changes }) => changes)) {
    if (change.path.startsWith(homedir() + sep)) change.path = `~${change.path.slice(homedir().length)}`;
  }
  return plan;
}

/** Applies only the changes that the report showed. */
export async function applyAction(shown?: TunePlan, id?: string): Promise<void> {
  const action = shown?.actions.find((each) => each.id === id);
  if (!shown || !action) throw new Error("Choose what to apply in the cost report.");
  const { message, detail } = tuneDialog(action, shown);
  if (!(await vscode.window.showInformationMessage(message, { modal: true, detail }, "Apply"))) return;
  const effects = (plan: TunePlan) =>
    withPrerequisites(action.id, plan).map(({ changes, terms }) => ({ changes, terms }));
  if (!isDeepStrictEqual(effects(await readPlan()), effects(shown))) {
    throw new Error(
      "The change is no longer the one that was shown, so nothing was applied. Look at it again.",
    );
  }
  await runCommand("tune", "--apply", action.id, "--yes");
}

export async function undoActions(): Promise<void> {
  const question = "Undo all that was applied here or by promptfreeze tune?";
  if (!(await vscode.window.showWarningMessage(question, { modal: true }, "Undo"))) return;
  const { kept } = await runCommand<{ kept: string[] }>("tune", "--undo", "--yes");
  for (const note of kept) void vscode.window.showWarningMessage(inert(note));
}
