//! The people who run a simulated cluster: they change it, hand out its file, and replace lost disks.
//!
//! They never take it beyond the faults that it tolerates, since nothing would then be promised.

use std::collections::VecDeque;

use quorate_replica::execution::{amended, required_signers, taken_over};
use quorate_types::membership::{Lease, Membership, Mode, Rules};
use quorate_types::message::{Change, Proposal, RequestId, SYSTEM, SystemOp};
use quorate_types::proof::EpochChain;
use quorate_types::testing::key;
use quorate_types::{Address, Addresses, Duty, Epoch, Height, ReplicaId, codec};
use rand::Rng;

use super::World;
use crate::fault::{Amendment, HostId};
use crate::plan::Role;

/// User 0, as the genesis has it.
pub const ADMIN: usize = 0;

#[derive(Default)]
pub struct Operator {
    pub wanted: VecDeque<Amendment>,
    /// The change that has been submitted, and the members that it leads to.
    pending: Option<(RequestId, Membership)>,
}

/// These members, and those that any of their learners may make of them by taking over.
fn outcomes_of(members: &Membership) -> Vec<Membership> {
    let learners = members.charter().extension.replaces.keys();
    let later = learners.filter_map(|&learner| taken_over(members, learner).ok()).flat_map(|next| outcomes_of(&next));
    later.chain([members.clone()]).collect()
}

impl World {
    /// At each of the admin's ticks.
    pub(super) fn operate(&mut self) {
        let answered = |id| self.users[ADMIN].requests[&id].is_some();
        self.operator.pending.take_if(|(id, _)| answered(*id));
        if !self.deploy_module()
            && self.operator.pending.is_none()
            && let Some(amendment) = self.operator.wanted.pop_front()
            && let Some(change) = self.change_for(amendment)
            && let Ok(next) = amended(&self.members, self.governance.highest_id, &self.proposal(change.clone()))
            && outcomes_of(&next).iter().all(|members| self.bears(members, None))
        {
            self.operator.pending = Some((self.enact(change), next));
        }
        if self.epoch_chain.newest().epoch() > Epoch::FIRST && self.rng.random_ratio(1, 3) {
            (0..self.hosts.len()).for_each(|host| self.attend_to(host));
            for user in 0..self.users.len() {
                if self.is_lost(self.users[user].epoch_chain(), None) {
                    self.lead_user_to(user, self.epoch_chain.clone());
                }
            }
        }
    }

    fn proposal(&self, change: Change) -> Proposal {
        Proposal::new(self.members.cluster(), self.governance.serial, change)
    }

    /// Submits a change with the one admin's approval, and as if every voter that it needs had just signed it.
    pub fn enact(&mut self, change: Change) -> RequestId {
        let proposal = self.proposal(change);
        let next = amended(&self.members, self.governance.highest_id, &proposal).ok();
        let next =
            next.filter(|next| self.members.version() >= 2 && required_signers::needs_voters(&self.members, next));
        let needed = next.as_ref().map(required_signers::needed_keys).unwrap_or_default();
        let keys = (0..self.plan.roles.len()).flat_map(|id| [key("replica", id), key("next replica", id)]);
        let signers = keys.filter(|key| needed.contains(&key.public())).chain([self.users[ADMIN].key.clone()]);
        let approvals = signers.map(|key| proposal.approve(&key)).collect();
        let operation = (SYSTEM, codec::encode(&SystemOp::Enact(proposal, approvals)));
        let request = self.sign_counted(ADMIN, &[operation], self.members.rules().usual_lifetime());
        self.submit(ADMIN, request.clone());
        request.id()
    }

    pub fn change_for(&self, amendment: Amendment) -> Option<Change> {
        Some(match amendment {
            Amendment::AddLearner | Amendment::Replace { .. } => {
                let id = self.governance.highest_id + 1;
                let spare = self.hosts.get(usize::from(id)).filter(|host| host.id() == id)?;
                let addresses = Addresses { peers: Address::loopback(2 * id), clients: Address::loopback(2 * id + 1) };
                match (amendment, spare.config.key.public()) {
                    (Amendment::Replace { host }, key) => {
                        Change::Replace { old: host as ReplicaId, id, key, addresses }
                    }
                    (_, key) => Change::AddLearner { id, key, addresses },
                }
            }
            Amendment::SetRules { checkpoint_interval, lease } => {
                let lease = Lease { length: lease, margin: lease / 10 };
                Change::SetRules(Rules { checkpoint_interval, lease, ..*self.members.rules() })
            }
            Amendment::Promote => Change::Promote(*self.members.charter().learners.keys().next_back()?),
            Amendment::Remove { host } => Change::Remove(host as ReplicaId),
            Amendment::RotateKey { host } if self.hosts[host].role != Role::Honest => return None,
            Amendment::RotateKey { host } => Change::RotateKey(host as ReplicaId, key("next replica", host).public()),
            Amendment::SwitchMode => {
                Change::SetMode(if self.members.mode() == Mode::Pbft { Mode::Paxos } else { Mode::Pbft })
            }
        })
    }

    /// Whether these members tolerate their liars and their lost disks, with one more that is about to be lost.
    fn bears(&self, members: &Membership, wiped: Option<HostId>) -> bool {
        let lies = |id: &ReplicaId| self.hosts[usize::from(*id)].role != Role::Honest;
        // A host that is to take over does so only once it runs.
        let takes_over = |id: &ReplicaId| members.epoch() > self.members.epoch().next() && !self.members.is_voter(*id);
        let out = |id: &ReplicaId| {
            let host = &self.hosts[usize::from(*id)];
            lies(id)
                || host.rejoining
                || host.rolled_back
                || host.rotted
                || (!host.installed && !takes_over(id))
                || wiped == Some(usize::from(*id))
        };
        let trusts_all = members.mode() == Mode::Paxos && self.hosts.iter().any(|host| host.role != Role::Honest);
        !trusts_all
            && members.voters().filter(lies).count() < members.faults().weak_quorum()
            && members.voters().filter(out).count() <= members.faults().tolerated()
    }

