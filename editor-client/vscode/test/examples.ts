import type { Row, Task, TaskView } from "promptfreeze-client/protocol";

export const HOSTILE = "<img src=x onerror=alert(1)> **b** [x](command:evil) $(bug) \x1b[31m\u202ered\nline";

export function task(view: Partial<TaskView> = {}, fields: Partial<Task> = {}): Task {
  return {
    taskId: "t1",
    threadId: "th1",
    kind: "managed",
    workspace: "file:///shelf",
    closed: false,
    createdAt: 0,
    updatedAt: 0,
    actions: ["show", "diff", "refresh", "close", "delete"],
    snapshot: { hash: "abc", reason: "task_start", builtAt: 0 },
    freshness: { status: "fresh", changes: [] },
    health: { status: "waiting", sampleCount: 0, recentHitRates: [] },
    problems: [],
    cost: { attempts: 0, unpricedAttempts: 0, apiEquivalent: false },
    view: {
      title: "Cap late fees",
      subtitle: "claude-sonnet-4-5",
      status: "Waiting",
      severity: "ok",
      button: { label: "Refresh prompt", warning: false, summaries: [], confirmation: "Refresh the prompt?" },
      banner: { severity: "info", title: "Waiting for a request" },
      notices: [],
      rows: [],
      ...view,
    },
    ...fields,
  };
}

export function row(key: string, text: string, fields: Partial<Row> = {}): Row {
  return { key, label: key, text, severity: "info", links: [], ...fields };
}

export function staleButton(summaries: string[], more?: string): TaskView["button"] {
  return { label: "Prompt is stale", warning: true, summaries, more, confirmation: "Refresh the prompt?" };
}

export function buttonsIn(html: string): string[] {
  return [...html.matchAll(/<button.*?<\/button>/g)].map(([button]) => button.replace(/<.*?>/g, ""));
}
