export { Client, type ClientOptions } from "./client";
export type { Subscription } from "./call";
export type { Events, Link } from "./connection";
export { frozenUrl, type FrozenOptions } from "./frozen";
export { textOf, toolCallsOf } from "./messages";
export type { ProgramOptions } from "./program";
export type * from "./protocol.generated";
export { Refusal } from "./refusal";
export type { Stream } from "./stream";
