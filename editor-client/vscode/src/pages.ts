/** The tabs with a task's timeline and with the report, and what their buttons do. */

import type { History, TaskUpdated } from "promptfreeze-client/protocol";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { runCommand } from "./executable";
import { type Loader, PageTab } from "./pageTab";
import type { PageAction, TunePlan } from "./state";
import type { Tasks } from "./tasks";
import { inert, messageOf } from "./text";
import { applyAction, readPlan, undoActions } from "./tune";

export class Pages {
  private readonly timelines = new Map<string, PageTab>();
  private readonly report: PageTab;
  /** As the report last showed it. */
  private plan?: TunePlan;

  constructor(
    private readonly daemon: Daemon,
    private readonly tasks: Tasks,
    private readonly extensionUri: vscode.Uri,
  ) {
    this.report = new PageTab(extensionUri, "Cost report", this.loadReport);
  }

  readonly actions: Record<PageAction, (target?: string) => Promise<unknown>> = {
    timeline: (taskId) => this.showTimeline(taskId ?? this.tasks.state.task?.taskId),
    report: () => this.report.show(),
    import: () => this.importHistory(),
    stopImport: () => this.thenUpdate(this.daemon.stopImport()),
    applyTune: (id) => this.thenUpdate(applyAction(this.plan, id)),
    undoTune: () => this.thenUpdate(undoActions()),
  };

  register(): vscode.Disposable {
    const all = () => [this.report, ...this.timelines.values()];
    return vscode.Disposable.from(
      this.daemon.onDidUpdateTask(this.follow),
      this.daemon.onDidChange(() => this.daemon.link.status === "ready" && all().map((tab) => tab.update())),
      { dispose: () => all().forEach((tab) => tab.dispose()) },
    );
  }

  private readonly follow = ({ taskId, task }: TaskUpdated): void => {
    const tab = this.timelines.get(taskId);
    if (task) void tab?.update();
    else tab?.dispose();
  };

  private async showTimeline(taskId?: string): Promise<void> {
    if (!taskId) throw new Error("There is no open task here. The cost report lists earlier ones.");
    const load: Loader = async (draw) => draw({ page: await this.daemon.getTimeline({ taskId }) });
    const tab = this.timelines.get(taskId) ?? new PageTab(this.extensionUri, "Requests", load);
    this.timelines.set(taskId, tab);
    await tab.show();
  }

  private readonly loadReport: Loader = async (draw) => {
    const page = await this.daemon.getReportPage({});
    const followsHistory = (await this.daemon.getHistory()).following;
    draw({ page, report: { followsHistory, plan: this.plan } });
    try {
      this.plan = await readPlan();
      draw({ page, report: { followsHistory, plan: this.plan } });
    } catch (error) {
      this.plan = undefined;
      draw({ page, report: { followsHistory }, problem: messageOf(error) });
    }
  };

  private async importHistory(): Promise<void> {
    const { agents, problems } = await vscode.window.withProgress(
      { location: vscode.ProgressLocation.Notification, title: "Reading your agents’ sessions…" },
      () => runCommand<History>("import"),
    );
    void this.tasks.reload();
    for (const problem of problems.slice(0, 3)) void vscode.window.showWarningMessage(inert(problem));
    if (agents.some(({ files }) => files)) return this.report.show();
    const folders = agents.flatMap((agent) => agent.folders).join(", ");
    void vscode.window.showInformationMessage(
      inert(`No sessions were found in ${folders}. New ones will be read as they are written.`),
    );
  }

  private async thenUpdate(change: Promise<unknown>): Promise<void> {
    await change.finally(() => Promise.all([this.report.update(), this.tasks.reload()]));
  }
}
