//! A small model of the ledger, which keeps no index and reserves nothing, and seeded operations on both.
//!
//! Each run begins under version 1, is upgraded, and has one party's key replaced as it goes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use quorate_app::SYSTEM;
use quorate_app::ledger::{
    self, AccountPage, AccountState, Amount, Event, EventKind, Leg, Moment, NewAccount, Op, Period, Ref, Registration,
    Reversal, Standing, StatementPage, Status, Step, Transfer,
};
use quorate_types::Millis;
use quorate_types::message::{Change, OpResult, Permit, SystemOp};

use super::ledger::Bank;
use super::seeded;
use crate::execution::testing::{ADMIN, Chain, code_of, public, value_of};

const PARTIES: usize = 3;
const CAP: Amount = 400;

/// An account is named by its asset and its owner. The admin's have overdrafts, and asset `x` gets a cap.
fn names() -> impl Iterator<Item = String> {
    ["x", "y"].into_iter().flat_map(|asset| (0..PARTIES).map(move |party| format!("{asset}{party}")))
}

fn owner(name: &str) -> usize {
    name[1..].parse().unwrap()
}

#[derive(Clone)]
struct Made {
    sender: usize,
    sent: Transfer,
    /// As they are to be paid.
    legs: Vec<Leg>,
    status: Status,
    expiry: Millis,
    accepted: BTreeSet<usize>,
    reversed: Vec<Amount>,
}

impl Made {
    fn is_open(&self) -> bool {
        matches!(self.status, Status::Held | Status::Offered)
    }

    fn payers(&self) -> BTreeSet<usize> {
        self.legs.iter().map(|leg| owner(&leg.from)).collect()
    }

    fn parties(&self) -> BTreeSet<usize> {
        let accounts = self.legs.iter().flat_map(|leg| [&leg.from, &leg.to]).chain(&self.sent.settler);
        accounts.map(|name| owner(name)).chain([self.sender]).collect()
    }
}

type Verdict = Result<Status, &'static str>;

#[derive(Clone, Default)]
struct Model {
    now: Millis,
    has_cap: bool,
    balances: BTreeMap<String, Amount>,
    frozen: BTreeSet<String>,
    made: BTreeMap<Ref, Made>,
    refused: BTreeMap<Ref, (Transfer, &'static str)>,
    events: Vec<(usize, Ref, EventKind)>,
}

impl Model {
    fn held(&self, name: &str) -> Amount {
        let reserved = self.made.values().filter(|made| made.is_open() && made.accepted.contains(&owner(name)));
        reserved.flat_map(|made| &made.legs).filter(|leg| leg.from == name).map(|leg| leg.amount).sum()
    }

    fn tell(&mut self, parties: BTreeSet<usize>, transfer: Ref, kind: EventKind) {
        self.events.extend(parties.into_iter().map(|party| (party, transfer, kind)));
    }

    fn check_accounts(&self, leg: &Leg) -> Result<(), &'static str> {
        match () {
            () if leg.from[..1] != leg.to[..1] => Err("mixed_assets"),
            () if self.frozen.contains(&leg.from) || self.frozen.contains(&leg.to) => Err("account_frozen"),
            () => Ok(()),
        }
    }

