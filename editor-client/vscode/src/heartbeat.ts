/** Notices a daemon that is still connected, but has stopped answering. */

const PAUSE_MS = 3000;
const PATIENCE_MS = 8000;

/** Asks again and again. `report` hears when an answer is overdue, and when it comes after all. */
export function heartbeat(ask: () => Promise<unknown>, report: (isSilent: boolean) => void) {
  let timer = setTimeout(beat, PAUSE_MS);
  let isOver = false;

  function beat(): void {
    timer = setTimeout(() => report(true), PATIENCE_MS);
    // A failure is an answer too: the connection reports those.
    void Promise.allSettled([ask()]).then(() => {
      clearTimeout(timer);
      if (isOver) return;
      report(false);
      timer = setTimeout(beat, PAUSE_MS);
    });
  }

  return {
    dispose(): void {
      isOver = true;
      clearTimeout(timer);
    },
  };
}
