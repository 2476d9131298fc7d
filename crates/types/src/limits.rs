//! The limits of the protocol and of a replica's tables. `docs/limits.md` lists them for users.

use crate::{Epoch, View};

// Those down to `MAX_VIEW` are part of the formats, and change only with a new version.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

pub const MAX_VOTERS: usize = 64;
pub const MAX_LEARNERS: usize = 32;
pub const MAX_ADMINS: usize = 32;
/// Those that are not built in.
pub const MAX_APPLICATIONS: usize = 64;
pub const MAX_ADDRESS_BYTES: usize = 260;
pub const MAX_NAME_BYTES: usize = 64;
/// Changes of charter in the life of a cluster under version 1.
pub const MAX_CHANGES: u64 = 4096;
/// Later there is no such limit. These many of the latest are kept, are in a receipt, and travel in one frame.
pub const MAX_KEPT_CHANGES: usize = 256;
pub const MAX_RECEIPT_CHANGES: usize = 8;
pub const MAX_CHANGES_AT_ONCE: usize = 32;

pub const MAX_OPERATION_BYTES: usize = MIB;
pub const MAX_REQUEST_OPERATIONS: usize = 4096;
/// All of a request's operations, with their framing.
pub const MAX_REQUEST_BYTES: usize = MIB + 64 * KIB;

pub const MAX_BATCH_REQUESTS: usize = 4096;
pub const MAX_BATCH_OPERATIONS: usize = 32_768;
pub const MAX_BATCH_BYTES: usize = 2 * MIB;

pub const MAX_KEY_BYTES: usize = 4 * KIB;
pub const MAX_VALUE_BYTES: usize = MIB;

/// A result up to this size is always returned and always remembered whole.
pub const SMALL_RESULT_BYTES: usize = 128;
/// Larger results share these budgets. An operation that would exceed one is undone.
pub const MAX_REQUEST_RESULT_BYTES: usize = 2 * MIB;
pub const MAX_BLOCK_RESULT_BYTES: usize = 8 * MIB;
/// What the operations of one block may read and write. The one that passes its key's part is that key's last.
pub const MAX_BLOCK_WORK_BYTES: usize = 64 * MIB;
/// Keys may each start one operation within their shares, until a block's work is this many times its budget.
pub const MAX_BLOCK_OVERRUN: usize = 4;
/// What each read or write costs of that, beyond its key and value.
pub const ENTRY_WORK_BYTES: usize = 96;
/// A page of keys or of transfers ends with the entry that takes it past this size.
pub const MAX_PAGE_BYTES: usize = 512 * KIB;
/// Request ids past their retention that a block deletes, beyond two for each of its requests.
pub const MIN_FORGOTTEN_PER_BLOCK: usize = 256;
/// Larger results are remembered whole up to this total for a request, and by digest beyond it.
pub const REMEMBERED_RESULT_BYTES: usize = 4 * KIB;

pub const MAX_PEER_FRAME_BYTES: usize = 8 * MIB;
pub const MAX_REQUEST_FRAME_BYTES: usize = MAX_REQUEST_BYTES + KIB;
pub const MAX_REPLY_FRAME_BYTES: usize = 4 * MIB;

/// Keys whose rights are not those of the genesis, the applications that one's rights name, and a page of keys.
pub const MAX_CHANGED_KEYS: usize = 65_536;
pub const MAX_RIGHTS_EXCEPTIONS: usize = 32;
pub const MAX_LISTED_KEYS: usize = 1000;

/// A party's keys, and those that it has ever had. The admins can still replace a key at that limit, until it is doubled.
pub const MAX_PARTY_KEYS: usize = 8;
pub const MAX_PARTY_KEYS_EVER: usize = 256;
/// How long one key's approval of its party's operation waits for the others'.
pub const APPROVAL_LIFETIME: u64 = 24 * 3_600_000;

pub const MAX_EVENT_BYTES: usize = 4 * KIB;
pub const MAX_PAGE_EVENTS: u32 = 1000;
pub const MAX_TIMER_KEY_BYTES: usize = 256;
/// A block fires no more timers after this many, or this much work. The rest wait for the next.
pub const MAX_BLOCK_TIMERS: usize = 1024;
pub const MAX_TIMER_WORK_BYTES: usize = 8 * MIB;

