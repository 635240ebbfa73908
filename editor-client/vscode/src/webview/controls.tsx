import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Action, FromWebview } from "../state";
import { plain } from "../text";

export const Send = createContext<(message: FromWebview) => void>(() => undefined);

export function Icon({ name }: { name: string }) {
  return <span class={`codicon codicon-${name}`} aria-hidden="true" />;
}

/** A sentence of the daemon's. Commands in it stand between backticks. */
export function Sentence({ text }: { text: string }) {
  const parts = plain(text).split(/`([^`]+)`/);
  return <>{parts.map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Paragraph({ text }: { text?: string }) {
  return text ? (
    <p>
      <Sentence text={text} />
    </p>
  ) : null;
}

export function Trouble({ title, cause }: { title: string; cause?: string }) {
  return (
    <div class="note warning" role="alert">
      <Icon name="warning" />
      <div>
        <strong>{plain(title)}</strong>
        <Paragraph text={cause} />
      </div>
    </div>
  );
}

export function Button(props: {
  action: Action;
  target?: string;
  look: "primary" | "secondary" | "link";
  describedBy?: string;
  children: ComponentChildren;
}) {
  const send = useContext(Send);
  const { action, target } = props;
  return (
    <button
      class={props.look}
      aria-describedby={props.describedBy}
      // The second click of a double click would repeat the action, or hit what has taken the button's place.
      onClick={({ detail }) => detail < 2 && send({ type: "action", action, target })}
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
