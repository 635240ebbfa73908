import type { Task } from "promptfreeze-client/protocol";
import type { State } from "../state";
import { plain } from "../text";
import { Cache } from "./Cache";
import { Prompt } from "./Prompt";
import { Welcome } from "./Welcome";

export function Panel({ state, now }: { state: State; now: number }) {
  const { task, folder } = state;
  return <main>{task ? <TaskPanel task={task} folder={folder} now={now} /> : <Welcome {...state} />}</main>;
}

function TaskPanel({ task, folder, now }: { task: Task; folder?: string; now: number }) {
  const { title, subtitle } = task.view;
  return (
    <>
      <header>
        <h1 title={plain(title)}>{plain(title)}</h1>
        <p class="muted">{plain(folder ? `${folder} · ${subtitle}` : subtitle)}</p>
      </header>
      <Prompt task={task} />
      <Cache task={task} now={now} />
    </>
  );
}
