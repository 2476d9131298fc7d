// A counter. Build it with `make`, and try it with `quorate module run module.wasm 'add 5' get`.

import * as quorate from "./quorate";

// The key of the total. Memory starts afresh for each operation, so whatever must last goes in the state.
const TOTAL = "total";

/** Runs one operation. Returning accepts it, and a refusal undoes all that it did. */
export function call(): void {
  const operation = quorate.text(quorate.input());
  if (operation.startsWith("add ")) {
    quorate.outputText(add(operation.slice(4)).toString());
  } else if (operation === "get") {
    quorate.outputText(total().toString());
  } else if (operation === "spin") {
    spin();
  } else {
    quorate.refuse("unknown_operation", "the operations are `add N`, `get` and `spin`");
  }
}

function total(): i64 {
  return quorate.getI64(quorate.bytes(TOTAL), 0);
}

function add(text: string): i64 {
  if (!quorate.isI64(text)) {
    quorate.refuse("invalid", "`add` takes a whole number that fits in 64 bits");
  }
  const number = i64.parse(text, 10);
  const before = total();
  // Arithmetic wraps in AssemblyScript.
  if (number > 0 ? before > i64.MAX_VALUE - number : before < i64.MIN_VALUE - number) {
    quorate.refuse("overflow", "the total would not fit in 64 bits");
  }
  quorate.putI64(quorate.bytes(TOTAL), before + number);
  return before + number;
}

/** Never returns. The operation is refused once its fuel is spent. */
function spin(): void {
  while (true) {}
}
