// Reads untrusted JSON and TOML values, and takes exactly what Rust's serde takes.

import { ensure, ReceiptError } from "./errors.js";
import { JsonObject } from "./json.js";
import { isWellFormed, printable, trim } from "./text.js";

/** Where a value came from. Only in the caller's own object may an integer be a `number`. */
type Source = "json" | "toml" | "object";

export class Field {
  constructor(
    private readonly value: unknown,
    private readonly source: Source,
    private readonly place = "",
  ) {}

  fail(why: string): never {
    throw new ReceiptError(`it is malformed: ${this.place || "it"} ${why}`);
  }

  get present(): boolean {
    return this.value !== undefined;
  }

  get isObject(): boolean {
    return Object.prototype.toString.call(this.value) === "[object Object]";
  }

  /** For a field that may be absent or null. */
  optional<T>(read: (field: Field) => T): T | undefined {
    return this.value === undefined || this.value === null ? undefined : read(this);
  }

  /** For a field that may be absent, and not null. */
  or<T>(absent: T, read: (field: Field) => T): T {
    return this.present ? read(this) : absent;
  }

  bool(): boolean {
    return typeof this.value === "boolean" ? this.value : this.#expected("true or false");
  }

  string(): string {
    return typeof this.value === "string" && isWellFormed(this.value) ? this.value : this.#expected("Unicode text");
  }

  u16(): number {
    return Number(this.#unsigned(16n));
  }

  u32(): number {
    return Number(this.#unsigned(32n));
  }

  u64(): bigint {
    return this.#unsigned(this.source === "toml" ? 63n : 64n);
  }

  /** In lower case. */
  hex(bytes?: number): string {
    const text = trim(this.string());
    const fits = bytes === undefined ? text.length % 2 === 0 : text.length === 2 * bytes;
    if (fits && !/[^0-9a-fA-F]/.test(text)) return text.toLowerCase();
    return this.#expected(`${bytes === undefined ? "pairs of" : 2 * bytes} hexadecimal digits`);
  }

  list<T>(read: (item: Field) => T): T[] {
    if (!Array.isArray(this.value)) return this.#expected("a list");
    return Array.from(this.value, (item, at) => read(new Field(item, this.source, `${this.place}[${at}]`)));
  }

  /** Each name and value of an object, repeats included. */
  entries(): [Field, Field][] {
    return this.#entries().map(([name, value]) => [this.#child(name, name), this.#child(name, value)]);
  }

  /** One field, whatever the others are. */
  get(name: string): Field {
    const found = this.#entries().filter(([its]) => its === name);
    if (found.length > 1) this.fail(`has the field "${name}" twice`);
    return this.#child(name, found[0]?.[1]);
  }

  /** An object with no other fields. Serde also takes the values as a list, which must have the first `least`. */
  record<const Name extends string>(names: readonly Name[], least = names.length): Record<Name, Field> {
    const { value } = this;
    const listed = Array.isArray(value) && value.length >= least && value.length <= names.length;
    const unknown = listed ? undefined : this.#entries().find(([name]) => !names.includes(name as Name));
    if (unknown) this.fail(`has the unknown field "${printable(unknown[0])}"`);
    const fields = names.map((name, at) => [name, listed ? this.#child(name, value[at]) : this.get(name)]);
    return Object.fromEntries(fields);
  }

  /** The field that says which kind of record this is, and comes first. */
  tag(name: string): string {
    return (Array.isArray(this.value) ? this.#child(name, this.value[0]) : this.get(name)).string();
  }

  /** One of some words. Serde also takes an object whose only field is that word, and holds nothing. */
  choice<const Word extends string>(words: readonly Word[]): Word {
    const [only, ...others] = this.isObject ? this.#entries() : [];
    const isEmpty = (it: unknown) => (this.source === "toml" ? isEmptyTable(it) : it === null);
    const word = only && others.length === 0 && isEmpty(only[1]) ? only[0] : this.value;
    return words.find((each) => each === word) ?? this.#expected(words.join(" or "));
  }

  #entries(): [string, unknown][] {
    if (this.value instanceof JsonObject) return this.value.entries;
    if (!this.isObject) return this.#expected("an object");
    return Object.entries(this.value as object).filter(([, value]) => value !== undefined);
  }

  #child(name: string, value: unknown): Field {
    return new Field(value, this.source, `${this.place}${this.place && "."}${printable(name)}`);
  }

  #unsigned(bits: bigint): bigint {
    let { value } = this;
    if (this.source === "object" && typeof value === "number" && Number.isInteger(value) && !Object.is(value, -0)) {
      if (!Number.isSafeInteger(value)) this.fail("is 2^53 or more, and may have been rounded: pass the JSON text");
      value = BigInt(value);
    }
    if (typeof value === "bigint" && value >= 0n && value < 1n << bits) return value;
    return this.#expected(`an integer from 0 to 2^${bits} - 1, with no fraction or exponent`);
  }

  #expected(what: string): never {
    return this.fail(this.present ? `must be ${what}` : "is missing");
  }
}

function isEmptyTable(value: unknown): boolean {
  return typeof value === "object" && !(value instanceof Date) && Object.keys(value ?? {}).length === 0;
}

/** It is checked first, so that another kind or a later format is named as such. */
export function checkStamp(document: Field, wanted: string): void {
  const kind = document.get("kind").string();
  ensure(kind === wanted, `its kind is "${printable(kind)}", and this takes "${wanted}"`);
  const format = document.get("format").u32();
  ensure(format === 1, `it is in format ${format}, and this package reads format 1`);
}
