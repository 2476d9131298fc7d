// It is only compiled, against the installed declarations.

import { type Client, verifyReceipt } from "quorate";

export async function use(client: Client, cluster: string): Promise<bigint[]> {
  // @ts-expect-error An amount is never a number.
  await client.transfer({ id: "a", legs: [{ from: "b", to: "c", amount: 1 }] });
  // @ts-expect-error A read has no idempotency key.
  await client.account("b", { idempotencyKey: "d" });
  const answer = await client.account("b", { receipt: true });
  const amounts = [answer.result.balance];
  for (const operation of verifyReceipt(answer, cluster).operations) {
    // @ts-expect-error The outcome must be checked first.
    operation.payment;
    if (operation.outcome === "paid") amounts.push(...operation.payment.legs.map((leg) => leg.amount));
  }
  for await (const { operations } of client.streamBlocks()) {
    for (const { decoded } of operations) if (decoded?.type === "add") amounts.push(decoded.value ?? 0n);
  }
  return amounts;
}