    /// Whether this party's legs are covered. Those of a plain transfer may spend what an earlier one brings in.
    fn check_funds(&self, legs: &[Leg], party: usize, is_paid: bool) -> Result<(), &'static str> {
        let mut free = BTreeMap::from_iter(names().map(|name| (name.clone(), self.balances[&name] - self.held(&name))));
        for Leg { from, to, amount, .. } in legs.iter().filter(|leg| owner(&leg.from) == party) {
            match free[from] - amount {
                ..0 if party != ADMIN => return Err("overdraft"),
                left if left < -CAP && from == "x0" && self.has_cap => return Err("over_cap"),
                left => free.insert(from.clone(), left),
            };
            free.insert(to.clone(), free[to] + if is_paid { *amount } else { 0 });
        }
        Ok(())
    }

    fn finish(&mut self, transfer: Ref, status: Status, kind: EventKind) -> Verdict {
        let made = self.made.get_mut(&transfer).unwrap();
        made.status = status;
        for leg in made.legs.iter().filter(|_| status == Status::Posted) {
            *self.balances.get_mut(&leg.from).unwrap() -= leg.amount;
            *self.balances.get_mut(&leg.to).unwrap() += leg.amount;
        }
        self.tell(self.made[&transfer].parties(), transfer, kind);
        Ok(status)
    }

    fn wait(&mut self, length: Millis) {
        self.now += length;
        let lapsed = self.made.iter().filter(|(_, made)| made.is_open() && made.expiry <= self.now);
        for transfer in Vec::from_iter(lapsed.map(|(transfer, _)| *transfer)) {
            self.finish(transfer, Status::Expired, EventKind::Expired).unwrap();
        }
    }

    fn send(&mut self, party: usize, sent: &Transfer) -> Verdict {
        let transfer = Ref::of(&public(party), &sent.id);
        if let Some(first) = self.made.get(&transfer) {
            return if first.sent == *sent { Ok(first.status) } else { Err("id_reused") };
        }
        if let Some((first, code)) = self.refused.get(&transfer) {
            return Err(if first == sent { code } else { "id_reused" });
        }
        let before = self.clone();
        self.make(party, sent, transfer).inspect_err(|code| {
            *self = before;
            self.refused.insert(transfer, (sent.clone(), code));
        })
    }

    fn make(&mut self, sender: usize, sent: &Transfer, transfer: Ref) -> Verdict {
        let legs = sent.reverses.map_or(Ok(sent.legs.clone()), |reversal| self.reverse(sender, reversal))?;
        for leg in &legs {
            (sent.offer.is_some() || owner(&leg.from) == sender).then_some(()).ok_or("not_owner")?;
            self.check_accounts(leg)?;
        }
        let (status, kind) = match sent.hold {
            Some(_) => (Status::Held, EventKind::Held),
            None if legs.iter().any(|leg| owner(&leg.from) != sender) => (Status::Offered, EventKind::Offered),
            None => (Status::Posted, EventKind::Posted),
        };
        self.check_funds(&legs, sender, status == Status::Posted)?;
        let (expiry, reversed) = (self.now + sent.hold.or(sent.offer).unwrap_or(0), vec![0; legs.len()]);
        let made = Made { sender, sent: sent.clone(), legs, status, expiry, accepted: [sender].into(), reversed };
        self.made.insert(transfer, made);
        self.finish(transfer, status, kind)
    }

    fn reverse(&mut self, party: usize, Reversal { of, amount, .. }: Reversal) -> Result<Vec<Leg>, &'static str> {
        let is_seen = |made: &&mut Made| party == ADMIN || made.parties().contains(&party);
        let original = self.made.get_mut(&of).filter(is_seen).ok_or("unknown_transfer")?;
        (original.status == Status::Posted && original.sent.reverses.is_none())
            .then_some(())
            .ok_or("not_reversible")?;
        let places = Vec::from_iter((0..original.legs.len()).filter(|&place| owner(&original.legs[place].to) == party));
        (!places.is_empty()).then_some(()).ok_or("not_owner")?;
        (places.len() == 1 || amount.is_none()).then_some(()).ok_or("invalid")?;
        let mut back = Transfer::new("");
        for place in places.into_iter().rev() {
            let (leg, reversed) = (&original.legs[place], &mut original.reversed[place]);
            let amount = amount.unwrap_or(leg.amount - *reversed);
            *reversed += amount;
            (*reversed <= leg.amount).then_some(()).ok_or("over_reversed")?;
            back = if amount > 0 { back.leg(&leg.to, &leg.from, amount) } else { back };
        }
        Some(back.legs).filter(|legs| !legs.is_empty()).ok_or("over_reversed")
    }

    fn settle(&mut self, party: usize, transfer: Ref, step: Step) -> Verdict {
        let made =
            self.made.get(&transfer).filter(|made| made.parties().contains(&party)).ok_or("unknown_transfer")?.clone();
        let (is_offer, pays) = (made.sent.offer.is_some(), made.payers().contains(&party));
        match step {
            Step::Accept if !is_offer => return Err("not_an_offer"),
            Step::Accept if !pays => return Err("not_owner"),
            Step::Void if is_offer && !pays && party != made.sender => return Err("not_owner"),
            Step::Accept | Step::Void if is_offer => {}
            _ if made.sent.hold.is_none() => return Err("not_a_hold"),
            _ if party != made.sent.settler.as_deref().map_or(made.sender, owner) => return Err("not_settler"),
            _ => {}
        }
        let mut legs = made.sent.legs.clone();
        match (step, &mut legs[..]) {
            (Step::Post(Some(amount)), [leg]) if amount <= leg.amount => leg.amount = amount,
            (Step::Post(Some(_)), [_]) => return Err("over_held"),
            (Step::Post(Some(_)), _) => return Err("invalid"),
            _ => {}
        }
        match (made.status, step) {
            (Status::Expired, _) => return Err("hold_expired"),
            (Status::Voided, Step::Void) => return Ok(made.status),
            (Status::Posted, Step::Accept | Step::Post(_)) if legs == made.legs => return Ok(made.status),
            (Status::Posted | Status::Voided, _) => return Err("hold_closed"),
            (_, Step::Void) => return self.finish(transfer, Status::Voided, EventKind::Voided),
            (_, Step::Accept) if made.accepted.contains(&party) => return Ok(made.status),
            _ => legs.iter().try_for_each(|leg| self.check_accounts(leg))?,
        }
        if step == Step::Accept {
            self.check_funds(&legs, party, false)?;
            self.tell(made.payers().into_iter().chain([made.sender]).collect(), transfer, EventKind::Accepted);
        }
        let made = self.made.get_mut(&transfer).unwrap();
        made.accepted.extend((step == Step::Accept).then_some(party));
        made.legs = legs;
        if made.payers().is_subset(&made.accepted) {
            self.finish(transfer, Status::Posted, EventKind::Posted)
        } else {
            Ok(made.status)
        }
    }
}

