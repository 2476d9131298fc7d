//! The operations of the application `etcd`, for its front end.

use borsh::BorshDeserialize;
use quorate_app::etcd::{ID, Op};

use super::{Access, Operation, typed};

#[doc(hidden)]
impl<T: BorshDeserialize> Operation<T> {
    pub fn etcd(operation: &Op) -> Self {
        let access = match operation {
            Op::Revision => Access::CounterRead,
            Op::Range(_) | Op::Changes(_) | Op::Value(_) => Access::SettledRead,
            Op::Lease { .. } => Access::OrderedRead,
            _ if operation.only_reads() => Access::Read,
            _ => Access::Write,
        };
        typed(ID, access, operation)
    }

    /// For a read of the past that must fail if any finished write has made it fail.
    #[must_use]
    pub fn by_quorum(self) -> Self {
        Self { access: if self.access == Access::SettledRead { Access::Read } else { self.access }, ..self }
    }
}

#[doc(hidden)]
impl<T> Operation<T> {
    pub fn encoded(&self) -> &[u8] {
        &self.bytes
    }
}
