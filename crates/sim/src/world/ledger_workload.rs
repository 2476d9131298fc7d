//! The ledger workload, with so few ids and so little money that repeats, clashes and overdrafts are common.

use quorate_app::ledger::{
    self, AccountState, Moment, NewAccount, Op, Period, Ref, Registration, Reversal, Step, Transfer,
};
use quorate_app::{SYSTEM, kv};
use quorate_types::codec;
use quorate_types::message::{AppId, Permit, SystemOp};
use quorate_types::testing::key;
use rand::Rng;

use super::World;
use super::operator::ADMIN;
use crate::check::AUDITING;
use crate::plan::pick;

const ASSETS: [&str; 2] = ["gold", "salt"];
const IDS: u32 = 24;
/// The admin takes its right to audit, if it can alone.
const RESTRICTED: usize = 1;

impl World {
    fn any_party(&mut self, other_than: usize) -> usize {
        (other_than + self.rng.random_range(1..self.users.len())) % self.users.len()
    }

    fn any_transfer(&mut self, user: usize, asset: &str) -> Transfer {
        let (own, mut transfer) = (format!("{asset} {user}"), Transfer::new(self.rng.random_range(0..IDS).to_string()));
        let amounts: &[i128] = if user == ADMIN { &[5, 10, 10, 20, 20, i128::MAX / 2] } else { &[1, 1, 2, 15, 1] };
        for _ in 0..pick(&mut self.rng, &[1, 1, 1, 3]) {
            transfer = transfer.leg(&own, format!("{asset} {}", self.any_party(user)), pick(&mut self.rng, amounts));
        }
        let (other, length) = (format!("{asset} {}", self.any_party(user)), pick(&mut self.rng, &[1, 300, 3000, 3000]));
        match self.rng.random_range(0..6) {
            0 => transfer.with_hold(Some(length)),
            1 => transfer.with_hold(Some(length)).with_settler(Some(other)),
            2 | 3 => transfer.leg(other, own, pick(&mut self.rng, &[1, 1, 12])).with_offer(Some(length)),
            _ => transfer,
        }
    }

    /// Most often about one of the last that were sent, whoever sent it.
    fn any_follow_up(&mut self, user: usize, asset: &str) -> Op {
        let recent = self.sent_transfers.iter().rev().nth(self.rng.random_range(0..4)).copied();
        let (id, name) = (self.rng.random_range(0..IDS).to_string(), format!("{asset} {}", self.any_party(user)));
        let transfer = recent.unwrap_or(Ref::of(&self.users[user].key.public(), &id));
        let (settle, amount) = (|step| Op::Settle { transfer, step }, pick(&mut self.rng, &[None, Some(1), Some(4)]));
        let period = Period { after: Moment::START, until: Moment::NOW };
        match self.rng.random_range(0..20) {
            0..5 => settle(Step::Accept),
            5..7 => settle(Step::Post(amount)),
            7 => settle(Step::Void),
            8 => Op::Post { id },
            9 => Op::Void { id },
            10..13 => Op::Transfer(Transfer::new(id).reversing(Reversal::new(transfer, None, amount))),
            13 => Op::Show(transfer),
            14 => Op::Account { name },
            15 => Op::Statement { name, period, from: None, limit: 5 },
            16 => Op::Accounts { prefix: String::new(), from: String::new(), at: Moment::NOW.by_height(9), limit: 9 },
            17 => Op::Events {
                party: self.rng.random_ratio(1, 2).then(|| key("client", ADMIN).public()),
                from: 1,
                limit: 5,
            },
            _ if user == ADMIN => match self.rng.random_range(0..4) {
                0 => Op::Register {
                    name: ASSETS[1].into(),
                    registration: Registration::new(0, key("client", ADMIN).public(), Some(30)),
                },
                1 => Op::SetState { name, state: AccountState::Frozen },
                _ => Op::SetState { name, state: AccountState::Open },
            },
            18 => Op::Asset { name: asset.into() },
            _ => Op::SetState { name: format!("{} {user}", ASSETS[1]), state: AccountState::Closed },
        }
    }

    pub(super) fn any_ledger_operations(&mut self, user: usize) -> Vec<(AppId, Vec<u8>)> {
        let asset = pick(&mut self.rng, &[ASSETS[0], ASSETS[0], ASSETS[0], ASSETS[1]]);
        let open = Op::Open(NewAccount::new(format!("{asset} {user}"), asset).with_overdraft(user == ADMIN));
        let transfer = self.any_transfer(user, asset);
        self.sent_transfers.push(Ref::of(&self.users[user].key.public(), &transfer.id));
        let mut ops = vec![open, Op::Transfer(transfer)];
        ops.extend((0..4).map(|_| self.any_follow_up(user, asset)));
        let mut operations: Vec<_> = ops.iter().map(|op| (ledger::ID, codec::encode(op))).collect();
        if user == ADMIN {
            let (restricted, writing) = (key("client", RESTRICTED).public(), vec![Permit::Write(Some(ledger::ID))]);
            let changes = [SystemOp::Revoke(restricted, AUDITING.into()), SystemOp::Grant(restricted, writing)];
            operations.extend(changes.map(|change| (SYSTEM, codec::encode(&change))));
        }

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
