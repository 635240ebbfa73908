/** The daemon's wording, fitted to VS Code's own widgets. */

import type { RefreshPreview, Task } from "promptfreeze-client/protocol";
import type { Link, State } from "./state";
import { inert, plain } from "./text";

export const LINK_TITLES: Record<Link["status"], string> = {
  connecting: "Connecting to the daemon…",
  ready: "No tasks in this workspace yet",
  missing: "promptfreeze was not found",
  failed: "The daemon is not available",
};

export function iconOf(severity: string): string {
  return severity === "warning" ? "warning" : severity === "ok" ? "pass" : "info";
}

export function statusItem({ link, task }: State) {
  if (!task) {
    const warning = link.status === "missing" || link.status === "failed";
    const icon = warning ? "warning" : link.status === "connecting" ? "loading~spin" : "database";
    const title = LINK_TITLES[link.status];
    return { text: `$(${icon}) promptfreeze`, tooltip: title, label: `promptfreeze: ${title}`, warning };
  }
  const { view } = task;
  const warning = view.severity === "warning";
  return {
    text: `$(${warning ? "warning" : "database"}) Prompt: ${inert(view.status)}`,
    tooltip: tooltip(task),
    label: plain(`promptfreeze: ${view.title}, ${view.status}`),
    warning,
  };
}

export function tooltip({ view }: Task): string {
  const changes = view.rows
    .filter(({ key }) => key === "change")
    .map(({ text, links }) => (links.length ? `${text}: ${links.map(({ name }) => name).join(", ")}` : text));
  return lines([view.title, view.subtitle, ...changes, view.banner.title, view.cost]);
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

function lines(texts: (string | undefined)[]): string {
  return texts.flatMap((text) => (text ? inert(text) : [])).join("\n");
}
