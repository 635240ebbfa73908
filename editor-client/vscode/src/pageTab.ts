/** An editor tab that draws one of the daemon's pages. */

import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import type { PageState, ToWebview } from "./state";
import { inert, messageOf } from "./text";
import { host } from "./webviewHost";

/** `draw` may be called more than once, as parts arrive. */
export type Loader = (draw: (state: PageState) => void) => Promise<void>;

export class PageTab {
  private state: PageState = {};
  private panel?: vscode.WebviewPanel;

  constructor(
    private readonly extensionUri: vscode.Uri,
    private readonly kind: string,
    private readonly load: Loader,
  ) {}

  show(): Promise<void> {
    if (this.panel) this.panel.reveal();
    else this.panel = this.open();
    return this.update();
  }

  /** A hidden tab waits until it is shown. */
  readonly update = coalesce(async () => {
    if (!this.panel?.visible) return;
    await this.load((state) => this.draw(state)).catch((error) => this.draw({ problem: messageOf(error) }));
  });

  dispose(): void {
    this.panel?.dispose();
  }

  private open(): vscode.WebviewPanel {
    const panel = vscode.window.createWebviewPanel("promptfreeze.page", this.kind, vscode.ViewColumn.Active, {
      enableFindWidget: true,
      // So that the place and the open folds survive a visit to a linked file.
      retainContextWhenHidden: true,
    });
    const files = () =>
      (this.state.page?.sections ?? []).flatMap(({ entries }) => entries).flatMap(({ links }) => links);
    let wasVisible = true;
    const listeners = vscode.Disposable.from(
      host(panel.webview, this.extensionUri, { onReady: () => this.draw(this.state), files }),
      panel.onDidChangeViewState(() => {
        if (panel.visible && !wasVisible) void this.update();
        wasVisible = panel.visible;
      }),
    );
    panel.onDidDispose(() => {
      listeners.dispose();
      [this.panel, this.state] = [undefined, {}];
    });
    return panel;
  }

  private draw(state: PageState): void {
    if (!this.panel) return;
    this.state = state;
    if (state.page)
      this.panel.title = inert(state.report ? state.page.title : `${this.kind}: ${state.page.title}`);
    void this.panel.webview.postMessage({ pageState: state } satisfies ToWebview);
  }
}
