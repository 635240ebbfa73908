/** The health banner, and the figures behind it. */

import type { ComponentChildren } from "preact";
import { iconOf } from "../present";
import type { Banner, Row, Task } from "promptfreeze-client/protocol";
import { plain } from "../text";
import { Button, FileLink, Icon, Paragraph, Sentence } from "./controls";

const CHART = { slots: 20, slot: 10, bar: 8, height: 32, stub: 2 };
/** The panel has a button or a banner for each of these. */
const DRAWN_APART = ["prompt", "change", "cache"];

export function Cache({ task, now }: { task: Task; now: number }) {
  const { taskId, actions, view } = task;
  const { recentHitRates } = task.health;
  const rows = view.rows.filter(({ key }) => !DRAWN_APART.includes(key));
  const toggle = (["pauseKeepWarm", "resumeKeepWarm"] as const).find((action) => actions.includes(action));
  const [hasRequests, isMissing] = [task.cost.attempts > 0, view.banner.severity === "warning"];
  return (
    <section aria-label="Cache">
      <HealthBanner {...view.banner}>
        {isMissing && (
          <Button action="timeline" target={taskId} look="secondary">
            Show Each Miss
          </Button>
        )}
      </HealthBanner>
      {recentHitRates.length > 0 && <Chart rates={recentHitRates} />}
      <dl>
        {rows.map((row) => (
          <Fact row={row} now={now}>
            {row.key === "keepWarm" && toggle && (
              <Button action={toggle} target={taskId} look="link">
                {toggle === "pauseKeepWarm" ? "Pause pings" : "Resume pings"}
              </Button>
            )}
          </Fact>
        ))}
      </dl>
      <p class="links">
        {hasRequests && !isMissing && (
          <Button action="timeline" target={taskId} look="link">
            Show requests
          </Button>
        )}
        <Button action="report" look="link">
          Show cost report
        </Button>
      </p>
    </section>
  );
}

function HealthBanner({
  severity,
  title,
  detail,
  remedy,
  children,
}: Banner & { children: ComponentChildren }) {
  return (
    <div class={severity === "warning" ? "note warning" : "note"} role="status">
      <Icon name={iconOf(severity)} />
      <div>
        <strong>
          <Sentence text={title} />
        </strong>
        <Paragraph text={detail} />
        <Paragraph text={remedy} />
        {children}
      </div>
    </div>
  );
}

function Chart({ rates }: { rates: number[] }) {
  const { slot, bar, height, stub } = CHART;
  const width = Math.max(CHART.slots, rates.length) * slot;
  const percents = rates.map((rate) => `${Math.round(100 * rate)}%`);
  return (
    <figure>
      <svg
        viewBox={`0 0 ${width} ${height}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Hit rates, oldest first: ${percents.join(", ")}`}
      >
        {rates.map((rate, index) => {
          const filled = Math.max(stub, rate * height);
          return (
            <g>
              <title>{percents[index]}</title>
              <rect class="track" x={index * slot} width={bar} height={height} />
              <rect class="hit" x={index * slot} y={height - filled} width={bar} height={filled} />
            </g>
          );
        })}
      </svg>
      <figcaption class="muted">Hit rate by request</figcaption>
    </figure>
  );
}

function Fact({ row, now, children }: { row: Row; now: number; children?: ComponentChildren }) {
  const { label, text, until, severity, links, uri } = row;
  return (
    <div>
      <dt class={severity === "warning" ? "attention" : "muted"}>{plain(label)}</dt>
      <dd>
        {until === undefined ? (
          <Paragraph text={text} />
        ) : (
          <span role="timer">{`${plain(text)} ${timeLeft(until - now)}`}</span>
        )}
        <p class="links">
          {links.map((link) => (
            <FileLink {...link} />
          ))}
          {uri?.startsWith("file:") && <FileLink name="Open" uri={uri} />}
        </p>
        {children}
      </dd>
    </div>
  );
}

function timeLeft(secondsLeft: number): string {
  const seconds = Math.max(0, Math.ceil(secondsLeft));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (count: number) => String(count).padStart(2, "0");
  return hours ? `${hours} h ${minutes} min` : `${minutes}:${pad(seconds % 60)}`;
}
