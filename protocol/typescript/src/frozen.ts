/** One line that gives a program, with its own SDK and its own history, a frozen and explained connection. */

import { once } from "node:events";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { type ProgramOptions, startProgram } from "./program";
import { messageOf, Refusal } from "./refusal";

export interface FrozenOptions extends ProgramOptions {
  /** The folder whose tasks the conversations become. By default, the current one. */
  workspace?: string;
}

const gateways = new Map<string, Promise<string>>();

/**
 * The base URL to give an SDK in place of `upstream`. It works until this program ends.
 *
 * The first call starts `promptfreeze gateway --freeze`, and a repeat gives the same address.
 */
export function frozenUrl(upstream: string, options: FrozenOptions = {}): Promise<string> {
  const { workspace = ".", ...program } = options;
  const args = [`--upstream=${upstream}`, `--workspace=${resolve(workspace)}`, "--port=0"];
  const key = JSON.stringify([args, program]);
  const forget = () => gateways.delete(key);
  const address =
    gateways.get(key) ??
    start(args, program, forget).catch((error: unknown) => {
      forget();
      throw new Refusal("daemon_unavailable", `The gateway could not start: ${messageOf(error)}`);
    });
  gateways.set(key, address);
  return address;
}

async function start(args: string[], options: ProgramOptions, onEnd: () => void): Promise<string> {
  // It ends when the system closes its stdin, however this program ends. Detached, it gets no Ctrl-C
  // that the program may want to outlive, and has the time to record the last request.
  const { process: gateway, ended } = await startProgram(
    ["gateway", "--freeze", "--attached", ...args],
    options,
    true,
  );
  const first = await Promise.race([once(createInterface(gateway.stdout), "line"), ended]);
  if (typeof first === "string") throw new Error(first.replace(/^promptfreeze: /, ""));
  void ended.then(onEnd);
  for (const handle of [gateway, gateway.stdin, gateway.stdout, gateway.stderr]) (handle as Socket).unref();
  return first[0] as string;
}
