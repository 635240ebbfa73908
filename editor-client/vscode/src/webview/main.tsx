import "@vscode/codicons/dist/codicon.css";
import "./style.css";
import "./page.css";
import { type ComponentChild, render } from "preact";
import type { FromWebview, ToWebview } from "../state";
import { Send } from "./controls";
import { Page } from "./Page";
import { Panel } from "./Panel";

declare function acquireVsCodeApi(): { postMessage(message: FromWebview): void };

const host = acquireVsCodeApi();
const send = (message: FromWebview) => host.postMessage(message);
let ticker: number | undefined;

function draw(content: ComponentChild): void {
  render(<Send.Provider value={send}>{content}</Send.Provider>, document.body);
}

window.addEventListener("message", ({ data }: MessageEvent<ToWebview>) => {
  if ("pageState" in data) return draw(<Page {...data.pageState} />);
  const { state, now } = data;
  const skew = now - Date.now() / 1000;
  const drawPanel = () => draw(<Panel state={state} now={Date.now() / 1000 + skew} />);
  drawPanel();
  window.clearInterval(ticker);
  if (state.task?.view.rows.some(({ until }) => until)) ticker = window.setInterval(drawPanel, 1000);
});
send({ type: "ready" });