struct Dice(std::vec::IntoIter<u8>);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % sides
    }

    fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.roll(all.len())].clone()
    }

    fn leg(&mut self, transfer: Transfer, payer: usize) -> Transfer {
        let (asset, payee) = (self.pick(&["x", "x", "y"]), (payer + 1 + self.roll(PARTIES - 1)) % PARTIES);
        let (other, amount) =
            (if self.roll(40) == 0 { "y" } else { asset }, 1 + self.roll(if payer == ADMIN { 50 } else { 9 }));
        transfer.leg(format!("{asset}{payer}"), format!("{other}{payee}"), amount as Amount)
    }

    fn transfer(&mut self, party: usize, id: String, is_old: bool) -> Transfer {
        let payer = if self.roll(20) == 0 { self.roll(PARTIES) } else { party };
        let first = (0..self.pick(&[1, 1, 2])).fold(Transfer::new(id), |so_far, _| self.leg(so_far, payer));
        let (length, other) = (Some(self.pick(&[2, 10, 40])), self.roll(PARTIES));
        match self.roll(if is_old { 3 } else { 7 }) {
            0 | 1 => first,
            2 => first.with_hold(length),
            3 | 4 => first.with_hold(length).with_settler(Some(format!("x{other}"))),
            _ => self.leg(first, other).with_offer(length),
        }
    }
}

struct Run {
    bank: Bank,
    model: Model,
    keys: [usize; PARTIES],
    /// Each block's height and time, and the balances after it.
    past: Vec<(u64, Millis, BTreeMap<String, Amount>)>,
    /// Those that version 1 made, whose events the model does not predict.
    old: BTreeSet<Ref>,
    sent: Vec<(usize, Transfer)>,
}

