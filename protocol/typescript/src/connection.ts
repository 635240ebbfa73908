/** The connection to the daemon, made again whenever it is lost. It needs no particular JSON-RPC library. */

import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MissingProgram, missingText, type ProgramOptions, type Running, startProgram } from "./program";
import {
  type CallOptions,
  Calls,
  COMMANDS,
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
/** Sending these again could cost money, or undo what was asked. */
const NEVER_REPEATED = new Set<keyof Methods>([
  "promptfreeze/generate",
  "promptfreeze/probeRoute",
  "promptfreeze/stopDaemon",
]);

export type Link =
  | { status: "connecting" | "ready" }
  | { status: "missing"; executable: string }
  | { status: "failed"; cause: string };

/** What `on` can hear: the daemon's notifications, and each change of the link. */
export type Events = { link: Link } & {
  [N in keyof Notifications as N extends `${typeof PREFIX}${infer Name}` ? Name : never]: Notifications[N];
};

export interface Subscription {
  dispose(): void;
}

/** The part of vscode-jsonrpc's connection, and of a `LanguageClient`, that calls need. */
export interface Rpc {
  sendRequest(method: string, params: unknown, token: CancellationToken): Promise<unknown>;
  onNotification(method: string, listener: (params: unknown) => void): unknown;
  onProgress(type: object, token: string | number, listener: (value: GenerateEvent) => void): Subscription;
}

interface CancellationToken {
  isCancellationRequested: boolean;
  onCancellationRequested(listener: (event: unknown) => unknown): Subscription;
}

export interface Session {
  rpc: Rpc;
  /** Carries out LSP's handshake, and resolves with the result of `initialize`. */
  initialize(): Promise<Record<string, unknown> | undefined>;
}

export abstract class Connection extends Calls {
  link: Link = { status: "connecting" };
  private readonly events = new EventEmitter().setMaxListeners(0);
  private live?: { rpc: Rpc; relay: Running };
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
    await this.current();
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
    const mayRepeat = !NEVER_REPEATED.has(method);
    const sent = jsonCopy(params);
    // With an id, a write happens once however often it is sent.
    if (mayRepeat && COMMANDS.has(method)) sent.commandId ??= randomUUID();
    for (let tries = mayRepeat ? 2 : 1; tries > 0; tries--) {
      const answer = await this.send(method, sent, signal);
      if (answer) return answer.result as Methods[M]["result"];
    }
    const message = "The connection to the daemon was lost during the call.";
    throw new Refusal("daemon_unavailable", message, { commandId: sent.commandId });
  }

  /** Resolves with nothing if the connection was lost. */
  private async send(method: string, params: Record<string, unknown>, signal?: AbortSignal) {
    const { rpc, relay } = await this.current(signal);
    const token = params.partialResultToken as GenerateParams["partialResultToken"];
    const call = new AbortController();
    const progress =
      token == null
        ? undefined
        : rpc.onProgress({}, token, (event) => this.events.emit(`progress ${token}`, event));
    try {
      return await Promise.race([
        rpc.sendRequest(method, params, cancellation(signal)).then((result) => ({ result })),
        once(this.events, "link", { signal: call.signal }).then(() => undefined),
      ]);
    } catch (error) {
      const refusal = refusalIn(error);
      if (refusal) throw refusal;
      // The library saw the end before we did.
      relay.process.kill();
      while (this.live?.rpc === rpc) await once(this.events, "link");
      return undefined;
    } finally {
      call.abort();
      progress?.dispose();
    }
  }

  private async current(signal?: AbortSignal) {
    while (this.link.status === "connecting" && !signal?.aborted) {
      await once(this.events, "link", { signal }).catch(() => undefined);
    }
    if (signal?.aborted) throw new Refusal("cancelled", "The call was cancelled.");
    if (this.live) return this.live;
    throw new Refusal("daemon_unavailable", this.whyUnavailable());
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
      this.setLink({ status: "ready" }, { rpc: session.rpc, relay });
      await relay.ended;
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  private setLink(link: Link, live?: typeof this.live): void {
    this.link = link;
    this.live = live;
    this.events.emit("link", link);
  }

  private subscribe<T>(name: string, listener: (value: T) => unknown): Subscription {
    // In a job of its own, a listener that throws is reported as any uncaught error, and breaks nothing here.
    const deliver = (value: T) => queueMicrotask(() => void (this.run.signal.aborted || listener(value)));
    this.events.on(name, deliver);
    return { dispose: () => void this.events.off(name, deliver) };
  }
}

/** A repeat must say what the first call said, whatever the caller has done to its objects since. */
function jsonCopy(params: object): Record<string, unknown> {
  try {
    return JSON.parse(JSON.stringify(params ?? {})) as Record<string, unknown>;
  } catch (error) {
    throw new Refusal("invalid_params", `The params cannot be sent as JSON: ${messageOf(error)}`);
  }
}

function cancellation(signal?: AbortSignal): CancellationToken {
  return {
    isCancellationRequested: false,
    onCancellationRequested(listener) {
      if (signal?.aborted) queueMicrotask(() => void listener(undefined));
      signal?.addEventListener("abort", listener);
      return { dispose: () => signal?.removeEventListener("abort", listener) };
    },
  };
}

function failure(error: unknown): Link {
  return error instanceof MissingProgram
    ? { status: "missing", executable: error.executable }
    : { status: "failed", cause: messageOf(error) };
}
