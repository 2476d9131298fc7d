// Runs rewritten modules in V8. Each line in is a file, its fuel and its globals, and each line out is how it ended.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

function run(file, fuel, settable) {
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(file));
  exports.fuel.value = fuel;
  let ending = "returned";
  try {
    for (const entry of [exports.start, exports.call]) {
      exports.stack.value = 65536;
      entry?.();
    }
  } catch (error) {
    if (!(error instanceof WebAssembly.RuntimeError)) throw error;
    ending = ["fuel", "stack", "growth"].find((counter) => exports[counter].value < 0) ?? error.message;
  }
  const memory = createHash("sha256").update(new Uint8Array(exports.memory.buffer)).digest("hex");
  return { ending, fuel: Math.max(exports.fuel.value, 0), memory, globals: settable.map((it) => bits(exports, it)) };
}

/** JavaScript does not keep the bits of a NaN. Those in memory are compared. */
function bits(exports, [index, type]) {
  const { value } = exports[`global ${index}`];
  if (type === "integer" || Number.isNaN(value)) return String(value);
  return String(new BigUint64Array(new Float64Array([value]).buffer)[0]);
}

for (const line of readFileSync(process.argv[2], "utf8").trim().split("\n")) {
  const [file, fuel, settable] = JSON.parse(line);
  console.log(JSON.stringify(run(Buffer.from(file, "hex"), fuel, settable)));
}
