import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { frozenUrl } from "promptfreeze-client";

const client = new OpenAI({ baseURL: await frozenUrl(`${process.env.UPSTREAM}/v1`) });
const model = "gpt-5.5";
const clock = { name: "clock", parameters: { type: "object", properties: {} }, strict: false };
const history: { role: "user" | "assistant"; content: string }[] = [];
for (const content of ["One?", "Two?", "Three?"]) {
  const system = `It is ${new Date().toISOString()}.\n${readFileSync("AGENTS.md", "utf8")}`;
  history.push({ role: "user", content });
  const messages = [{ role: "system" as const, content: system }, ...history];
  let text: string | null;
  if (process.argv[2] === "chat") {
    const tools = [{ type: "function" as const, function: clock }];
    const stream_options = { include_usage: true };
    text = await client.chat.completions.stream({ model, messages, tools, stream_options }).finalContent();
  } else {
    const tools = [{ type: "function" as const, ...clock }];
    text = (await client.responses.create({ model, instructions: system, input: history, tools })).output_text;
  }
  history.push({ role: "assistant", content: text ?? "" });
  console.log(text);
}