    pub(super) fn may_lose_disk(&self, host: HostId) -> bool {
        let machine = &self.hosts[host];
        // The epoch before may still have to decide its last block again.
        let at_stake =
            || self.checkers.epochs().rev().take(2).chain(self.operator.pending.as_ref().map(|(_, next)| next));
        let keys_settled = at_stake()
            .all(|members| members.all().all(|(id, key)| self.hosts[usize::from(id)].config.key.public() == key));
        // A rollback is known only to its witnesses, so none of them may lose a disk meanwhile.
        self.hosts.iter().all(|host| !host.rolled_back)
            && machine.installed
            && machine.role == Role::Honest
            && self.members.charter().key(machine.id()).is_some()
            && keys_settled
            && at_stake().flat_map(outcomes_of).all(|members| self.bears(&members, Some(host)))
    }

    /// False if the cluster could not bear it.
    pub(super) fn wipe_if_borne(&mut self, host: HostId, restored: bool) -> bool {
        let borne = self.may_lose_disk(host);
        if borne {
            self.wipe(host, restored);
        }
        borne
    }

    /// It stays down until it is started.
    pub fn wipe(&mut self, host: HostId, restored: bool) {
        self.crash(host);
        self.trace.note(self.now, host, "loses its disk".into());
        self.hosts[host].disk.prepare_to_rejoin(self.rng.random(), restored);
        self.hosts[host].rejoining = true;
    }

    /// Starts a new member, restarts one with its new key or a newer file, and may stop one that has left.
    fn attend_to(&mut self, host: HostId) {
        let (machine, newest) = (&self.hosts[host], self.epoch_chain.newest().clone());
        let Some(wanted) = newest.charter().key(machine.id()) else {
            let stable = self
                .honest_hosts()
                .filter_map(|host| host.status())
                .any(|its| its.epoch >= newest.epoch() && its.stable_checkpoint > Height::ZERO);
            if machine.installed && stable && self.rng.random_ratio(1, 20) {
                self.crash(host);
                self.hosts[host].installed = false;
            }
            return;
        };
        // With the new file it would no longer talk to a removed member, which may be alone in having the last block.
        let has_state = |(id, _)| self.hosts[usize::from(id)].status().is_some_and(|its| its.epoch >= newest.epoch());
        let lost = machine.peer_set().is_some_and(|peer_set| self.is_lost(&peer_set.epoch_chain, Some(machine.id())))
            && newest.all().filter(|&(id, _)| self.is_honest(id)).any(has_state);
        let (is_new, was_up) = (!machine.installed, machine.peer_set().is_some());
        // As `admin` says: nobody would let its new key in, to be told of that key.
        let mut others =
            newest.all().map(|(id, _)| id).filter(|&id| id != machine.id() && self.is_honest(id)).peekable();
        let told = others.peek().is_none() || others.any(|id| self.knows_newest(id) == Some(true));
        let rotated = machine.config.key.public() != wanted && told;
        if !(is_new || rotated || lost) {
            return;
        }
        if is_new {
            self.wipe(host, false);
        }
        self.crash(host);
        let (file, machine) = (self.as_file(), &mut self.hosts[host]);
        (machine.installed, machine.config.epoch_chain) = (true, file);
        if machine.config.key.public() != wanted {
            machine.config.key = key("next replica", host);
        }
        if was_up || is_new {
            self.start(host);
        }
    }

    /// What `admin` would write.
    fn as_file(&self) -> EpochChain {
        let mut file = EpochChain::new(self.epoch_chain.first().clone());
        // With more than f liars they may not follow, and the run fails by itself.
        let _ = file.extend(&self.epoch_chain.changes_through(Epoch::MAX));
        file.pin()
    }

    /// Whether it knows no honest member of the present cluster, and so needs to be handed the file.
    fn is_lost(&self, known: &EpochChain, me: Option<ReplicaId>) -> bool {
        let (theirs, newest) = (known.newest().charter(), self.epoch_chain.newest());
        let rekeyed = |(id, key)| {
            theirs.key(id).is_some_and(|old| old != key) && self.hosts[usize::from(id)].config.key.public() == key
        };
        // Those that had been told of a new key may have lost their disks since.
        let may_guide = |id| !newest.all().any(rekeyed) || self.knows_newest(id) != Some(false);
        let guide = |(id, key)| Some(id) != me && theirs.key(id) == Some(key) && self.is_honest(id) && may_guide(id);
        theirs.number < newest.charter().number && !newest.all().any(guide)
    }

    fn is_honest(&self, id: ReplicaId) -> bool {
        self.hosts[usize::from(id)].role == Role::Honest
    }

    /// `None` while it is down.
    fn knows_newest(&self, id: ReplicaId) -> Option<bool> {
        let its = self.hosts[usize::from(id)].peer_set()?.epoch_chain.newest();
        Some(its.charter().number >= self.epoch_chain.newest().charter().number)
    }

    pub(super) fn entered(&mut self, host: HostId, duty: Duty) {
        let machine = &mut self.hosts[host];
        let back = machine.rejoining && matches!(duty, Duty::Voter | Duty::Learner);
        machine.rejoining &= !back;
        self.marks.count_if(back && duty == Duty::Voter, "voter rejoined");
    }
}
