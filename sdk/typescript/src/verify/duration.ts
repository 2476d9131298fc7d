// Durations as Rust's humantime reads them. They are part of a cluster's id, so no other parser will do.

import type { Field } from "./field.js";
import { MAX_U64 } from "./rules.js";

const SECOND = 1_000_000_000n;
/** Each unit's spellings, and its length in nanoseconds. */
const UNITS: [RegExp, bigint][] = [
  [/^(nanos|nsec|ns)$/, 1n],
  [/^(usec|us|µs)$/, 1000n],
  [/^(millis|msec|ms)$/, 1_000_000n],
  [/^(seconds?|secs?|s)$/, SECOND],
  [/^(minutes?|mins?|m)$/, 60n * SECOND],
  [/^(hours?|hrs?|h)$/, 3600n * SECOND],
  [/^(days?|d)$/, 86_400n * SECOND],
  [/^(weeks?|wks?|w)$/, 604_800n * SECOND],
  [/^(months?|M)$/, 2_630_016n * SECOND],
  [/^(years?|yrs?|y)$/, 31_557_600n * SECOND],
];

/** In milliseconds. */
export function readDuration(field: Field): bigint {
  const wrong = () => field.fail('must be a duration, such as "1m 30s"');
  const bounded = (value: bigint) => (value <= MAX_U64 ? value : wrong());
  const integer = (digits: string) => {
    const significant = digits.replaceAll(" ", "").replace(/^0+/, "");
    return significant.length > 20 ? wrong() : bounded(BigInt(significant));
  };
  const text = field.string().replace(/\p{White_Space}/gu, " ");
  if (text === "0") return 0n;
  let [total, end] = [0n, 0];
  for (const [term, whole = "", fraction, name = ""] of text.matchAll(/ *(\d[\d ]*)(?:\.([\d ]*))?([a-zA-Zµ]+) */gy)) {
    const unit = UNITS.find(([spellings]) => spellings.test(name))?.[1] ?? wrong();
    const inSteps = (count: bigint, step: bigint) => bounded(count * (unit / step));
    const step = unit < SECOND ? 1n : SECOND;
    total += inSteps(integer(whole), step) * step;
    if (fraction !== undefined) {
      // A fraction must come to whole nanoseconds, or from an hour up to whole seconds.
      const finest = unit < 3600n * SECOND ? 1n : SECOND;
      const [steps, scale] = [inSteps(integer(fraction), finest), integer(`1${fraction.replace(/\d/g, "0")}`)];
      if (unit === 1n || scale === 1n || steps % scale !== 0n) wrong();
      total += (steps / scale) * finest;
    }
    end += term.length;
  }
  if (end === 0 || end < text.length) wrong();
  bounded(total / SECOND);
  return total / 1_000_000n < MAX_U64 ? total / 1_000_000n : MAX_U64;
}
