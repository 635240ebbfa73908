/** The connection to the daemon, made again whenever it is lost. It needs no particular JSON-RPC library. */

import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Call, type Line, type Rpc, type Subscription } from "./call";
import { MissingProgram, missingText, type ProgramOptions, startProgram } from "./program";
import {
  type CallOptions,
  Calls,
  type GenerateEvent,
  type GenerateParams,
  type Methods,
  NOTIFICATIONS,
  type Notifications,
  PROTOCOL_VERSION,
} from "./protocol.generated";
import { messageOf, Refusal, refusalIn } from "./refusal";
import { Stream } from "./stream";

export { searchPath } from "./program";

const PREFIX = "promptfreeze/";
const RETRY_MS = { first: 250, longest: 30_000 };

export type Link =
  | { status: "connecting" | "ready" }
  | { status: "missing"; executable: string }
  | { status: "failed"; cause: string };

/** What `on` can hear: the daemon's notifications, and each change of the link. */
export type Events = { link: Link } & {
  [N in keyof Notifications as N extends `${typeof PREFIX}${infer Name}` ? Name : never]: Notifications[N];
};

export interface Session {
  rpc: Rpc;
  /** Carries out LSP's handshake, and resolves with the result of `initialize`. */
  initialize(): Promise<Record<string, unknown> | undefined>;
  /** Resolves when the relay has ended, and all that it wrote has been handed over. */
  drained?: Promise<void>;
}

export abstract class Connection extends Calls {
  link: Link = { status: "connecting" };
  private readonly events = new EventEmitter().setMaxListeners(0);
  private line?: Line;
  /** In the order in which they were made, which a repeat keeps. */
  private readonly calls = new Set<Call>();
  private run = new AbortController();
  private running = Promise.resolve();

  /** Asked for each new connection. */
  protected abstract program(): ProgramOptions;
  /** Speaks JSON-RPC on the standard input and output of `promptfreeze serve --stdio`. */
  protected abstract createSession(relay: ChildProcessWithoutNullStreams): Session;

  /** Starts to connect, dropping any connection that there is. Calls wait for it. */
  connect(): void {
    this.run.abort();
    this.run = new AbortController();
    this.setLink({ status: "connecting" });
    this.running = this.stayConnected(this.run.signal);
  }

  /** Leaves. The daemon cancels the calls that are still running, and listeners hear no more. */
  close(): Promise<void> {
    this.run.abort();
    this.setLink({ status: "failed", cause: "This client is closed." });
    return this.running;
  }

  /** Waits for a connection that is being made, and rejects if there is none. */
  async connected(): Promise<void> {
    while (this.link.status === "connecting") await once(this.events, "link");
    if (!this.line) throw new Refusal("daemon_unavailable", this.whyUnavailable());
  }

  on<E extends keyof Events>(event: E, listener: (value: Events[E]) => unknown): Subscription {
    return this.subscribe(event, listener);
  }

  /** Hears the events of a `generate` whose `partialResultToken` is `token`. `stream` does this for you. */
  onProgress(token: string | number, listener: (event: GenerateEvent) => unknown): Subscription {
    return this.subscribe(`progress ${token}`, listener);
  }

  /** `generate`, with its events. */
  stream(params: GenerateParams, options: CallOptions = {}): Stream {
    return new Stream(this, params, options);
  }

  /** Any call, by its name on the wire. One that a lost connection cuts off is sent once more. */
  async request<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
    { signal }: CallOptions = {},
  ): Promise<Methods[M]["result"]> {
    const call = new Call(method, params, signal);
    this.calls.add(call);
    this.advance(call);
    try {
      return (await call.result) as Methods[M]["result"];
    } finally {
      this.calls.delete(call);
    }
  }

  private advance(call: Call): void {
    if (this.line) call.send(this.line);
    else if (this.link.status !== "connecting") call.giveUp(this.whyUnavailable());
  }

  protected whyUnavailable(): string {
    if (this.link.status === "missing") return missingText(this.link.executable);
    return this.link.status === "failed" ? this.link.cause : "The daemon is not available.";
  }

  private async stayConnected(signal: AbortSignal): Promise<void> {
    let delay = RETRY_MS.first;
    while (!signal.aborted) {
      const began = Date.now();
      const link = await this.serve(signal).then((): Link => ({ status: "connecting" }), failure);
      if (signal.aborted) return;
      this.setLink(link);
      if (Date.now() - began > RETRY_MS.longest) delay = RETRY_MS.first;
      await sleep(delay, undefined, { signal }).catch(() => undefined);
      delay = Math.min(2 * delay, RETRY_MS.longest);
    }
  }

  /** Resolves when a working connection ends. Rejects when none could be made. */
  private async serve(signal: AbortSignal): Promise<void> {
    const relay = await startProgram(["serve", "--stdio"], this.program());
    const hangUp = () => relay.process.kill();
    signal.addEventListener("abort", hangUp);
    try {
      signal.throwIfAborted();
      const session = this.createSession(relay.process);
      for (const name of NOTIFICATIONS) {
        session.rpc.onNotification(name, (params) => this.events.emit(name.slice(PREFIX.length), params));
      }
      const server = await session.initialize().catch(async (error: unknown) => {
        hangUp();
        throw refusalIn(error) ?? new Error((await relay.ended) || messageOf(error));
      });
      signal.throwIfAborted();
      if (server?.protocolVersion !== PROTOCOL_VERSION) {
        throw new Error("The daemon speaks another version of the protocol. Upgrade the older of the two.");
      }
      const onProgress: Line["onProgress"] = (token, event) => this.events.emit(`progress ${token}`, event);
      this.setLink({ status: "ready" }, { rpc: session.rpc, onProgress, hangUp });
      await (session.drained ?? relay.ended);
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  private setLink(link: Link, line?: Line): void {
    this.link = link;
    this.line = line;
    for (const call of this.calls) {
      call.connectionLost();
      this.advance(call);
    }
    this.events.emit("link", link);
  }

  private subscribe<T>(name: string, listener: (value: T) => unknown): Subscription {
    // In a job of its own, a listener that throws is reported as any uncaught error, and breaks nothing here.
    const deliver = (value: T) => queueMicrotask(() => void (this.run.signal.aborted || listener(value)));
    this.events.on(name, deliver);
    return { dispose: () => void this.events.off(name, deliver) };
  }
}

function failure(error: unknown): Link {
  return error instanceof MissingProgram
    ? { status: "missing", executable: error.executable }
    : { status: "failed", cause: messageOf(error) };
}
