/** The client package's connection, spoken through a `LanguageClient` for the sake of the editor features. */

import type { ChildProcess } from "node:child_process";
import { homedir } from "node:os";
import { Connection, type Session } from "promptfreeze-client/connection";
import type { TaskUpdated } from "promptfreeze-client/protocol";
import type * as vscode from "vscode";
import { CloseAction, ErrorAction, LanguageClient } from "vscode-languageclient/node";
import { executable } from "./executable";

/** The panel reports failures, so the library's pop-ups and stack traces would only repeat it at every retry. */
class QuietClient extends LanguageClient {
  override error(message: string, data?: unknown): void {
    this.debug(message, data, false);
  }
}

export class Daemon extends Connection {
  /** Fires when the link changes. */
  readonly onDidChange: vscode.Event<void> = (listener) => this.on("link", () => listener());
  readonly onDidUpdateTask: vscode.Event<TaskUpdated> = (listener) => this.on("taskUpdated", listener);

  constructor(private readonly log: vscode.LogOutputChannel) {
    super();
    let logged = "";
    this.on("link", (link) => {
      const line = `Daemon ${Object.values(link).join(": ")}`;
      if (line !== logged) log.info((logged = line));
    });
  }

  dispose(): void {
    void this.close();
  }

  protected program() {
    return { executable: executable(), cwd: homedir() };
  }

  protected override whyUnavailable(): string {
    return "The daemon is not available. The promptfreeze view says why, and what to do.";
  }

  protected createSession(relay: ChildProcess): Session {
    const rpc = new QuietClient("promptfreeze", "promptfreeze", () => Promise.resolve(relay), {
      outputChannel: this.log,
      initializationOptions: { promptfreeze: { ownUi: true } },
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, handled: true, message: "The connection ended." }),
      },
    });
    return { rpc, initialize: () => rpc.start().then(() => rpc.initializeResult) };
  }
}
