import assert from "node:assert/strict";
import { test } from "node:test";
import { refreshDialog, statusItem } from "../src/present";
import type { RefreshPreview, Task } from "promptfreeze-client/protocol";
import type { Link } from "../src/state";
import { HOSTILE, row, staleButton, task } from "./examples";

const item = (task?: Task, link: Link = { status: "ready" }) => statusItem({ link, hasFolder: true, task });

test("the status bar warns only when something is wrong", () => {
  const items = [
    item(),
    item(task({ status: "Fresh" })),
    item(task({ status: "Stale", severity: "warning" })),
    item(undefined, { status: "missing", executable: "promptfreeze" }),
  ];
  assert.deepEqual(
    items.map(({ text, warning }) => [text, warning]),
    [
      ["$(database) promptfreeze", false],
      ["$(database) Prompt: Fresh", false],
      ["$(warning) Prompt: Stale", true],
      ["$(warning) promptfreeze", true],
    ],
  );
});

test("hostile text draws no icon or link in the status bar", () => {
  const { text, tooltip } = item(task({ title: HOSTILE, status: HOSTILE }));
  for (const shown of [text.replace("$(database)", ""), tooltip]) {
    assert.ok(shown.replaceAll("\u200b", "").includes("[x](command:evil) $(bug)"));
    for (const markup of ["$(", "](", "\x1b", "\u202e", "\nline"]) assert.ok(!shown.includes(markup), markup);
  }
});

test("the tooltip names the files that changed", () => {
  const rows = [row("change", "Rules changed", { links: [{ name: "AGENTS.md" }, { name: "b.md (added)" }] })];
  assert.match(item(task({ rows })).tooltip, /^Rules changed: AGENTS\.md, b\.md \(added\)$/m);
});

test("the confirmation prices every strategy, and offers those that are available", () => {
  const strategies: RefreshPreview["strategies"] = [
    { strategy: "rebuild", label: "Rebuild", detail: "About $0.41.", available: true, staysStale: [] },
    { strategy: "append", label: "Append", detail: "Cannot carry tools.", available: false, staysStale: [] },
  ];
  const preview = {
    previewId: "p",
    summaries: ["Tools changed: github"],
    diff: "",
    frozen: "",
    current: "",
    changes: [],
    cacheExpired: false,
    strategies,
  };
  assert.deepEqual(refreshDialog(task({ button: staleButton(["Tools changed"]) }), preview), {
    message: "Refresh the prompt?",
    detail: "Cap late fees\nTools changed: github\n\nRebuild: About $0.41.\n\nAppend: Cannot carry tools.",
    choices: [{ title: "Rebuild", strategy: "rebuild" }],
  });
});
