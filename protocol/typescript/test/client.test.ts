import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client, textOf } from "../src";
import { connect, folder, heard, nextRequest, providerUrl, workspace } from "./rig";

async function asked(client: Client): Promise<{ threadId: string }> {
  const { threadId } = await client.openTask({ workspace });
  await client.addMessage({ threadId, content: "Hello" });
  return { threadId };
}

test("a refusal has its reason and details, and the connection goes on", async () => {
  await using client = await connect();
  await assert.rejects(client.getTask({ taskId: "none" }), { name: "Refusal", reason: "unknown_task" });
  // @ts-expect-error The workspace is required.
  await assert.rejects(client.openTask({}), { data: { reason: "invalid_params", field: "workspace" } });
  // @ts-expect-error JSON has no such numbers.
  await assert.rejects(client.purgeTasks({ olderThanDays: 1n }), { reason: "invalid_params" });
  assert.ok((await client.daemonStatus()).pid);
});

test("half of an emoji, as `slice` leaves it, is sent as a replacement character", async () => {
  await using client = await connect();
  const { threadId } = await client.openTask({ workspace });
  const message = await client.addMessage({ threadId, content: "é😀\\ud83d😀".slice(0, -1) });
  assert.equal(textOf(message), "é😀\\ud83d\ufffd");
});

test("it says why it cannot connect", async () => {
  await assert.rejects(
    Client.connect({ executable: "./no/promptfreeze" }),
    /no program ".\/no\/promptfreeze"/,
  );
  writeFileSync(join(folder, "file"), "");
  await assert.rejects(Client.connect({ env: { PROMPTFREEZE_HOME: join(folder, "file") } }), {
    reason: "daemon_unavailable",
    message: /café #2.file/,
  });
});

test("a stream gives each piece as it comes, and then the message", async () => {
  await using client = await connect();
  const stream = client.stream(await asked(client));
  const answer = nextRequest().then((answer) => answer.say("One, "));
  const pieces = [];
  for await (const { text } of stream) {
    if (text) pieces.push(text);
    if (text === "One, ") (await answer).say("two.").finish();
  }
  assert.deepEqual([pieces, textOf(stream.message)], [["One, ", "two."], "One, two."]);
});

test("`generate` goes through the proxy that this client's environment names", async () => {
  await using client = await Client.connect({ env: { http_proxy: await providerUrl(), no_proxy: "" } });
  const route = {
    provider: "openai",
    api: "openai-chat",
    model: "m",
    baseUrl: "http://model.invalid/v1",
  } as const;
  const { threadId } = await client.openTask({ workspace, inputs: { route } });
  await client.addMessage({ threadId, content: "Hello" });
  void nextRequest().then((answer) => answer.say("By proxy.").finish());
  assert.equal(textOf(await client.generate({ threadId, apiKey: "dummy" })), "By proxy.");
});

for (const way of ["leaving the loop", "a signal"]) {
  test(`${way} cancels a stream, and frees the thread`, async () => {
    await using client = await connect();
    const thread = await asked(client);
    const answer = nextRequest().then((answer) => answer.say("Half"));
    const stop = new AbortController();
    const reading = (async () => {
      for await (const { text } of client.stream(thread, { signal: stop.signal })) {
        if (text && way === "a signal") stop.abort();
        else if (text) break;
      }
    })();
    await (way === "a signal" ? assert.rejects(reading, { reason: "cancelled" }) : reading);
    await client.addMessage({ ...thread, content: "Go on" });
    await (await answer).dropped();
    assert.deepEqual((await client.getThread(thread)).messages.map(textOf), ["Hello", "Half", "Go on"]);
  });
}

test("a call that is cancelled before it is sent changes nothing", async () => {
  await using client = await connect();
  const thread = await asked(client);
  const call = client.addMessage({ ...thread, content: "Never" }, { signal: AbortSignal.abort() });
  await assert.rejects(call, { reason: "cancelled" });
  assert.equal((await client.getThread(thread)).messages.length, 1);
});

test("writes that a kill of the daemon cuts off happen once each, in order", async () => {
  await using client = await connect();
  const { threadId } = await client.openTask({ workspace });
  const { pid } = await client.daemonStatus();
  const texts = Array.from({ length: 200 }, (_, n) => `Message ${n}`);
  const writes = texts.map((content) => client.addMessage({ threadId, content }));
  await writes[3];
  process.kill(pid, "SIGKILL");
  const ids = (await Promise.all(writes)).map(({ id }) => id);
  const { messages } = await client.getThread({ threadId });
  assert.deepEqual([messages.map(textOf), messages.map(({ id }) => id)], [texts, ids]);
  assert.notEqual((await client.daemonStatus()).pid, pid);
});

test("a write whose answer is lost is not done again", async () => {
  const executable = join(folder, "forgetful.cjs");
  const relayThatLosesOneAnswer = `#!/usr/bin/env node
    const fs = require("fs"), mark = __filename + ".lost";
    const relay = require("child_process").spawn("promptfreeze", process.argv.slice(2), { stdio: [0, "pipe", 2] });
    process.on("SIGTERM", () => relay.kill());
    relay.stdout.on("data", (data) => {
      if (!data.includes("Only once") || fs.existsSync(mark)) return process.stdout.write(data);
      fs.writeFileSync(mark, "");
      relay.kill();
    });`;
  writeFileSync(executable, relayThatLosesOneAnswer, { mode: 0o755 });
  await using client = await Client.connect({ executable });
  const { threadId } = await client.openTask({ workspace });
  await client.addMessage({ threadId, content: "Only once" });
  assert.ok(existsSync(`${executable}.lost`));
  assert.deepEqual((await client.getThread({ threadId })).messages.map(textOf), ["Only once"]);
});

test("a kill fails a stream, which is not sent again, and notifications go on", async () => {
  await using client = await connect();
  const { taskId, threadId } = await client.openTask({ workspace });
  await client.addMessage({ threadId, content: "Hello" });
  const { pid } = await client.daemonStatus();
  void nextRequest().then(() => process.kill(pid, "SIGKILL"));
  await assert.rejects(
    async () => {
      for await (const event of client.stream({ threadId })) assert.equal(event.type, "started");
    },
    { reason: "daemon_unavailable" },
  );
  void nextRequest().then((answer) => answer.say("Hi.").finish());
  assert.equal(textOf(await client.generate({ threadId })), "Hi.");
  const stale = heard(client, "freshnessChanged", (change) => change.taskId === taskId);
  writeFileSync(join(folder, "AGENTS.md"), "Use tabs.\n");
  await stale;
  assert.equal((await client.getTask({ taskId })).freshness.status, "stale");
});

test("stopping the daemon loses no answer that came before, and starts no new daemon", async () => {
  const client = await connect();
  const { pid } = await client.daemonStatus();
  const calls = Array.from({ length: 100 }, () => client.daemonStatus());
  await client.stopDaemon();
  assert.deepEqual(new Set((await Promise.all(calls)).map((status) => status.pid)), new Set([pid]));
  await assert.rejects(client.daemonStatus(), /closed/);
});

test("closing fails the calls under way, and later ones", async () => {
  const client = await connect();
  const failed = assert.rejects(client.generate(await asked(client)), { reason: "daemon_unavailable" });
  const answer = await nextRequest();
  await Promise.all([client.close(), failed, answer.dropped()]);
  await assert.rejects(client.daemonStatus(), /closed/);
});