impl Run {
    fn new() -> Self {
        let mut bank = Bank(Chain::under_version_1());
        for name in names() {
            bank.ask(owner(&name), Op::Open(NewAccount::new(&name, &name[..1]).with_overdraft(owner(&name) == ADMIN)));
        }
        let model = Model { balances: names().map(|name| (name, 0)).collect(), ..Model::default() };
        Self { bank, model, keys: [0, 1, 2], past: Vec::new(), old: BTreeSet::new(), sent: Vec::new() }
    }

    fn upgrade(&mut self) {
        self.bank.0.upgrade();
        self.old = self.model.made.keys().copied().collect();
        let registration = Registration::new(0, public(ADMIN), Some(CAP));
        self.model.has_cap = self.bank.code(ADMIN, Op::Register { name: "x".into(), registration }) == "ok";
        for key in [1, 2].map(public) {
            self.bank.0.ask(ADMIN, SYSTEM, &SystemOp::Revoke(key, vec![Permit::Blocks, Permit::Read(None)]));
            self.bank.0.ask(ADMIN, SYSTEM, &SystemOp::Grant(key, vec![Permit::Write(Some(ledger::ID))]));
        }
    }

    /// Returns how it ended.
    fn step(&mut self, dice: &mut Dice, is_old: bool) -> String {
        let (mut party, id) = (dice.roll(PARTIES), self.sent.len().to_string());
        let earlier = self.sent.iter().rev().nth(dice.roll(5)).cloned().filter(|_| !is_old);
        let (op, expected) = match (dice.roll(20), earlier) {
            (kind @ 0..12, Some((sender, mut earlier))) => {
                let (transfer, amount) =
                    (Ref::of(&public(sender), &earlier.id), dice.pick(&[None, None, Some(2), Some(7)]));
                if kind < 8 {
                    let step =
                        dice.pick(&[Step::Accept, Step::Accept, Step::Post(amount), Step::Post(amount), Step::Void]);
                    (Op::Settle { transfer, step }, self.model.settle(party, transfer, step))
                } else {
                    if kind == 8 {
                        (party, earlier.memo) = (sender, dice.pick(&["", "", "other"]).into());
                    } else {
                        earlier = Transfer::new(id).reversing(Reversal::new(transfer, None, amount));
                        self.sent.push((party, earlier.clone()));
                    }
                    (Op::Transfer(earlier.clone()), self.model.send(party, &earlier))
                }
            }
            _ => {
                let transfer = dice.transfer(party, id, is_old);
                self.sent.push((party, transfer.clone()));
                let expected = self.model.send(party, &transfer);
                // Version 1 forgets some refusals.
                if is_old && expected.is_err_and(|code| code != "overdraft") {
                    self.model.refused.remove(&Ref::of(&public(party), &transfer.id));
                }
                (Op::Transfer(transfer), expected)
            }
        };
        let result = self.bank.ask(self.keys[party], op.clone());
        let got = if let OpResult::Value(_) = result {
            Ok(value_of::<Standing>(&result).status)
        } else {
            Err(code_of(&result))
        };
        assert_eq!(got, expected, "party {party}: {op:?}");
        self.past.push((self.bank.0.executor.tip().header.height.0, self.model.now, self.model.balances.clone()));
        got.map_or_else(String::from, |status| format!("{status:?}"))
    }

    fn pause(&mut self, dice: &mut Dice, is_old: bool) {
        let (length, name) = (dice.roll(3) as Millis, format!("x{}", dice.roll(PARTIES)));
        self.model.wait(length);
        self.bank.0.wait(length);
        match dice.roll(40) {
            _ if is_old => {}
            0 => {
                let change =
                    Change::ReplaceKey { old: public(self.keys[1]), new: public(self.keys[1] + 10), alone: false };
                assert_eq!(code_of(&self.bank.0.enact(change)), "ok");
                self.keys[1] += 10;
            }
            roll @ 1..12 => {
                let state = if roll == 1 { AccountState::Frozen } else { AccountState::Open };
                _ = if roll == 1 { self.model.frozen.insert(name.clone()) } else { self.model.frozen.remove(&name) };
                assert_eq!(self.bank.code(ADMIN, Op::SetState { name, state }), "ok");
            }
            _ => {}
        }
    }

