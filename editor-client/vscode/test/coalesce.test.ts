import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { coalesce } from "../src/coalesce";

test("a burst runs once, and calls made during a run cause one more after it", async () => {
  const events: string[] = [];
  let during: Promise<unknown> | undefined;
  const call = coalesce(async () => {
    events.push("start");
    during ??= Promise.all([call(), call()]);
    await setImmediate();
    events.push("end");
  });
  await Promise.all([call(), call(), call()]);
  await during;
  assert.deepEqual(events, ["start", "end", "start", "end"]);
});
