import "@vscode/codicons/dist/codicon.css";
import "./style.css";
import { render } from "preact";
import type { FromPanel, ToPanel } from "../state";
import { Send } from "./controls";
import { Panel } from "./Panel";

declare function acquireVsCodeApi(): { postMessage(message: FromPanel): void };

const host = acquireVsCodeApi();
const send = (message: FromPanel) => host.postMessage(message);
let ticker: number | undefined;

window.addEventListener("message", ({ data: { state, now } }: MessageEvent<ToPanel>) => {
  const skew = now - Date.now() / 1000;
  const draw = () =>
    render(
      <Send.Provider value={send}>
        <Panel state={state} now={Date.now() / 1000 + skew} />
      </Send.Provider>,
      document.body,
    );
  draw();
  window.clearInterval(ticker);
  if (state.task?.health.warmUntil) ticker = window.setInterval(draw, 1000);
});
send({ type: "ready" });
