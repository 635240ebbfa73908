/**
 * A small agent that answers a question about the project in the current folder, by reading its files.
 *
 *     node agent.mts "How is a late fee worked out?"
 *
 * The daemon builds, caches, sends and stores every request. What is left for the agent is to run its tools.
 */

import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { isAbsolute, relative, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { Client, Refusal, textOf, toolCallsOf } from "promptfreeze-client";
import type { Message, Task, Tool, ToolCallPart, ToolResult } from "promptfreeze-client";

const KERNEL =
  "You answer questions about the user's project. Look at its files first, and cite them by path.";
const MOST_STEPS = 30;
const MOST_FILE_BYTES = 100_000;

const inputSchema = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };
const TOOLS: Tool[] = [
  { name: "list_folder", description: "List a folder of the project. Its root is `.`.", inputSchema },
  { name: "read_file", description: "Read a text file of the project.", inputSchema },
];

/** The tools reach nothing outside the project, and nothing hidden, such as .env or .git. */
async function useTool(name: string, path: string): Promise<string> {
  const target = await realpath(path);
  const inside = relative(await realpath("."), target);
  if (isAbsolute(inside) || inside.split(sep).some((part) => part.startsWith("."))) {
    throw new Error(`${path} is hidden, or outside the project.`);
  }
  if (name === "list_folder")
    return (await readdir(target)).filter((each) => !each.startsWith(".")).join("\n");
  const file = await stat(target);
  if (!file.isFile() || file.size > MOST_FILE_BYTES)
    throw new Error(`${path} is not a file of at most 100 kB.`);
  return readFile(target, "utf8");
}

/** Like `write`, but a model's text cannot steer the terminal. */
function say(text: string, to: NodeJS.WriteStream = process.stdout): void {
  to.write(text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, "\ufffd"));
}

async function runTool(client: Client, { taskId }: Task, call: ToolCallPart): Promise<ToolResult> {
  const { callId, name, input } = call;
  say(`[${name} ${JSON.stringify(input)}]\n`, process.stderr);
  // A tool that the user switches off stays in the frozen prompt, so the model may still call it.
  const { verdict } = await client.checkToolCall({ taskId, name });
  if (verdict !== "allowed") return { callId, content: `This tool is ${verdict}.`, isError: true };
  return useTool(name, String(input?.path)).then(
    (content) => ({ callId, content: content || "Nothing." }),
    (error: Error) => ({ callId, content: error.message, isError: true }),
  );
}

async function answer(client: Client, task: Task, question: string, compactAt: number): Promise<void> {
  const { threadId, route } = task;
  const apiKey = route?.apiKeyEnv && process.env[route.apiKeyEnv];

  // Asking for the summary extends the conversation, so it reads the cache too.
  async function compact(keepFrom: Message): Promise<void> {
    const reply = await client.generate({ threadId, apiKey, purpose: "compaction" });
    const summary = textOf(reply).trim();
    if (reply.status !== "completed" || !summary) return;
    await client.commitCompaction({ threadId, summary, keepFromMessageId: keepFrom.id });
  }

  // What changes from turn to turn goes here. In the system prompt it would cost the whole cache.
  const runtimeControl = `Today is ${new Date().toDateString()}.`;
  await client.addMessage({ threadId, content: question, runtimeControl });
  for (let step = 0; step < MOST_STEPS; step++) {
    const stream = client.stream({ threadId, apiKey });
    for await (const event of stream) if (event.type === "text") say(event.text ?? "");
    if (textOf(stream.message)) say("\n");
    const calls = toolCallsOf(stream.message);
    if (calls.length === 0) return;
    const results = await Promise.all(calls.map((call) => runTool(client, task, call)));
    // The paths bring in the rules that are scoped to them, such as a nested AGENTS.md.
    const touchedPaths = calls.filter((_, n) => !results[n]?.isError).map(({ input }) => String(input?.path));
    await client.addToolResults({ threadId, results, touchedPaths });
    if ((stream.message.usage?.promptTokens ?? 0) >= compactAt) await compact(stream.message);
  }
  say(`Gave up after ${MOST_STEPS} steps.\n`, process.stderr);
}

const { values, positionals } = parseArgs({
  options: { task: { type: "string" }, "compact-at": { type: "string", default: "100000" } },
  allowPositionals: true,
});
let client: Client | undefined;
try {
  const compactAtTokens = Number(values["compact-at"]);
  const inputs = { kernel: KERNEL, tools: TOOLS, compactAtTokens };
  client = await Client.connect();
  const task = await client.openTask({ workspace: pathToFileURL(".").href, taskId: values.task, inputs });
  await answer(client, task, positionals.join(" "), compactAtTokens);
  const { view } = await client.getTask({ taskId: task.taskId });
  say(`${view.status}. ${view.cost}. Continue with --task ${task.taskId}\n`, process.stderr);
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  say(`${error.message}\n`, process.stderr);
  process.exitCode = 2;
} finally {
  await client?.close();
}
