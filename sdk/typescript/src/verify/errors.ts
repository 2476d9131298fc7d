/** Why a receipt proves nothing. */
export class ReceiptError extends Error {
  override readonly name: string = "ReceiptError";
}

/** Why a cluster file cannot be used. No receipt is proved against it, so this is a `ReceiptError` too. */
export class ClusterError extends ReceiptError {
  override readonly name: string = "ClusterError";
}

export function ensure(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new ReceiptError(otherwise);
}

/** Says in which part a check failed. */
export function within<T>(part: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof ReceiptError ? new ReceiptError(`${part}${error.message}`) : error;
  }
}
