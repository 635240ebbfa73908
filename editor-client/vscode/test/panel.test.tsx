import assert from "node:assert/strict";
import { test } from "node:test";
import { render } from "preact-render-to-string";
import type { Banner, ChangedItem, Task } from "promptfreeze-client/protocol";
import type { Link } from "../src/state";
import { Panel } from "../src/webview/Panel";
import { buttonsIn, HOSTILE, row, staleButton, task } from "./examples";

const NOW = 1000;

function draw(task?: Task, link: Link = { status: "ready" }): string {
  return render(<Panel state={{ link, hasFolder: true, task }} now={NOW} />);
}

function buttons(html: string): string[] {
  return buttonsIn(html).filter((name) => name !== "Show cost report"); // every task's panel has it
}

function stale(items: ChangedItem[], fields: Partial<Task> = {}): Task {
  const changes = [{ kind: "rules", summary: "Rules changed", items }];
  return task(
    { button: staleButton(["Rules changed"]) },
    { freshness: { status: "stale", changes }, ...fields },
  );
}

test("a fresh task has a quiet refresh button", () => {
  const html = draw(task());
  assert.match(html, /<button class="secondary"[^>]*><span class="codicon codicon-refresh"/);
  assert.doesNotMatch(html, /warning|<li/);
  assert.deepEqual(buttons(html), ["Refresh prompt", "Show frozen prompt"]);
});

test("a stale task's button warns, and files that still exist are links", () => {
  const html = draw(
    stale([
      { name: "AGENTS.md", uri: "file:///shelf/AGENTS.md", change: "changed" },
      { name: "old.md", uri: "file:///shelf/old.md", change: "removed" },
      { name: "github", change: "added" },
    ]),
  );
  assert.match(html, /<button class="primary"[^>]*><span class="codicon codicon-warning"/);
  assert.match(html, /Rules changed.*AGENTS\.md.*old\.md.*github/);
  assert.deepEqual(buttons(html), ["Prompt is stale", "AGENTS.md", "Show changes", "Show frozen prompt"]);
});

test("only the daemon's four summaries are listed, then its count of the rest", () => {
  const changes = ["A", "B", "C", "D", "E", "F"].map((summary) => ({ kind: summary, summary, items: [] }));
  const button = staleButton(["A", "B", "C", "D"], "2 more");
  const html = draw(task({ button }, { freshness: { status: "stale", changes } }));
  const listed = [...html.matchAll(/<li.*?>(.*?)<\/li>/g)].map((match) => match[1]);
  assert.deepEqual(listed, ["A", "B", "C", "D", "2 more"]);
});

test("a long list of files is folded", () => {
  const items = Array.from({ length: 6 }, (_, n): ChangedItem => ({ name: `${n}.md`, change: "added" }));
  assert.match(draw(stale(items)), /<details><summary>6 items/);
  assert.doesNotMatch(draw(stale(items.slice(1))), /<details>/);
});

test("an observed task says that it is stale, and offers no refresh", () => {
  const html = draw(stale([], { kind: "observed", actions: ["close", "delete"] }));
  assert.match(html, /codicon-warning.*Prompt is stale.*Rules changed/);
  assert.deepEqual(buttons(html), []);
});

const BANNERS: [string, Banner["severity"], string][] = [
  ["disabled", "info", "info"],
  ["waiting", "info", "info"],
  ["warming", "info", "info"],
  ["healthy", "ok", "pass"],
  ["warning", "warning", "warning"],
  ["a state of a newer daemon", "novel", "info"],
];
for (const [title, severity, icon] of BANNERS) {
  test(`the banner for ${title}`, () => {
    const html = draw(task({ banner: { severity, title, detail: "Why.", remedy: "Run `this`." } }));
    const banner = `role="status"><span class="codicon codicon-${icon}".*${title}.*Why.*Run <code>this</code>`;
    assert.match(html, new RegExp(banner));
    assert.equal(html.includes('class="note warning"'), severity === "warning");
  });
}

