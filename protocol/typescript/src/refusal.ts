import type { Reason } from "./protocol.generated";

const REQUEST_FAILED = -32803;

/** Why a call failed. Switch on `reason`, and show `message`, which names the cause and the remedy. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  /** The JSON-RPC error's data: the reason, and details such as `field`. */
  readonly data: { reason: Reason } & Record<string, unknown>;

  constructor(
    readonly reason: Reason,
    message: string,
    details: object = {},
    readonly code = REQUEST_FAILED,
  ) {
    super(message);
    this.data = { ...details, reason };
  }
}

/** The daemon's refusal, if `error` is one. A JSON-RPC library's own errors have no reason. */
export function refusalIn(error: unknown): Refusal | undefined {
  const { message, code, data } = Object(error) as Partial<Refusal>;
  return data?.reason ? new Refusal(data.reason, message ?? "", data, code) : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
