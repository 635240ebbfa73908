/** One call, from when it is made until it has an answer, over as many connections as that takes. */

import { randomUUID } from "node:crypto";
import { COMMANDS, type GenerateEvent, type Methods } from "./protocol.generated";
import { messageOf, Refusal, refusalIn } from "./refusal";

/** Sending these again could cost money, or undo what was asked. */
const NEVER_REPEATED = new Set<keyof Methods>([
  "promptfreeze/generate",
  "promptfreeze/probeRoute",
  "promptfreeze/stopDaemon",
]);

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

/** A working connection. */
export interface Line {
  rpc: Rpc;
  onProgress(token: string | number, event: GenerateEvent): void;
  hangUp(): void;
}

export class Call {
  readonly result: Promise<unknown>;
  private refuse!: (refusal: Refusal) => void;
  private resolve!: (result: unknown) => void;
  private readonly params: { commandId?: string; partialResultToken?: string | number };
  private triesLeft: number;
  /** Set while the call is with a daemon. */
  private sent?: { cancel?: (event: unknown) => unknown; progress?: Subscription };

  constructor(
    private readonly method: keyof Methods,
    params: object,
    private readonly signal?: AbortSignal,
  ) {
    if (signal?.aborted) throw cancelled();
    this.params = jsonCopy(params);
    this.triesLeft = NEVER_REPEATED.has(method) ? 1 : 2;
    // With an id, a write happens once however often it is sent.
    if (this.triesLeft > 1 && COMMANDS.has(method)) this.params.commandId ??= randomUUID();
    const onAbort = () => (this.sent ? this.sent.cancel?.(undefined) : this.refuse(cancelled()));
    signal?.addEventListener("abort", onAbort);
    this.result = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.refuse = (refusal) => {
        this.triesLeft = 0;
        reject(refusal);
      };
    }).finally(() => {
      signal?.removeEventListener("abort", onAbort);
      this.sent?.progress?.dispose();
    });
  }

  send(line: Line): void {
    if (this.triesLeft === 0) return;
    this.triesLeft--;
    const sent: typeof this.sent = (this.sent = {});
    const token = this.params.partialResultToken;
    const cancellation: CancellationToken = {
      isCancellationRequested: false,
      onCancellationRequested: (listener) => {
        sent.cancel = listener;
        // A `LanguageClient` asks only after a wait of its own.
        if (this.signal?.aborted) queueMicrotask(() => void listener(undefined));
        return { dispose: () => delete sent.cancel };
      },
    };
    const exchange = async () => {
      if (token != null)
        sent.progress = line.rpc.onProgress({}, token, (event) => line.onProgress(token, event));
      this.resolve(await line.rpc.sendRequest(this.method, this.params, cancellation));
    };
    exchange().catch((error: unknown) => {
      const refusal = refusalIn(error);
      if (refusal) this.refuse(refusal);
      else line.hangUp(); // The library saw the connection's end first.
    });
  }

  connectionLost(): void {
    if (!this.sent) return;
    this.sent.progress?.dispose();
    this.sent = undefined;
    if (this.signal?.aborted) this.refuse(cancelled());
    else if (this.triesLeft === 0) this.giveUp("The connection to the daemon was lost during the call.");
  }

  /** The refusal holds the `commandId`, with which the caller can repeat the call safely. */
  giveUp(cause: string): void {
    const { commandId } = this.params;
    this.refuse(new Refusal("daemon_unavailable", cause, commandId ? { commandId } : {}));
  }
}

function cancelled(): Refusal {
  return new Refusal("cancelled", "The call was cancelled.");
}

/** A repeat must say what the first call said, whatever the caller has done to its objects since. */
function jsonCopy(params: object): object {
  try {
    return JSON.parse(JSON.stringify(params ?? {}, wellFormed)) as object;
  } catch (error) {
    throw new Refusal("invalid_params", `The params cannot be sent as JSON: ${messageOf(error)}`);
  }
}

/** Cutting a string may leave half of a surrogate pair, which UTF-8 cannot hold. */
function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
}
