/** The real daemon in a folder of its own, and a provider whose answers the test writes piece by piece. */

import { execFileSync } from "node:child_process";
import { EventEmitter, on, once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { Client, type Events } from "../src";

const root = realpathSync(mkdtempSync(join(tmpdir(), "pf-")));
process.env.HOME = process.env.USERPROFILE = process.env.PROMPTFREEZE_HOME = root;
export const folder = join(root, "café #2");
export const workspace = pathToFileURL(folder).href;
mkdirSync(folder);

export class Answer {
  constructor(private readonly response: ServerResponse) {}

  say(content: string): this {
    return this.write({ delta: { role: "assistant", content } });
  }

  finish(): void {
    this.write({ delta: {}, finish_reason: "stop" }).response.end("data: [DONE]\n\n");
  }

  async dropped(): Promise<void> {
    if (!this.response.closed) await once(this.response, "close");
  }

  private write(choice: object): this {
    this.response.write(`data: ${JSON.stringify({ id: "c", choices: [{ index: 0, ...choice }] })}\n\n`);
    return this;
  }
}

const asked = new EventEmitter();
const provider = createServer((request, response) => {
  request.resume();
  asked.emit("request", new Answer(response.writeHead(200, { "content-type": "text/event-stream" })));
});
const listening = once(provider.listen(0, "127.0.0.1"), "listening");

export async function nextRequest(): Promise<Answer> {
  return (await once(asked, "request"))[0] as Answer;
}

export async function providerUrl(): Promise<string> {
  await listening;
  return `http://127.0.0.1:${(provider.address() as AddressInfo).port}`;
}

export async function connect(): Promise<Client> {
  const url = `${await providerUrl()}/v1`;
  const route = `provider = "llama.cpp"\nmodel = "local"\nbase_url = "${url}"`;
  writeFileSync(join(root, "config.toml"), `[defaults]\nroute = "local"\n[routes.local]\n${route}\n`);
  return Client.connect({ folders: [folder] });
}

/** The next such event, from now on, for which `wanted` holds. */
export async function heard<E extends keyof Events>(
  client: Client,
  event: E,
  wanted: (value: Events[E]) => boolean,
): Promise<void> {
  const source = new EventEmitter();
  const values = on(source, "value") as AsyncIterable<[Events[E]]>;
  const subscription = client.on(event, (value) => source.emit("value", value));
  for await (const [value] of values) if (wanted(value)) break;
  subscription.dispose();
}

after(() => {
  provider.close().closeAllConnections();
  execFileSync("promptfreeze", ["daemon", "stop"]);
  rmSync(root, { recursive: true });
});