/// Names that have ever been deployed, one module's file, and the files of all that are enabled.
pub const MAX_MODULES: usize = 64;
pub const MAX_MODULE_BYTES: usize = 16 * MIB;
pub const MAX_DEPLOYED_BYTES: usize = 64 * MIB;
pub const MAX_MODULE_NAME_BYTES: usize = 32;
pub const MODULE_PART_BYTES: usize = 512 * KIB;
/// An upload waits a millisecond for each this many bytes before it is deployed, while replicas compile it.
pub const COMPILED_BYTES_PER_MILLI: usize = 2 * KIB;
/// A unit of fuel counts as a byte of a block's work.
pub const MAX_OPERATION_FUEL: usize = 10_000_000;
/// For one timer of a module. A block starts no more of them once they have spent as much together.
pub const MAX_TIMER_FUEL: usize = 1_000_000;
/// How long a module's timers wait, once they have spent its allowance.
pub const TIMER_PAUSE: u64 = 60_000;

/// What a granted key may make each replica keep in an hour, until the admins say otherwise.
pub const DEFAULT_ALLOWANCE_MIB: u32 = 128;
/// Under a disk alarm, for every key but the admins'.
pub const ALARM_ALLOWANCE_MIB: u32 = 16;
/// What each request costs of an allowance, beyond itself, its results and its writes.
pub const REQUEST_KEPT_BYTES: usize = 512;
/// Under a disk alarm, the most that a request with reads or deletes in it may bring to be stored.
pub const MAX_ALARM_DATA_BYTES: usize = 4 * KIB;
pub const MAX_PROPOSAL_LIFETIME: u64 = 30 * 24 * 3_600_000;

/// A run of blocks for a client ends with the block that takes it past this size.
pub const MAX_RUN_BYTES: usize = MIB;
/// An answer to a query comes in parts. The whole has room for the largest block with its results.
pub const MAX_PART_BYTES: usize = 7 * MIB / 2;
pub const MAX_ANSWER_BYTES: usize = 40 * MIB;

pub const MAX_FETCHED_BLOCKS: usize = 256;
pub const MAX_CHUNK_BYTES: usize = MIB;
/// Ranges of missing blocks that a replica reports. It merges the lowest to fit.
pub const MAX_REPORTED_GAPS: usize = 64;

/// Far beyond any real view, and far from overflow.
pub const MAX_VIEW: View = View(1 << 62);
pub const MAX_EPOCH: Epoch = Epoch(1 << 62);

// The rest bound one replica's memory, and no vote or result depends on them.

pub const MAX_PIPELINE: u64 = 32;
/// Batches that are proposed and not yet delivered.
pub const MAX_HELD_BATCH_BYTES: usize = 64 * MIB;
/// Records and messages that wait for a sync.
pub const MAX_GATED_BYTES: usize = 64 * MIB;
pub const MAX_GATED_MESSAGES: usize = 8192;
pub const MAX_POOL_REQUESTS: usize = 65_536;
pub const MAX_POOL_BYTES: usize = 32 * MIB;
/// Batches that are decided and wait for execution.
pub const MAX_BACKLOG_BLOCKS: usize = 64;
pub const MAX_BACKLOG_BYTES: usize = 16 * MIB;
/// Requests that are being answered without ordering.
pub const MAX_READS: usize = 16_384;
pub const MAX_READ_BYTES: usize = 16 * MIB;
/// What one of them may read. The client asks again for the rest.
pub const MAX_READ_WORK_BYTES: usize = 8 * MIB;
/// The same, if it calls a module. One that needs more for a single operation is ordered.
pub const MAX_READ_FUEL: usize = 1_000_000;
pub const MAX_QUERIES: usize = 4096;
pub const MAX_REPLY_CACHE_BYTES: usize = 32 * MIB;
pub const MAX_WAITERS: usize = 262_144;
/// Snapshots that a replica keeps for backups at once.
pub const MAX_BACKUPS: usize = 4;
