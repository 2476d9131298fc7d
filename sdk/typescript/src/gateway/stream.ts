// Numbered server-sent events, with no gap or repeat however often the connection drops.

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { checkOptions, GatewayError, isProblem } from "./error.js";
import { badAnswer, type Call, interrupted, type Transport } from "./transport.js";
import type { StreamOptions } from "./types.js";
import { fromJson } from "./values.js";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
/** The gateway sends a comment every 15 s. */
const LONGEST_SILENCE_MS = 45_000;
/** The largest block is written as words and as hexadecimal. */
const MAX_EVENT_CHARACTERS = 256 * 1024 * 1024;

export async function* follow<T>(transport: Transport, path: string, options: StreamOptions): AsyncGenerator<T, void> {
  checkOptions(options, ["from", "signal", "onRetry"]);
  const { from, signal, onRetry } = options;
  const call: Call = { method: "GET", path, query: { from }, signal, writes: false };
  let last: number | undefined;
  let [hasOpened, pause] = [false, FIRST_PAUSE_MS];
  for (;;) {
    try {
      const response = await transport.open({ ...call, headers: last ? { "Last-Event-ID": String(last) } : {} });
      hasOpened = true;
      for await (const message of messages(call, response)) {
        signal?.throwIfAborted();
        const [number, next] = [Number(message.id), last === undefined ? Math.max(from ?? 1, 1) : last + 1];
        const value = decode(call, message);
        if (number < next) continue;
        if (number !== next) {
          const error = `event ${message.id} came in place of ${next}`;
          throw new GatewayError({ code: "bad_answer", error, ran: false }, response.status);
        }
        [last, pause] = [number, FIRST_PAUSE_MS];
        yield value as T;
      }
    } catch (cause) {
      const error = cause instanceof GatewayError ? cause : interrupted(call, cause);
      // A first attempt that fails is more likely a wrong address than an outage.
      if (!hasOpened || !mayPass(error)) throw error;
      onRetry?.(error);
    }
    await sleep(pause, signal);
    pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
  }
}

function mayPass({ code, status }: GatewayError): boolean {
  // A proxy answers in its own form while the gateway is down.
  if (code === "bad_answer") return status !== undefined && status >= 500;
  return ["network", "busy", "not_run", "no_quorum", "migrating"].includes(code);
}

function decode(call: Call, { event, data }: EventSourceMessage): unknown {
  let value: unknown;
  try {
    value = fromJson(JSON.parse(data));
  } catch (cause) {
    throw badAnswer(call, 200, cause);
  }
  if (event !== "error") return value;
  throw isProblem(value) ? new GatewayError(value) : badAnswer(call, 200);
}

/** It only ends by throwing, since the gateway's streams have no end. */
async function* messages(call: Call, response: Response): AsyncGenerator<EventSourceMessage> {
  const reader = response.body?.getReader();
  const close = () => reader?.cancel().catch(() => {});
  const [ready, decoder] = [[] as EventSourceMessage[], new TextDecoder()];
  const parser = createParser({
    maxBufferSize: MAX_EVENT_CHARACTERS,
    onEvent: (message) => ready.push(message),
    onError: (error) => {
      if (error.type === "max-buffer-size-exceeded") throw badAnswer(call, response.status, error);
    },
  });
  try {
    if (!reader || !response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      throw badAnswer(call, response.status);
    }
    for (;;) {
      const silence = setTimeout(close, LONGEST_SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(silence));
      if (done) throw new Error("the stream ended, or fell silent");
      parser.feed(decoder.decode(value, { stream: true }));
      yield* ready.splice(0);
    }
  } finally {
    await close();
  }
}

/** It ends early on an abort, which the next attempt reports. */
function sleep(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}
