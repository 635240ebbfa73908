import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { FromPanel, SetupAction, TaskAction } from "../state";
import { plain } from "../text";

export const Send = createContext<(message: FromPanel) => void>(() => undefined);

export function Icon({ name }: { name: string }) {
  return <span class={`codicon codicon-${name}`} aria-hidden="true" />;
}

/** A sentence of the daemon's. Commands in it stand between backticks. */
export function Sentence({ text }: { text: string }) {
  const parts = plain(text).split(/`([^`]+)`/);
  return <>{parts.map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Button(props: {
  action: TaskAction | SetupAction;
  taskId?: string;
  look: "primary" | "secondary" | "link";
  describedBy?: string;
  children: ComponentChildren;
}) {
  const send = useContext(Send);
  const { action, taskId } = props;
  return (
    <button
      class={props.look}
      aria-describedby={props.describedBy}
      onClick={() => send({ type: "action", action, taskId })}
    >
      {props.children}
    </button>
  );
}

/** Not an anchor, because VS Code would follow its address itself. */
export function FileLink({ name, uri }: { name: string; uri?: string }) {
  const send = useContext(Send);
  if (!uri?.startsWith("file:")) return <span>{plain(name)}</span>;
  return (
    <button class="link" role="link" onClick={() => send({ type: "open", uri })}>
      {plain(name)}
    </button>
  );
}
