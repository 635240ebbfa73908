/** The connection to the daemon, made again whenever it is lost. */

import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { CloseAction, ErrorAction, LanguageClient, ResponseError } from "vscode-languageclient/node";
import { executable, startRelay } from "./executable";
import { type Methods, type Notifications, PROTOCOL_VERSION, type TaskUpdated } from "./protocol.generated";
import type { Link } from "./state";
import { messageOf } from "./text";

const TASK_UPDATED = "promptfreeze/taskUpdated" satisfies keyof Notifications;
const RETRY_MS = { first: 250, longest: 30_000 };
const REQUEST_FAILED = -32803;

/** The panel reports failures, so the library's pop-ups and stack traces would only repeat it at every retry. */
class QuietClient extends LanguageClient {
  override error(message: string, data?: unknown): void {
    this.debug(message, data, false);
  }
}

export class Daemon {
  link: Link = { status: "connecting" };
  private readonly changed = new vscode.EventEmitter<void>();
  /** Fires when the link changes. */
  readonly onDidChange = this.changed.event;
  private readonly updated = new vscode.EventEmitter<TaskUpdated>();
  readonly onDidUpdateTask = this.updated.event;
  private client?: LanguageClient;
  private run = new AbortController();

  constructor(private readonly log: vscode.LogOutputChannel) {}

  connect(): void {
    this.dispose();
    this.run = new AbortController();
    this.setLink({ status: "connecting" });
    void this.stayConnected(this.run.signal);
  }

  dispose(): void {
    this.run.abort();
  }

  /** Waits for a connection that is being made, and rejects if there is none. */
  async connected(): Promise<LanguageClient> {
    while (this.link.status === "connecting") {
      await new Promise<void>((resolve) => {
        const listener = this.onDidChange(() => resolve(void listener.dispose()));
      });
    }
    if (this.client) return this.client;
    const message = "The daemon is not available. The promptfreeze view says why, and what to do.";
    throw new ResponseError(REQUEST_FAILED, message, { reason: "daemon_unavailable" });
  }

  async request<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
  ): Promise<Methods[M]["result"]> {
    return (await this.connected()).sendRequest(method, params);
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
    const relay = await startRelay();
    const ended = lastWords(relay);
    const client = this.createClient(relay);
    const hangUp = () => relay.kill();
    signal.addEventListener("abort", hangUp);
    try {
      signal.throwIfAborted();
      await client.start().catch(async (error: unknown) => {
        hangUp();
        throw error instanceof ResponseError && error.data
          ? error
          : new Error((await ended) || messageOf(error));
      });
      signal.throwIfAborted();
      if (client.initializeResult?.protocolVersion !== PROTOCOL_VERSION) {
        throw new Error(
          "The daemon speaks another version of the protocol. Install both from the same clone.",
        );
      }
      this.setLink({ status: "ready" }, client);
      await ended;
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  private createClient(relay: ChildProcess): LanguageClient {
    const client = new QuietClient("promptfreeze", "promptfreeze", () => Promise.resolve(relay), {
      outputChannel: this.log,
      initializationOptions: { promptfreeze: { ownUi: true } },
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, handled: true, message: "The connection ended." }),
      },
    });
    client.onNotification(TASK_UPDATED, (update: TaskUpdated) => this.updated.fire(update));
    return client;
  }

  private setLink(link: Link, client?: LanguageClient): void {
    if (!isDeepStrictEqual(link, this.link)) this.log.info(`Daemon ${Object.values(link).join(": ")}`);
    this.link = link;
    this.client = client;
    this.changed.fire();
  }
}

/** Resolves when the process has ended, with the last line of its standard error. */
function lastWords(relay: ChildProcess): Promise<string> {
  let tail = "";
  relay.stderr?.setEncoding("utf8").on("data", (text: string) => (tail = (tail + text).slice(-2000)));
  return new Promise((resolve) => relay.once("close", () => resolve(tail.trim().split("\n").at(-1) ?? "")));
}

function failure(error: unknown): Link {
  return (error as NodeJS.ErrnoException).code === "ENOENT"
    ? { status: "missing", executable: executable() }
    : { status: "failed", cause: messageOf(error) };
}