test("the chart has a bar for each request, and reads aloud", () => {
  const html = draw(task({}, { health: { ...task().health, recentHitRates: [0, 0.5, 0.974] } }));
  const heights = [...html.matchAll(/class="hit"[^>]*height="(\d+)/g)].map((match) => Number(match[1]));
  assert.deepEqual(heights, [2, 16, 31]);
  assert.match(html, /aria-label="Hit rates, oldest first: 0%, 50%, 97%"/);
});

test("the countdown runs to expiry", () => {
  const shown = (left: number) =>
    draw(task({ rows: [row("expiry", "in about", { until: NOW + left })] })).match(/"timer">(.*?)</)?.[1];
  const expected = ["in about 1 h 1 min", "in about 4:05", "in about 0:01", "in about 0:00"];
  assert.deepEqual([3660, 245, 0.2, -1].map(shown), expected);
  assert.doesNotMatch(draw(task()), /timer/);
});

test("cost, last miss, notices and keep-warm are the daemon's words", () => {
  const rows = [
    row("cost", "$1.20"),
    row("novel", "Expired", { label: "Newer row" }),
    row("keepWarm", "$0.03 spent"),
    row("notice", "Unverified route"),
  ];
  const view = { rows };
  const html = draw(task(view, { actions: ["pauseKeepWarm"] }));
  assert.match(html, /\$1\.20.*Newer row.*Expired.*\$0\.03 spent.*Unverified route/);
  assert.deepEqual(buttons(html), ["Pause pings"]);
  assert.deepEqual(buttons(draw(task(view, { actions: ["resumeKeepWarm"] }))), ["Resume pings"]);
});

test("hostile text stays text in every field", () => {
  const text = HOSTILE;
  const view = {
    title: text,
    subtitle: text,
    rows: [
      row(text, text, { uri: "javascript:alert(1)", links: [{ name: text, uri: "command:evil" }] }),
      row(text, text, { until: NOW }),
    ],
  };
  const banner: Banner = { severity: "warning", title: text, detail: text, remedy: text };
  const items: ChangedItem[] = [{ name: text, uri: "command:evil", change: "added" }];
  const hostile = task(
    { ...view, banner, button: { ...staleButton([text], text), label: text } },
    {
      actions: [],
      freshness: { status: "stale", changes: [{ kind: text, summary: text, items }] },
    },
  );
  const trouble = [
    draw(undefined, { status: "failed", cause: text }),
    draw(undefined, { status: "missing", executable: text }),
  ];
  for (const html of [draw(hostile), ...trouble]) {
    assert.ok(html.includes("&lt;img src=x onerror=alert(1)> **b** [x](command:evil)"));
    for (const markup of ["<img", "<a ", "href", "\x1b", "\u202e"]) assert.ok(!html.includes(markup), markup);
  }
  assert.deepEqual(buttons(draw(hostile)), ["Show Each Miss"]);
});

test("a problem is the daemon's row, with a link to its file", () => {
  const rows = [row("problem", "a.md: too large", { label: "Skipped", uri: "file:///a.md" })];
  const html = draw(task({ rows }, { actions: [] }));
  assert.match(html, /Skipped.*a\.md: too large/);
  assert.deepEqual(buttons(html), ["Open"]);
});

test("without a task, the panel gives the next step", () => {
  assert.deepEqual(buttons(draw()), [
    "Import My Sessions",
    "Run an Agent…",
    "Start a Gateway…",
    "Open a Task",
    "Reopen a closed task…",
  ]);
  const missing = draw(undefined, { status: "missing", executable: "promptfreeze" });
  assert.match(missing, /<code>pipx install \.<\/code>/);
  assert.deepEqual(buttons(missing), ["Try Again", "Set Path to Executable"]);
  assert.deepEqual(buttons(draw(undefined, { status: "silent" })), ["Restart the Daemon", "Open Daemon Log"]);
});
