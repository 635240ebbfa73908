import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { heartbeat } from "../src/heartbeat";

test("an overdue answer is reported, and so is its arrival", async ({ mock }) => {
  mock.timers.enable({ apis: ["setTimeout"] });
  const reports: boolean[] = [];
  const answers: ((value: unknown) => void)[] = [];
  const beat = heartbeat(
    () => new Promise((answer) => answers.push(answer)),
    (isSilent) => reports.push(isSilent),
  );
  mock.timers.tick(3000);
  mock.timers.tick(7999);
  assert.deepEqual([answers.length, reports], [1, []]);
  mock.timers.tick(1);
  answers[0]?.({});
  await setImmediate();
  assert.deepEqual(reports, [true, false]);
  beat.dispose();
  mock.timers.tick(60_000);
  assert.equal(answers.length, 1);
});
