import assert from "node:assert/strict";
import { test } from "node:test";
import { render } from "preact-render-to-string";
import type { Page as DaemonPage } from "promptfreeze-client/protocol";
import { tuneDialog } from "../src/present";
import type { TuneAction, TunePlan } from "../src/state";
import { Page } from "../src/webview/Page";
import { buttonsIn, HOSTILE } from "./examples";

function pageOf(text: string, uri: string): DaemonPage {
  const entry = { label: text, figure: text, text, remedy: text, severity: "warning" };
  const chart = {
    legend: [{ shade: "lost", label: text }],
    bars: [{ label: text, parts: [{ shade: "lost", share: 0.25 }] }],
    start: text,
    end: text,
    top: text,
  };
  const table = { headings: [text], rows: [{ cells: [text, text], taskId: "t1" }] };
  const entries = [{ ...entry, links: [{ name: text, uri }] }];
  return {
    title: text,
    headline: text,
    notes: [text],
    sections: [{ title: text, chart, entries, table, folded: false }],
  };
}

function action(id: string, fields: Partial<TuneAction> = {}): TuneAction {
  const changes = [{ path: `${id}.json`, diff: `--- a\n+++ b\n@@ -1 +1 @@\n-  old\n+  new ${id}\n` }];
  return { id, title: id, summary: "", command: `run ${id}`, after: [], changes, terms: [], ...fields };
}

const PLAN: TunePlan = {
  canUndo: true,
  actions: [
    action("first", { terms: ["It spends money."] }),
    action("second", { after: ["first"] }),
    action("manual", { changes: [] }),
    action("fix:0:tools_added", { changes: [] }),
    action("locked", { blocked: "A policy sets it." }),
  ],
};

test("a page draws its bars to scale, and links to files and tasks", () => {
  const html = render(<Page page={pageOf("word", "file:///AGENTS.md")} />);
  assert.match(html, /data-shade="lost" style="height:25%/);
  assert.deepEqual(buttonsIn(html), ["word", "word"]);
});

test("only an action that can be applied is a button, under the diff of all that it changes", () => {
  const html = render(<Page report={{ followsHistory: true, plan: PLAN }} />);
  const [first, second, manual, locked] = html.match(/<article.*?<\/article>/g) ?? [];
  assert.match(first ?? "", /<pre><del>- {2}old<\/del><ins>\+ {2}new first<\/ins><\/pre>.*Apply…/);
  assert.match(second ?? "", /new first.*new second.*Apply…/);
  assert.match(manual ?? "", /run manual/);
  assert.match(locked ?? "", /A policy sets it/);
  assert.deepEqual(buttonsIn(`${manual}${locked}`), []);
  assert.ok(buttonsIn(html).includes("Undo Applied Changes…"));
  const { detail } = tuneDialog(PLAN.actions[1]!, PLAN);
  assert.match(detail, /^It spends money\.\n\nThis changes first\.json and second\.json/);
});

test("hostile text stays text on a page", () => {
  const changes = [{ path: HOSTILE, diff: HOSTILE }];
  const plan = { canUndo: false, actions: [action("a", { title: HOSTILE, summary: HOSTILE, changes })] };
  const page = pageOf(HOSTILE, "command:evil");
  const html = render(<Page page={page} problem={HOSTILE} report={{ followsHistory: false, plan }} />);
  for (const markup of ["<img", "<a ", "href", "\x1b", "\u202e", 'role="link"']) {
    assert.ok(!html.includes(markup), markup);
  }
});
