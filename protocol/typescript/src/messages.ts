import type { Message, ToolCallPart } from "./protocol.generated";

export function textOf(message: Message): string {
  return message.parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export function toolCallsOf(message: Message): ToolCallPart[] {
  return message.parts.filter((part) => part.type === "toolCall");
}
