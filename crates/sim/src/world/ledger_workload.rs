//! The ledger workload, with so few ids and so little money that repeats, clashes and overdrafts are common.

use quorate_app::ledger::{self, NewAccount, Op, Transfer};
use quorate_app::{SYSTEM, kv};
use quorate_types::codec;
use quorate_types::message::{AppId, Permit, SystemOp};
use quorate_types::testing::key;
use rand::Rng;

use super::World;
use super::operator::ADMIN;
use crate::plan::pick;

const ASSETS: [&str; 2] = ["gold", "salt"];

impl World {
    pub(super) fn any_ledger_operations(&mut self, user: usize) -> Vec<(AppId, Vec<u8>)> {
        let asset = pick(&mut self.rng, &[ASSETS[0], ASSETS[0], ASSETS[0], ASSETS[1]]);
        let (own, id) = (format!("{asset} {user}"), self.rng.random_range(0..4).to_string());
        let mut ops = vec![Op::Open(NewAccount::new(&own, asset).with_overdraft(user == ADMIN))];
        let mut transfer = Transfer::new(if user == ADMIN { self.now.to_string() } else { id.clone() });
        for _ in 0..pick(&mut self.rng, &[1, 1, 1, 3]) {
            let payee = (user + self.rng.random_range(1..self.users.len())) % self.users.len();
            let amount =
                pick(&mut self.rng, if user == ADMIN { &[5, 10, 10, 20, i64::MAX] } else { &[1, 1, 2, 15, 1] });
            transfer = transfer.leg(&own, format!("{asset} {payee}"), amount);
        }
        transfer.hold = pick(&mut self.rng, &[None, None, Some(1), Some(3000)]);
        let (post, void) = (Op::Post { id: transfer.id.clone() }, Op::Void { id: transfer.id.clone() });
        ops.push(Op::Transfer(transfer));
        ops.extend([post, void, Op::Post { id }].into_iter().filter(|_| self.rng.random_ratio(1, 3)));
        let mut operations: Vec<_> = ops.iter().map(|op| (ledger::ID, codec::encode(op))).collect();

        // The faulty client sometimes signs with this key. Only the admin's changes may count.
        let stranger = key("stranger", 0).public();
        let change = match self.rng.random_range(0..4) {
            0 => SystemOp::Grant(stranger, vec![Permit::Read(Some(kv::ID))]),
            1 => SystemOp::Revoke(stranger, vec![Permit::Read(None)]),
            2 => SystemOp::SetAllowance(key("client", self.plan.clients).public(), Some(1)),
            _ => return operations,
        };
        operations.push((SYSTEM, codec::encode(&change)));
        operations
    }
}
