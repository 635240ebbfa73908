/** The refresh button, and what has changed. */

import type { ChangedItem, Task } from "promptfreeze-client/protocol";
import { iconOf } from "../present";
import { plain } from "../text";
import { Button, FileLink, Icon } from "./controls";

const ITEMS_SHOWN = 5;

export function Prompt({ task }: { task: Task }) {
  const { taskId, actions, freshness } = task;
  const { label, warning, summaries, more } = task.view.button;
  const state = task.view.rows.find(({ key }) => key === "prompt");
  const hasAppended = Boolean(task.frozen?.appendedTokens);
  const itemsOf = (summary: string) =>
    freshness.changes.flatMap((change) => (change.summary === summary ? change.items : []));
  return (
    <section aria-label="Prompt">
      {actions.includes("refresh") ? (
        <Button
          action="refresh"
          target={taskId}
          look={warning ? "primary" : "secondary"}
          describedBy="changes"
        >
          <Icon name={warning ? "warning" : "refresh"} />
          {plain(label)}
        </Button>
      ) : (
        <p class="note">
          <Icon name={warning ? "warning" : iconOf(state?.severity ?? "info")} />
          <strong>{plain(warning || !state ? label : `${state.label}: ${state.text}`)}</strong>
        </p>
      )}
      <ul id="changes" aria-live="polite">
        {summaries.map((summary) => (
          <li key={summary}>
            {plain(summary)}
            <Items items={itemsOf(summary)} />
          </li>
        ))}
        {more && <li class="muted">{plain(more)}</li>}
      </ul>
      <p class="links">
        {actions.includes("diff") && (freshness.status !== "fresh" || hasAppended) && (
          <Button action="diff" target={taskId} look="link">
            Show changes
          </Button>
        )}
        {actions.includes("show") && (
          <Button action="show" target={taskId} look="link">
            Show frozen prompt
          </Button>
        )}
      </p>
    </section>
  );
}

function Items({ items }: { items: ChangedItem[] }) {
  const rows = items.map(({ name, uri, change }) => (
    <div class="item">
      <FileLink name={name} uri={change === "removed" ? undefined : uri} />
      <span class="muted">{plain(change)}</span>
    </div>
  ));
  if (rows.length <= ITEMS_SHOWN) return <>{rows}</>;
  return (
    <details>
      <summary>{rows.length} items</summary>
      {rows}
    </details>
  );
}
