import type { Problem, Task } from "promptfreeze-client/protocol";
import type { State } from "../state";
import { plain } from "../text";
import { Cache } from "./Cache";
import { FileLink, Icon, Sentence } from "./controls";
import { Prompt } from "./Prompt";
import { Welcome } from "./Welcome";

export function Panel({ state, now }: { state: State; now: number }) {
  return <main>{state.task ? <TaskPanel task={state.task} now={now} /> : <Welcome {...state} />}</main>;
}

function TaskPanel({ task, now }: { task: Task; now: number }) {
  const { view, problems } = task;
  return (
    <>
      <header>
        <h1 title={plain(view.title)}>{plain(view.title)}</h1>
        <p class="muted">{plain(view.subtitle)}</p>
      </header>
      <Prompt task={task} />
      <Cache task={task} now={now} />
      {problems.length > 0 && <Problems problems={problems} />}
    </>
  );
}

function Problems({ problems }: { problems: Problem[] }) {
  return (
    <section aria-label="Problems">
      {problems.map(({ uri, message }) => (
        <div class="note">
          <Icon name="warning" />
          <div>
            <FileLink name={fileName(uri)} uri={uri} />
            <p>
              <Sentence text={message} />
            </p>
          </div>
        </div>
      ))}
    </section>
  );
}

function fileName(uri: string): string {
  // Unlike decodeURIComponent, this never throws on a name that is not UTF-8.
  const query = `name=${uri.slice(uri.lastIndexOf("/") + 1).replace(/[+&]/g, encodeURIComponent)}`;
  return new URLSearchParams(query).get("name") || uri;
}
