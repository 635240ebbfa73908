/** The daemon's wording, fitted to VS Code's own widgets. */

import type { RefreshPreview, Task } from "promptfreeze-client/protocol";
import type { Link, State, TuneAction, TunePlan } from "./state";
import { inert, plain } from "./text";

export const LINK_TITLES: Record<Link["status"], string> = {
  connecting: "Connecting to the daemon…",
  ready: "No tasks in this workspace yet",
  silent: "The daemon is not answering",
  missing: "promptfreeze was not found",
  failed: "The daemon is not available",
};

export function iconOf(severity: string): string {
  return severity === "warning" ? "warning" : severity === "ok" ? "pass" : "info";
}

export function statusItem({ link, task, folder }: State) {
  if (!task) {
    const warning = link.status !== "ready" && link.status !== "connecting";
    const icon = warning ? "warning" : link.status === "connecting" ? "loading~spin" : "database";
    const title = LINK_TITLES[link.status];
    return { text: `$(${icon}) promptfreeze`, tooltip: title, label: `promptfreeze: ${title}`, warning };
  }
  const { view } = task;
  const warning = view.severity === "warning";
  return {
    text: `$(${warning ? "warning" : "database"}) Prompt: ${inert(view.status)}`,
    tooltip: tooltip(task, folder),
    label: plain(`promptfreeze: ${view.title}, ${view.status}`),
    warning,
  };
}

export function tooltip({ view }: Task, folder?: string): string {
  const changes = view.rows
    .filter(({ key }) => key === "change")
    .map(({ text, links }) => (links.length ? `${text}: ${links.map(({ name }) => name).join(", ")}` : text));
  return lines([view.title, folder, view.subtitle, ...changes, view.banner.title, view.cost]);
}

export function refreshDialog(
  { view: { title, button } }: Task,
  { summaries, strategies }: RefreshPreview,
  refusal?: string,
) {
  const paragraphs = [
    lines([refusal, title, ...summaries]),
    ...strategies.map(({ label, detail }) => plain(`${label}: ${detail}`)),
  ];
  return {
    message: plain(button.confirmation),
    detail: paragraphs.join("\n\n"),
    choices: strategies
      .filter(({ available }) => available)
      .map(({ label, strategy }) => ({ title: plain(label), strategy })),
  };
}

/** The action, after those that are applied with it. */
export function withPrerequisites(id: string, { actions }: TunePlan): TuneAction[] {
  const ids = [...(actions.find((action) => action.id === id)?.after ?? []), id];
  return ids.flatMap((each) => actions.find((action) => action.id === each) ?? []);
}

export function tuneDialog({ id, title }: TuneAction, plan: TunePlan) {
  const actions = withPrerequisites(id, plan);
  const paths = new Set(actions.flatMap(({ changes }) => changes.map(({ path }) => path)));
  const paragraphs = [
    ...actions.flatMap(({ terms }) => terms),
    `This changes ${[...paths].join(" and ")}, as the report shows. You can undo it there.`,
  ];
  return { message: `${plain(title)}?`, detail: paragraphs.map(plain).join("\n\n") };
}

function lines(texts: (string | undefined)[]): string {
  return texts.flatMap((text) => (text ? inert(text) : [])).join("\n");
}
