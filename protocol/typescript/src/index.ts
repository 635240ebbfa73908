export { Client, type ClientOptions } from "./client";
export type { Events, Link, Subscription } from "./connection";
export type { ProgramOptions } from "./program";
export type * from "./protocol.generated";
export { Refusal } from "./refusal";
export type { Stream } from "./stream";
