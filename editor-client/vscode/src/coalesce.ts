import { setTimeout as sleep } from "node:timers/promises";

const GATHER_MS = 50;

/** Runs `work` after every call, but once for a burst and never twice at a time. `work` must not reject. */
export function coalesce(work: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  let queued = false;
  return () => {
    if (!queued) {
      queued = true;
      last = last.then(async () => {
        await sleep(GATHER_MS);
        queued = false;
        await work();
      });
    }
    return last;
  };
}
