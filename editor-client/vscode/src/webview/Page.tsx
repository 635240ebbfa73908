/** One of the daemon's pages: a task's timeline, or the report. */

import type { Chart, PageEntry, PageSection, Table } from "promptfreeze-client/protocol";
import { iconOf } from "../present";
import type { PageState } from "../state";
import { plain } from "../text";
import { Button, FileLink, Icon, Paragraph, Trouble } from "./controls";
import { ImportOffer, Tune } from "./Report";

export function Page({ page, problem, report }: PageState) {
  const sections = (page?.sections ?? []).map((section) => <Section key={section.title} {...section} />);
  return (
    <main class="page">
      {page && (
        <header>
          <h1>{plain(page.title)}</h1>
          <Paragraph text={page.headline} />
        </header>
      )}
      {problem ? <Trouble title={problem} /> : !page && <p role="status">Loading…</p>}
      {report && !report.followsHistory && <ImportOffer />}
      {sections.slice(0, 1)}
      {report?.plan && <Tune plan={report.plan} />}
      {sections.slice(1)}
      <footer class="muted">
        {page?.notes.map((note) => (
          <Paragraph text={note} />
        ))}
        {report && (
          <p class="links">
            <Button action="report" look="link">
              Update
            </Button>
            {report.followsHistory && (
              <Button action="stopImport" look="link">
                Stop reading new sessions
              </Button>
            )}
          </p>
        )}
      </footer>
    </main>
  );
}

function Section({ title, chart, entries, table, folded }: PageSection) {
  const content = (
    <>
      {chart && <Columns {...chart} />}
      {entries.length > 0 && (
        <ol>
          {entries.map((entry) => (
            <Entry key={entry.id} {...entry} />
          ))}
        </ol>
      )}
      {table && <Figures title={title} {...table} />}
    </>
  );
  return folded ? (
    <details>
      <summary>{plain(title)}</summary>
      {content}
    </details>
  ) : (
    <section aria-label={plain(title)}>
      <h2>{plain(title)}</h2>
      {content}
    </section>
  );
}

function Columns({ bars, legend, start, end, top }: Chart) {
  return (
    <figure class="chart">
      <figcaption class="muted">
        <span>{plain(top)}</span>
        {legend.map(({ shade, label }) => (
          <span>
            <i data-shade={shade} />
            {plain(label)}
          </span>
        ))}
      </figcaption>
      <div class="plot" style={{ "--bars": bars.length }}>
        <div class="columns" role="img" aria-label="A chart. Its figures follow, as text.">
          {bars.map(({ label, parts, entry }) => (
            <div title={plain(label)} onClick={() => entry && document.getElementById(entry)?.focus()}>
              {parts.map(({ shade, share }) => (
                <i data-shade={shade} style={{ height: `${100 * share}%` }} />
              ))}
            </div>
          ))}
        </div>
        <p class="axis muted">
          <span>{plain(start)}</span>
          {bars.length > 1 && <span>{plain(end)}</span>}
        </p>
      </div>
    </figure>
  );
}

function Entry({ id, label, figure, text, severity, remedy, links, taskId }: PageEntry) {
  return (
    <li id={id} tabIndex={-1} class="note">
      <Icon name={iconOf(severity)} />
      <div>
        <p class="heading">
          <span class="muted">{plain(label)}</span>
          {figure && (severity === "warning" ? <strong>{plain(figure)}</strong> : plain(figure))}
        </p>
        <Paragraph text={text} />
        {remedy && (
          <div class="remedy">
            <Icon name="lightbulb" />
            <Paragraph text={remedy} />
          </div>
        )}
        <p class="links">
          {links.map((link) => (
            <FileLink {...link} />
          ))}
          {taskId && (
            <Button action="timeline" target={taskId} look="link">
              Show the costliest
            </Button>
          )}
        </p>
      </div>
    </li>
  );
}

function Figures({ title, headings, rows }: Table & { title: string }) {
  return (
    <div class="scroll" tabIndex={0}>
      <table aria-label={plain(title)}>
        <tr>
          {headings.map((heading) => (
            <th scope="col">{plain(heading)}</th>
          ))}
        </tr>
        {rows.map(({ cells: [name = "", ...cells], taskId }) => (
          <tr>
            <th scope="row">
              {taskId ? (
                <Button action="timeline" target={taskId} look="link">
                  {plain(name)}
                </Button>
              ) : (
                plain(name)
              )}
            </th>
            {cells.map((cell) => (
              <td>{plain(cell)}</td>
            ))}
          </tr>
        ))}
      </table>
    </div>
  );
}
