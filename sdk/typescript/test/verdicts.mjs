// For each line {cluster, texts} on standard input, prints why each text is refused, or null if it is valid.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Cluster, ReceiptError, verifyReceipt } from "quorate";

function cause(check) {
  try {
    check();
    return null;
  } catch (error) {
    // Any other error is a bug, and ends the process.
    if (error instanceof ReceiptError) return error.message;
    throw error;
  }
}

for await (const line of createInterface(process.stdin)) {
  const job = JSON.parse(line);
  let cluster;
  const unusable = cause(() => {
    cluster = new Cluster(readFileSync(job.cluster));
  });
  console.log(JSON.stringify(job.texts.map((text) => unusable ?? cause(() => verifyReceipt(text, cluster)))));
}
