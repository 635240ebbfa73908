/** What the panel shows while it has no task: the next step towards one. */

import { LINK_TITLES } from "../present";
import type { State } from "../state";
import { plain } from "../text";
import { Button, Icon } from "./controls";

export function Welcome({ link, hasFolder }: State) {
  const title = LINK_TITLES[link.status];
  if (link.status === "missing") {
    return (
      <section>
        <Trouble title={title} cause={`The extension needs the program “${link.executable}”.`} />
        <p>In a clone of the promptfreeze repository, with Python 3.11 or later, run:</p>
        <pre>pipx install .</pre>
        <Button action="reconnect" look="primary">
          Try Again
        </Button>
        <p>If it is installed, but not on your PATH:</p>
        <Button action="setPath" look="secondary">
          Set Path to Executable
        </Button>
      </section>
    );
  }
  if (link.status === "failed") {
    return (
      <section>
        <Trouble title={title} cause={link.cause} />
        <Button action="reconnect" look="primary">
          Try Again
        </Button>
        <Button action="showOutput" look="secondary">
          Show Output
        </Button>
        <Button action="setPath" look="secondary">
          Set Path to Executable
        </Button>
      </section>
    );
  }
  if (link.status === "connecting") return <p role="status">{title}</p>;
  if (!hasFolder) return <p>Open a folder to see its agents’ tasks.</p>;
  return (
    <section>
      <h1>{title}</h1>
      <p>Run your agent through promptfreeze to see its cache hits, stale rules and the cost of each miss.</p>
      <Button action="runAgent" look="primary">
        Run an Agent…
      </Button>
      <p>For an agent inside the editor, such as Cline, start a gateway and use it as the base URL.</p>
      <Button action="startGateway" look="secondary">
        Start a Gateway…
      </Button>
      <p>Or freeze this folder’s rules now, then edit one. Nothing is sent.</p>
      <Button action="openTask" look="secondary">
        Open a Task
      </Button>
    </section>
  );
}

function Trouble({ title, cause }: { title: string; cause: string }) {
  return (
    <div class="note warning" role="alert">
      <Icon name="warning" />
      <div>
        <strong>{title}</strong>
        <p>{plain(cause)}</p>
      </div>
    </div>
  );
}
