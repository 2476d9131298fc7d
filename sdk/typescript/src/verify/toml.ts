// A cluster file's TOML. As in Rust, each change is parsed by itself, so that the limits on parts apply to each.

import { utf8ToBytes } from "@noble/hashes/utils.js";
import { parse, TomlError } from "smol-toml";
import { ensure, ReceiptError } from "./errors.js";
import { Field } from "./field.js";
import { printable, trim } from "./text.js";

const MAX_STRUCTURES = 100_000;
const MAX_MARKS = 1_000_000;

export function parseClusterToml(text: string): { rest: Field; changes: Field[] } {
  const tables: { above: number; text: string }[] = [];
  let [rest, isWithin] = ["", false];
  for (const [above, line] of text.split(/(?<=\n)/).entries()) {
    const bare = trim(line);
    if (bare === "[[change]]") tables.push({ above, text: "" });
    if (bare.startsWith("[")) isWithin = bare === "[[change]]" || (isWithin && /^\[+change\./.test(bare));
    const table = isWithin ? tables.at(-1) : undefined;
    if (table) table.text += line;
    rest += table ? "\n" : line;
  }
  const changesIn = (table: Field) => table.record(["change"]).change.list((change) => change);
  return { rest: parseToml(rest, 0), changes: tables.flatMap((it) => changesIn(parseToml(it.text, it.above))) };
}

function parseToml(text: string, linesAbove: number): Field {
  const marks = text.replace(/[a-zA-Z0-9]+/g, "");
  const isSmall = utf8ToBytes(marks).length <= MAX_MARKS && marks.replace(/[^[{.=]+/g, "").length <= MAX_STRUCTURES;
  const limits = `${MAX_STRUCTURES} of the characters \`[{.=\`, and ${MAX_MARKS} that are not letters or digits`;
  ensure(isSmall, `it has too many parts: the limits are ${limits}`);
  try {
    return new Field(parse(text, { integersAsBigInt: true }), "toml");
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the file, which may be a secret if it is not TOML.
    const [cause = ""] = error.message.replace("Invalid TOML document: ", "").split("\n");
    throw new ReceiptError(`it is not TOML: at line ${linesAbove + error.line}, ${printable(cause, 200)}`);
  }
}