    fn balances_at(&mut self, party: usize, at: Moment) -> BTreeMap<String, Amount> {
        let all = Op::Accounts { prefix: String::new(), from: String::new(), at, limit: 9 };
        let page: AccountPage = value_of(&self.bank.ask(self.keys[party], all));
        page.accounts.into_iter().map(|account| (account.name, account.balance)).collect()
    }

    fn compare_books(&mut self) {
        for name in names() {
            let ask = |run: &mut Self, party: usize| run.bank.ask(run.keys[party], Op::Account { name: name.clone() });
            let account: ledger::Account = value_of(&ask(self, owner(&name)));
            assert_eq!((account.balance, account.held), (self.model.balances[&name], self.model.held(&name)), "{name}");
            assert_eq!(code_of(&ask(self, if owner(&name) == 1 { 2 } else { 1 })), "permission_denied");
            self.compare_statement(&name);
        }
        for (height, time, balances) in self.past.clone().into_iter().step_by(7) {
            assert_eq!(self.balances_at(ADMIN, Moment::NOW.by_height(height)), balances);
            let mut last = self.past.iter().rfind(|(_, its, _)| *its <= time).unwrap().2.clone();
            last.retain(|name, _| owner(name) == 1);
            assert_eq!(self.balances_at(1, Moment::NOW.by_time(time)), last);
        }
    }

    /// Of the middle of the run, in small pages.
    fn compare_statement(&mut self, name: &str) {
        let [first, last] = [1, 7].map(|eighths| self.past[eighths * self.past.len() / 8].clone());
        let period = Period { after: Moment::NOW.by_height(first.0), until: Moment::NOW.by_height(last.0) };
        let (mut from, mut balance) = (None, first.2[name]);
        loop {
            let page: StatementPage =
                value_of(&self.bank.ask(ADMIN, Op::Statement { name: name.into(), period, from, limit: 5 }));
            assert_eq!(page.opening, first.2[name]);
            for entry in page.entries {
                balance += entry
                    .transfer
                    .legs
                    .iter()
                    .map(|leg| if leg.to == name { leg.amount } else { -leg.amount })
                    .sum::<Amount>();
                assert_eq!(balance, entry.balance);
            }
            from = page.next;
            if from.is_none() {
                return assert_eq!(balance, last.2[name]);
            }
        }
    }

    fn compare_events(&mut self) {
        for party in 0..PARTIES {
            let events: Vec<Event> =
                value_of(&self.bank.ask(self.keys[party], Op::Events { party: None, from: 1, limit: 1000 }));
            assert!(events.iter().zip(1..).all(|(event, number)| event.number == number));
            let about = |event: Event| event.transfer.map(|(sender, it)| (party, Ref::of(&sender, &it.id), event.kind));
            let is_new = |(whose, transfer, _): &(usize, Ref, _)| *whose == party && !self.old.contains(transfer);
            let mut told = Vec::from_iter(events.into_iter().filter_map(about).filter(is_new));
            let mut expected = Vec::from_iter(self.model.events.iter().copied().filter(is_new));
            [&mut told, &mut expected].into_iter().for_each(|events| events.sort_by_key(|(_, transfer, _)| *transfer));
            assert_eq!(told, expected);
        }
    }
}

#[test]
fn the_ledger_agrees_with_its_model() {
    let endings = RefCell::new(BTreeSet::new());
    let property = |rolls: Vec<u8>| {
        let (mut run, dice) = (Run::new(), &mut Dice(rolls.into_iter()));
        let old_steps = dice.roll(50);
        for step in 0..200 {
            if step == old_steps {
                run.upgrade();
            }
            endings.borrow_mut().insert(run.step(dice, step < old_steps));
            run.pause(dice, step < old_steps);
        }
        run.compare_books();
        run.compare_events();
        Ok(())
    };
    seeded(40).run(&prop::collection::vec(any::<u8>(), 4000).no_shrink(), property).unwrap();
    assert_eq!(endings.borrow().len(), 21, "some ending never came: {endings:?}");
}
