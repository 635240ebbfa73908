import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { basename, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { createMessageConnection } from "vscode-jsonrpc/node";
import { Connection, type Session } from "./connection";
import type { ProgramOptions } from "./program";
import { type CallOptions, type Empty, VERSION } from "./protocol.generated";

const TURNS_IN_LIBRARY = 5;

export interface ClientOptions extends ProgramOptions {
  /** The paths of the workspaces whose tasks to hear about. */
  folders?: string[];
}

/** A connection to the daemon. Every method of the protocol is a method here. */
export class Client extends Connection {
  private readonly folders: string[];

  private constructor(private readonly options: ClientOptions) {
    super();
    this.folders = (options.folders ?? []).map((folder) => resolve(folder));
  }

  /** Attaches to the daemon, starting it if need be. The client keeps Node running until `close`. */
  static async connect(options: ClientOptions = {}): Promise<Client> {
    const client = new Client(options);
    client.connect();
    await client.connected().catch(async (error: unknown) => {
      await client.close();
      throw error;
    });
    return client;
  }

  /** End the daemon, for all of its clients. This client closes, or it would start the next daemon. */
  override stopDaemon(params = {}, options?: CallOptions): Promise<Empty> {
    return super.stopDaemon(params, options).finally(() => this.close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  protected program(): ProgramOptions {
    return this.options;
  }

  protected createSession(relay: ChildProcessWithoutNullStreams): Session {
    let quietTurns = 0;
    const rpc = createMessageConnection(relay.stdout, relay.stdin, undefined, {
      messageStrategy: {
        handleMessage(message, next) {
          quietTurns = 0;
          return next(message);
        },
      },
    });
    // The library hands over one message in each turn of the event loop, so the relay may end before its
    // last answers have come through.
    const drained = new Promise((done) => relay.once("close", done)).then(async () => {
      for (quietTurns = 0; quietTurns < TURNS_IN_LIBRARY; quietTurns++) await nextTurn();
      rpc.dispose();
    });
    const initialize = async () => {
      rpc.listen();
      const result = await rpc.sendRequest<{ protocolVersion: unknown }>("initialize", {
        processId: process.pid,
        clientInfo: { name: "promptfreeze-typescript", version: VERSION },
        capabilities: {},
        initializationOptions: { editorFeatures: false },
        workspaceFolders: this.folders.map((path) => ({
          uri: pathToFileURL(path).href,
          name: basename(path),
        })),
      });
      await rpc.sendNotification("initialized", {});
      return result;
    };
    return { rpc, initialize, drained };
  }
}
