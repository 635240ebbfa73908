import { randomUUID } from "node:crypto";
import { EventEmitter, on } from "node:events";
import type { Connection } from "./connection";
import type { CallOptions, GenerateEvent, GenerateParams, Message } from "./protocol.generated";

/** One `generate`. Iterating sends it and yields its events; leaving the loop early cancels it. */
export class Stream implements AsyncIterable<GenerateEvent> {
  private answer?: Message;

  constructor(
    private readonly connection: Connection,
    private readonly params: GenerateParams,
    private readonly options: CallOptions,
  ) {}

  /** The whole answer, once the events have ended. */
  get message(): Message {
    if (!this.answer) throw new Error("A stream has its message only after a loop has read it to the end.");
    return this.answer;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<GenerateEvent, void> {
    const partialResultToken = randomUUID();
    const source = new EventEmitter();
    const events = on(source, "event") as AsyncIterable<[GenerateEvent?]>;
    const listening = this.connection.onProgress(partialResultToken, (event) => source.emit("event", event));
    const left = new AbortController();
    const signal = AbortSignal.any([left.signal, this.options.signal ?? left.signal]);
    const call = this.connection.generate({ ...this.params, partialResultToken }, { signal });
    const settled = Promise.allSettled([call]).then(() => source.emit("event"));
    try {
      for await (const [event] of events) {
        if (!event) break;
        yield event;
      }
      this.answer = await call;
    } finally {
      listening.dispose();
      left.abort();
      await settled; // The thread is free for the next call only once the daemon has answered.
    }
  }
}
