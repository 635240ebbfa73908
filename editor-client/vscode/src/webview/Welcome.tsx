/** What the panel shows while it has no task: the next step towards one. */

import { LINK_TITLES } from "../present";
import type { Action, Link, State } from "../state";
import { Button, Trouble } from "./controls";
import { ImportOffer } from "./Report";

const REPAIRS = {
  reconnect: "Try Again",
  restartDaemon: "Restart the Daemon",
  showLog: "Open Daemon Log",
  showOutput: "Show Output",
  setPath: "Set Path to Executable",
} satisfies Partial<Record<Action, string>>;

export function Welcome({ link, hasFolder, followsHistory }: State) {
  if (link.status === "connecting") return <p role="status">{LINK_TITLES.connecting}</p>;
  if (link.status !== "ready") return <Repair link={link} />;
  return (
    <>
      <h1>{hasFolder ? LINK_TITLES.ready : "Open a folder to see its agents’ tasks"}</h1>
      {followsHistory ? (
        <section>
          <p>Your agents’ new sessions appear here as they start.</p>
          <Button action="report" look="primary">
            Show Cost Report
          </Button>
        </section>
      ) : (
        <ImportOffer />
      )}
      {hasFolder && <Starts />}
    </>
  );
}

function Starts() {
  return (
    <section>
      <p>Run an agent through promptfreeze, to learn each miss’s exact cause or to freeze its prompt.</p>
      <Button action="runAgent" look="secondary">
        Run an Agent…
      </Button>
      <p>For an agent inside the editor, start a gateway and use it as the base URL.</p>
      <Button action="startGateway" look="secondary">
        Start a Gateway…
      </Button>
      <p>Or freeze this folder’s rules now, then edit one. Nothing is sent.</p>
      <Button action="openTask" look="secondary">
        Open a Task
      </Button>
      <Button action="reopen" look="link">
        Reopen a closed task…
      </Button>
    </section>
  );
}

function Repair({ link }: { link: Link }) {
  const [cause, ...repairs] = repairsFor(link);
  return (
    <section>
      <Trouble title={LINK_TITLES[link.status]} cause={cause} />
      {repairs.map((action, index) => (
        <Button action={action} look={index ? "secondary" : "primary"}>
          {REPAIRS[action]}
        </Button>
      ))}
    </section>
  );
}

function repairsFor(link: Link): [string, ...(keyof typeof REPAIRS)[]] {
  if (link.status === "failed") {
    return [link.cause, "reconnect", "restartDaemon", "showLog", "showOutput", "setPath"];
  }
  if (link.status !== "missing") {
    return [
      "Until it does, the state of your tasks is unknown. A restart keeps them.",
      "restartDaemon",
      "showLog",
    ];
  }
  const cause =
    `There is no program “${link.executable}”. Install this extension’s build for your platform, ` +
    "which has its own, or run `pipx install .` in a clone of promptfreeze.";
  return [cause, "reconnect", "setPath"];
}
