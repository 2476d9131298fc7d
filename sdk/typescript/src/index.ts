export { Client } from "./gateway/client.js";
export { GatewayError } from "./gateway/error.js";
export type { ClientOptions } from "./gateway/transport.js";
export type * from "./gateway/types.js";
export { Cluster } from "./verify/cluster.js";
export { ClusterError, ReceiptError } from "./verify/errors.js";
export { type Leg, type ProvedStanding, type Terms, transferRef } from "./verify/ledger.js";
export type { Operation, Payment } from "./verify/operation.js";
export { type Proof, type VerifyOptions, verifyReceipt } from "./verify/verify.js";
