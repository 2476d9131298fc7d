import type { Receipt } from "./types.js";

/** An error as the gateway writes it. */
export interface Problem {
  code: string;
  error: string;
  ran?: boolean | null | undefined;
  request?: string;
  receipt?: Receipt;
}

/** Every failure of a call to the gateway. */
export class GatewayError extends Error {
  override readonly name = "GatewayError";
  /** The HTTP status, if there was an answer. */
  readonly status: number | undefined;
  /** The gateway's, such as `overdraft`, or else `network`, `aborted`, `bad_answer` or `bad_request`. */
  readonly code: string;
  /** Whether it took effect. If this is undefined, a write may have: repeat it with its id or idempotency key. */
  readonly ran: boolean | undefined;
  /** The id to look up. */
  readonly request: string | undefined;
  /** The proof of a refusal, if a receipt was asked for. */
  readonly receipt: Receipt | undefined;

  constructor(problem: Problem, status?: number, options?: { cause?: unknown }) {
    super(problem.error, options);
    this.status = status;
    this.code = problem.code;
    this.ran = problem.ran ?? undefined;
    this.request = problem.request;
    this.receipt = problem.receipt;
  }
}

export function isProblem(value: unknown): value is Problem {
  const { code, error } = (value ?? {}) as Partial<Problem>;
  return typeof code === "string" && typeof error === "string";
}

/** For a call that was never sent. */
export function badRequest(error: string): GatewayError {
  return new GatewayError({ code: "bad_request", error, ran: false });
}

/** A misspelt idempotency key would otherwise let a retry run twice, and a misspelt `from` replay a stream. */
export function checkOptions(options: object, known: readonly string[]): void {
  if (typeof options !== "object" || options === null) throw badRequest("the options must be an object");
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw badRequest(`this call takes no option ${unknown}`);
}
