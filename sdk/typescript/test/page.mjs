// Bundled, and run in a browser. Amounts leave it as text.

import { Client, verifyReceipt } from "quorate";

function verify(receipt, cluster) {
  try {
    return verifyReceipt(receipt, cluster).payments.map(({ legs }) => String(legs[0].amount));
  } catch (error) {
    return error.name;
  }
}

async function pay({ url, token, from, to, amount, cluster }) {
  const client = new Client({ url, token });
  try {
    const transfer = { id: amount, legs: [{ from, to, amount: BigInt(amount) }] };
    const answer = await client.transfer(transfer, { receipt: true, idempotencyKey: amount });
    for await (const { ref } of client.streamEvents()) if (ref === answer.result.ref) break;
    return verify(answer, cluster);
  } catch (error) {
    return error.code;
  }
}

Object.assign(globalThis, { verify, pay });
