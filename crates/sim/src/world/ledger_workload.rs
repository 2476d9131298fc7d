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
/// The admin takes its right to audit, if it can alone.
const RESTRICTED: usize = 1;

/// A transfer that was sent, whether or not it was made, and the party that has most to do about it.
#[derive(Clone, Copy)]
pub struct SentTransfer {
    reference: Ref,
    counterparty: usize,
    is_hold: bool,
    is_offer: bool,
}

impl World {
    fn any_party(&mut self, other_than: usize) -> usize {
        (other_than + self.rng.random_range(1..self.plan.clients.max(2))) % self.plan.clients.max(2)
    }

    fn any_id(&mut self) -> String {
        let ids = pick(&mut self.rng, &[3, 1000, 1000, 1000]);
        self.rng.random_range(0..ids).to_string()
    }

    fn any_transfer(&mut self, user: usize, asset: &str) -> Transfer {
        let (counterparty, mut transfer) = (self.any_party(user), Transfer::new(self.any_id()));
        let [own, other] = [user, counterparty].map(|party| format!("{asset} {party}"));
        let amounts: &[i128] = if user == ADMIN { &[5, 10, 10, 20, 20, i128::MAX / 2] } else { &[1, 2, 2, 5, 15] };
        transfer = transfer.leg(&own, &other, pick(&mut self.rng, amounts));
        for _ in 0..pick(&mut self.rng, &[0, 0, 0, 2]) {
            transfer = transfer.leg(&own, format!("{asset} {}", self.any_party(user)), pick(&mut self.rng, amounts));
        }
        let length = Some(pick(&mut self.rng, &[1, 300, 3000, 9000]));
        let transfer = match self.rng.random_range(0..7) {
            0 => transfer.with_hold(length),
            1 | 2 => transfer.with_hold(length).with_settler(Some(other)),
            3 | 4 => transfer.leg(other, own, pick(&mut self.rng, &[1, 1, 12])).with_offer(length),
            _ => transfer,
        };
        let (reference, is_hold) = (Ref::of(&self.users[user].key.public(), &transfer.id), transfer.hold.is_some());
        self.sent_transfers.push(SentTransfer { reference, counterparty, is_hold, is_offer: transfer.offer.is_some() });
        transfer
    }

    /// Most often what the counterparty of a recent transfer would do.
    fn any_follow_up(&mut self, user: usize, asset: &str) -> Op {
        let (is_apt, age) = (self.rng.random_ratio(1, 2), self.rng.random_range(0..3));
        let recent = self.sent_transfers.iter().rev().filter(|sent| !is_apt || sent.counterparty == user).nth(age);
        let sent = *recent.or(self.sent_transfers.last()).expect("it has just sent one");
        let (transfer, id, name) = (sent.reference, self.any_id(), format!("{asset} {}", self.any_party(user)));
        let (settle, amount) = (|step| Op::Settle { transfer, step }, pick(&mut self.rng, &[None, Some(1), Some(4)]));
        let (period, admin) = (Period { after: Moment::START, until: Moment::NOW }, key("client", ADMIN).public());
        let apt = if sent.is_offer { 0 } else { pick(&mut self.rng, &[if sent.is_hold { 1 } else { 2 }, 1, 2]) };
        match if is_apt { apt } else { self.rng.random_range(0..14) } {
            0 => settle(Step::Accept),
            1 => settle(Step::Post(amount)),
            2 => Op::Transfer(Transfer::new(id).reversing(Reversal::new(transfer, None, amount))),
            3 | 4 => settle(Step::Void),
            5 => Op::Post { id },
            6 => Op::Void { id },
            7 => Op::Show(transfer),
            8 => Op::Account { name },
            9 => Op::Statement { name, period, from: None, limit: 5 },
            10 => Op::Accounts { prefix: String::new(), from: String::new(), at: Moment::NOW.by_height(9), limit: 9 },
            11 => Op::Events { party: self.rng.random_ratio(1, 2).then_some(admin), from: 1, limit: 5 },
            _ if user == ADMIN => match self.rng.random_range(0..6) {
                0 | 1 => Op::Register { name: ASSETS[1].into(), registration: Registration::new(0, admin, Some(60)) },
                2 => Op::SetState { name, state: AccountState::Frozen },
                _ => Op::SetState { name, state: AccountState::Open },
            },
            12 => Op::Asset { name: asset.into() },
            _ => Op::SetState { name: format!("{} {user}", ASSETS[1]), state: AccountState::Closed },
        }
    }

    pub(super) fn any_ledger_operations(&mut self, user: usize) -> Vec<(AppId, Vec<u8>)> {
        let (asset, other) = (pick(&mut self.rng, &[ASSETS[0], ASSETS[0], ASSETS[0], ASSETS[1]]), self.any_party(user));
        let open = |party| {
            let account = NewAccount::new(format!("{asset} {party}"), asset).with_overdraft(party == ADMIN);
            Op::Open(account.with_owner(Some(key("client", party).public())))
        };
        let mut ops = vec![open(user), open(other)];
        if user == ADMIN {
            let issue = Transfer::new(self.any_id()).leg(format!("{asset} {user}"), format!("{asset} {other}"), 20);
            ops.push(Op::Transfer(issue));
        }
        ops.push(Op::Transfer(self.any_transfer(user, asset)));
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
