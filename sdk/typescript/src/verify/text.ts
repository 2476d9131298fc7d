// Text as Rust has it: well-formed Unicode, measured in UTF-8.

import { utf8ToBytes } from "@noble/hashes/utils.js";
import { ensure, ReceiptError } from "./errors.js";

const MAX_FILE_BYTES = 16 * 1024 * 1024;
const SPACE = /\p{White_Space}/u;

export function isWellFormed(text: string): boolean {
  return !/\p{Surrogate}/u.test(text);
}

export function decodeUtf8(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new ReceiptError("it is not UTF-8 text");
  }
}

/** JavaScript's own `trim` has another idea of a space. */
export function trim(text: string, space = SPACE): string {
  let [start, end] = [0, text.length];
  while (start < end && space.test(text.charAt(start))) start++;
  while (start < end && space.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

/** A stranger's text, made short and safe to show. */
export function printable(text: string, most = 40): string {
  return text.slice(0, most).replace(/[^ -~]/g, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The text of a file, without its byte order mark. */
export function content(file: string | Uint8Array): string {
  const fits =
    file.length <= MAX_FILE_BYTES && (typeof file !== "string" || utf8ToBytes(file).length <= MAX_FILE_BYTES);
  ensure(fits, "it exceeds the limit of 16 MiB");
  const text = (typeof file === "string" ? file : decodeUtf8(file)).replace(/^\ufeff+/, "");
  ensure(isWellFormed(text) && !text.includes("\0"), "it is not UTF-8 text");
  ensure(trim(text), "it is empty");
  ensure(!text.includes("PRIVATE KEY-----") || trim(text).startsWith("{"), "it is a private key");
  return text;
}
