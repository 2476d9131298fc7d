// One HTTP exchange with the gateway, and what each failure says about whether it ran.

import { badRequest, GatewayError, isProblem } from "./error.js";
import { fromJson, queryString } from "./values.js";

export interface ClientOptions {
  /** Such as `http://127.0.0.1:7000`. */
  url: string | URL;
  /** The contents of the gateway's token file. */
  token: string;
  /** In place of the global one. */
  fetch?: typeof fetch;
}

export interface Call {
  method: "GET" | "PUT" | "POST" | "DELETE";
  path: string;
  query?: object;
  headers?: Record<string, string>;
  body?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Whether it can change anything. */
  writes: boolean;
}

export class Transport {
  readonly #url: string;
  readonly #token: string;
  readonly #fetch: typeof fetch | undefined;

  constructor({ url, token, fetch }: ClientOptions) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.href !== parsed.origin + parsed.pathname) {
      throw badRequest("the gateway's url must be like http://127.0.0.1:7000, with no user, query or fragment");
    }
    this.#url = parsed.href.replace(/\/$/, "");
    this.#token = typeof token === "string" ? token.trim() : "";
    if (!/^[ -~]+$/.test(this.#token)) throw badRequest("the token must be the contents of the gateway's token file");
    this.#fetch = fetch;
  }

  /** Returns a successful response, whose body is still to be read. */
  async open(call: Call): Promise<Response> {
    const { method, body = null, signal = null } = call;
    const url = this.#url + call.path + queryString(call.query ?? {});
    const headers: Record<string, string> = { ...call.headers, Authorization: `Bearer ${this.#token}` };
    if (body !== null) headers["Content-Type"] = "application/json";
    if (signal?.aborted) throw interrupted({ ...call, writes: false }, signal.reason);
    const send = this.#fetch ?? fetch;
    // The gateway never redirects, and following one would send a write somewhere else.
    const response = await send(url, { method, headers, body, signal, redirect: "error" }).catch((cause) => {
      throw interrupted(call, cause);
    });
    if (response.ok) return response;
    const problem = await read(call, response, JSON.parse);
    throw isProblem(problem) ? new GatewayError(problem, response.status) : badAnswer(call, response.status);
  }

  async json<T>(call: Call, convert: (json: unknown) => unknown = fromJson): Promise<T> {
    return (await read(call, await this.open(call), (text) => convert(JSON.parse(text)))) as T;
  }
}

async function read(call: Call, response: Response, parse: (text: string) => unknown): Promise<unknown> {
  const text = await response.text().catch((cause) => {
    throw interrupted(call, cause);
  });
  try {
    return parse(text);
  } catch (cause) {
    throw badAnswer(call, response.status, cause);
  }
}

function failure(call: Call, code: string, what: string) {
  return call.writes ? { code, error: `${what}, and the write may have run` } : { code, error: what, ran: false };
}

export function interrupted(call: Call, cause: unknown): GatewayError {
  const problem = call.signal?.aborted
    ? failure(call, "aborted", "the call was aborted")
    : failure(call, "network", "the connection to the gateway failed");
  return new GatewayError(problem, undefined, { cause });
}

export function badAnswer(call: Call, status: number, cause?: unknown): GatewayError {
  const problem = failure(call, "bad_answer", `an answer with the status ${status} is not in the gateway's form`);
  return new GatewayError(problem, status, { cause });
}
