// The parts of borsh that Quorate's formats use. Digests and keys are held as hexadecimal text.

import { bytesToNumberLE, numberToBytesLE } from "@noble/curves/utils.js";
import { bytesToHex, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { ensure } from "./errors.js";
import { decodeUtf8 } from "./text.js";

/** Bytes in pieces, which are hashed without being joined. */
export type Encoded = Uint8Array | readonly Encoded[];

export const u8 = (value: number | boolean): Encoded => Uint8Array.of(Number(value));
export const u16 = (value: number): Encoded => numberToBytesLE(value, 2);
export const u32 = (value: number): Encoded => numberToBytesLE(value, 4);
export const u64 = (value: bigint): Encoded => numberToBytesLE(value, 8);
export const raw = (hex: string): Uint8Array => hexToBytes(hex);
export const sized = (value: Encoded): Encoded => [u32(sizeOf(value)), value];
export const string = (text: string): Encoded => sized(utf8ToBytes(text));

export function sizeOf(value: Encoded): number {
  return value instanceof Uint8Array ? value.length : value.reduce((sum, part) => sum + sizeOf(part), 0);
}

export function list<T>(items: readonly T[], encode: (item: T) => Encoded): Encoded {
  return [u32(items.length), items.map(encode)];
}

export function option<T>(value: T | undefined, encode: (value: T) => Encoded): Encoded {
  return value === undefined ? u8(0) : [u8(1), encode(value)];
}

/** In ascending order of key. */
export function map<K extends number | string, V>(
  entries: ReadonlyMap<K, V>,
  key: (key: K) => Encoded,
  value: (value: V) => Encoded,
): Encoded {
  const sorted = [...entries].sort(([a], [b]) => (a < b ? -1 : 1));
  return list(sorted, (entry) => [key(entry[0]), value(entry[1])]);
}

export class Reader {
  #rest: Uint8Array;

  private constructor(bytes: Uint8Array) {
    this.#rest = bytes;
  }

  /** Trailing bytes are an error. */
  static whole<T>(bytes: Uint8Array, read: (reader: Reader) => T): T {
    const reader = new Reader(bytes);
    const value = read(reader);
    ensure(reader.#rest.length === 0, "a value has trailing bytes");
    return value;
  }

  take(count = this.#rest.length): Uint8Array {
    ensure(count <= this.#rest.length, "a value is cut short");
    const taken = this.#rest.slice(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  /** Takes these bytes if they come next. */
  skip(prefix: readonly number[]): boolean {
    const found = prefix.every((byte, at) => this.#rest[at] === byte);
    if (found) this.take(prefix.length);
    return found;
  }

  readonly u8 = (): number => Number(bytesToNumberLE(this.take(1)));
  readonly u16 = (): number => Number(bytesToNumberLE(this.take(2)));
  readonly u32 = (): number => Number(bytesToNumberLE(this.take(4)));
  readonly u64 = (): bigint => bytesToNumberLE(this.take(8));
  readonly i64 = (): bigint => BigInt.asIntN(64, this.u64());
  readonly i128 = (): bigint => BigInt.asIntN(128, bytesToNumberLE(this.take(16)));
  readonly bool = (): boolean => this.choice([false, true]);
  readonly hex = (bytes = 32): string => bytesToHex(this.take(bytes));
  readonly bytes = (): Uint8Array => this.take(this.u32());
  readonly string = (): string => decodeUtf8(this.bytes());

  choice<const T>(variants: readonly T[]): T {
    const variant = variants[this.u8()];
    ensure(variant !== undefined, "a value has an unknown tag");
    return variant;
  }

  option<T>(read: () => T): T | undefined {
    return this.bool() ? read() : undefined;
  }

  list<T>(read: () => T): T[] {
    const count = this.u32();
    ensure(count <= this.#rest.length, "a list is cut short");
    return Array.from({ length: count }, () => read());
  }
}
