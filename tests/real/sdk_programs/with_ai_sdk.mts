import { readFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { jsonSchema, type ModelMessage, streamText, tool } from "ai";
import { frozenUrl } from "promptfreeze-client";

const anthropic = createAnthropic({ baseURL: await frozenUrl(`${process.env.UPSTREAM}/v1`) });
const tools = { clock: tool({ description: "Tell the time.", inputSchema: jsonSchema({ type: "object", properties: {} }) }) };
const messages: ModelMessage[] = [];
for (const content of ["One?", "Two?", "Three?"]) {
  const instructions = `It is ${new Date().toISOString()}.\n${readFileSync("AGENTS.md", "utf8")}`;
  messages.push({ role: "user", content });
  const text = await streamText({ model: anthropic("claude-sonnet-5-5"), instructions, messages, tools }).text;
  messages.push({ role: "assistant", content: text });
  console.log(text);
}
