/** What the report can do: import sessions, and apply or undo `tune`'s actions. */

import { withPrerequisites } from "../present";
import type { TuneAction, TunePlan } from "../state";
import { plain } from "../text";
import { Button, Paragraph } from "./controls";

export function ImportOffer() {
  return (
    <section aria-label="Import">
      <p>See what your sessions of Claude Code, Codex, OpenCode and Cline lost to cache misses.</p>
      <Button action="import" look="primary" describedBy="import-terms">
        Import My Sessions
      </Button>
      <p id="import-terms" class="muted">
        This reads their transcripts on this machine, now and as they grow. No prompt text is stored or sent.
      </p>
    </section>
  );
}

export function Tune({ plan }: { plan: TunePlan }) {
  // The page itself has the remedies of misses, each with a link to its timeline.
  const actions = plan.actions.filter(({ id }) => !id.startsWith("fix:"));
  if (!actions.length && !plan.canUndo) return null;
  return (
    <section aria-label="What you can do">
      <h2>What you can do</h2>
      {actions.map((action) => (
        <Offer key={action.id} action={action} plan={plan} />
      ))}
      {plan.canUndo && (
        <Button action="undoTune" look="secondary">
          Undo Applied Changes…
        </Button>
      )}
    </section>
  );
}

function Offer({ action, plan }: { action: TuneAction; plan: TunePlan }) {
  const { id, title, summary, command, blocked } = action;
  const changes = withPrerequisites(id, plan).flatMap((each) => each.changes);
  const canApply = action.changes.length > 0 && !blocked;
  return (
    <article aria-label={plain(title)}>
      <div id={`tune-${id}`}>
        <Paragraph text={summary} />
      </div>
      <Paragraph text={blocked} />
      {canApply && changes.map(({ path, diff }) => <Diff path={path} diff={diff} />)}
      {canApply ? (
        <Button action="applyTune" target={id} look="secondary" describedBy={`tune-${id}`}>
          Apply…
        </Button>
      ) : (
        !blocked && <pre class="command">{plain(command)}</pre>
      )}
    </article>
  );
}

function Diff({ path, diff }: { path: string; diff: string }) {
  // The lines before the first hunk only name the file again.
  const lines = diff
    .slice(Math.max(0, diff.search(/^@@/m)))
    .trimEnd()
    .split("\n");
  return (
    <figure>
      <figcaption class="muted">{plain(path)}</figcaption>
      <pre>
        {lines.slice(lines[0]?.startsWith("@@") ? 1 : 0).map((line) => {
          const Line = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span";
          return <Line>{line.split(" ").map(plain).join(" ")}</Line>;
        })}
      </pre>
    </figure>
  );
}
