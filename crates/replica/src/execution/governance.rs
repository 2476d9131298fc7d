//! Enacts what the admins have approved, and lets a member rejoin or take over. Each may end the epoch with its block.

use quorate_app::{SYSTEM, State};
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_PROPOSAL_LIFETIME;
use quorate_types::membership::Membership;
use quorate_types::message::{Approvals, Change, Governance, Proposal, Rejection, Rejoin, Rights};
use quorate_types::{Epoch, Height, Names, ReplicaId, Timestamp, codec};

use super::amendments::{amended, taken_over};
use super::operations::Caller;
use super::{BlockContext, Executor, required_signers};

/// Within the system's keys.
const TABLE: u8 = 3;

pub(super) fn state_key() -> Vec<u8> {
    quorate_app::state_key(SYSTEM, &[TABLE])
}

impl Executor {
    /// With this block's changes so far.
    pub(super) fn governance(&self, context: &mut BlockContext<'_>) -> Governance {
        let stored = context.state.load::<Governance>(&state_key());
        stored
            .filter(|stored| stored.cluster == self.members().cluster())
            .unwrap_or_else(|| self.access.governance().clone())
    }

    pub(super) fn enact(
        &self,
        context: &mut BlockContext<'_>,
        proposal: Proposal,
        approvals: &Approvals,
    ) -> Result<Vec<u8>, Rejection> {
        let mut governance = self.governance(context);
        check_approvals(self.members(), &governance, &proposal, approvals)?;
        self.check_expiry(&proposal, context.date)?;
        // Its approvers would be judged by a charter that nobody has run under yet.
        if governance.charter != *self.members().charter() {
            return Err(Rejection::new("stale_proposal", "another change is ending the epoch; submit it again"));
        }
        let clients = if proposal.change.ends_the_epoch() { Names::new() } else { proposal.names.clone() };
        context.require_room_for(&clients)?;
        let BlockContext { state, added_keys, .. } = context;
        let mut rights =
            |what, how| self.access.change(state, added_keys, what, how).map(|rights| codec::encode(&rights));
        let result = match proposal.change {
            Change::Grant(key, permits) => rights((key, permits), Rights::grant)?,
            Change::Revoke(key, permits) => rights((key, permits), Rights::revoke)?,
            Change::Run(app, operation) => {
                self.run_application(context, &Caller { admin: true, ..Caller::NOBODY }, app, &operation)?
            }
            Change::SetAllowance(key, mib_per_hour) => self.set_allowance(context, key, mib_per_hour)?,
            Change::ReplaceKey { old, new, alone } => self.replace_key(context, (old, new), alone)?,
            Change::NameClients => Vec::new(),
            Change::Deploy { name, digest, argument } => self.deploy(context, name, digest, &argument)?,
            Change::Disable(name) => context.disable(name)?,
            ref change => {
                let next = amended(self.members(), governance.highest_id, &proposal)?;
                if self.members().version() >= 2 {
                    required_signers::check(self.members(), &next, change, approvals)?;
                }
                adopt(&mut governance, &next, context.height);
                codec::encode(&governance.epoch)
            }
        };
        context.set_names(&clients)?;
        governance.serial += 1;
        context.state.set(&state_key(), Some(codec::encode(&governance)));
        Ok(result)
    }

    /// With a threshold of 1 an old approval gives nobody any power, since its submitter could approve afresh.
    fn check_expiry(&self, proposal: &Proposal, date: Timestamp) -> Result<(), Rejection> {
        let expired = |why| Err(Rejection::new("expired_proposal", why));
        match proposal.expiry {
            None if self.members().version() >= 2 && self.members().charter().threshold > 1 => {
                expired("the proposal has no expiry, and these rules need one")
            }
            Some(expiry) if expiry < date => expired("the proposal has expired"),
            Some(expiry) if expiry - date > MAX_PROPOSAL_LIFETIME => {
                Err(Rejection::invalid("the proposal's expiry is more than 30 days ahead"))
            }
            _ => Ok(()),
        }
    }

    /// The learner's request shows that it is running and has caught up, so the new voters have a quorum if the old had.
    /// It voids the approvals that are going round, or one to remove the learner would remove a voter.
    pub(super) fn take_over(
        &self,
        context: &mut BlockContext<'_>,
        caller: &PublicKey,
        reached: Epoch,
    ) -> Result<(), Rejection> {
        let (members, mut governance) = (self.members(), self.governance(context));
        let next = members.id_of(caller).map(|id| taken_over(members, id));
        let next = next.ok_or_else(|| Rejection::denied("only a member can take over"))??;
        // Two epochs behind, it would take no block from the member that leaves, which may be alone in having them.
        if reached != members.epoch() || governance.charter != *members.charter() {
            return Err(Rejection::new("stale_proposal", "the epoch has ended since, or another change is ending it"));
        }
        adopt(&mut governance, &next, context.height);
        governance.serial += 1;
        context.state.set(&state_key(), Some(codec::encode(&governance)));
        Ok(())
    }

    /// A learner has no vote in this epoch, so its rejoin need not end it.
    pub(super) fn rejoin(
        &self,
        context: &mut BlockContext<'_>,
        caller: &PublicKey,
        nonce: [u8; 16],
        after: Option<[u8; 16]>,
    ) -> Result<(), Rejection> {
        let (members, mut governance) = (self.members(), self.governance(context));
        let id = members.id_of(caller).filter(|&id| governance.charter.key(id).is_some());
        let id = id.ok_or_else(|| Rejection::denied("only a member can rejoin"))?;
        let last = governance.rejoins.get(&id).copied();
        if last.is_some_and(|last| last.nonce == nonce) {
            return Ok(());
        }
        if last.map(|last| last.nonce) != after {
            return Err(Rejection::new("stale_rejoin", "this member has rejoined since"));
        }
        let mut rejoin = Rejoin {
            nonce,
            votes_from: members.epoch().next(),
            rests_until: last.map_or(Timestamp::ZERO, |last| last.rests_until),
        };
        if members.is_voter(id) {
            if context.time < rejoin.rests_until {
                return Err(Rejection::new("too_soon", "this member has rejoined within the last rejoin_period"));
            }
            rejoin.rests_until = context.time.saturating_add(members.rules().rejoin_period);
            (governance.epoch, governance.start) = (rejoin.votes_from, context.height);
        }
        governance.rejoins.insert(id, rejoin);
        context.state.set(&state_key(), Some(codec::encode(&governance)));
        Ok(())
    }
}

fn adopt(governance: &mut Governance, next: &Membership, start: Height) {
    governance.highest_id = next.all().map(|(id, _)| id).fold(governance.highest_id, ReplicaId::max);
    governance.rejoins.retain(|&id, _| next.charter().key(id).is_some());
    (governance.epoch, governance.start) = (next.epoch(), start);
    governance.charter = next.charter().clone();
}

pub fn check_approvals(
    members: &Membership,
    governance: &Governance,
    proposal: &Proposal,
    approvals: &Approvals,
) -> Result<(), Rejection> {
    if proposal.cluster != governance.cluster {
        return Err(Rejection::invalid(format_args!("the proposal is for another cluster, {:.16}", proposal.cluster)));
    }
    if proposal.serial != governance.serial {
        let (made, now) = (proposal.serial, governance.serial);
        let why = format!("the proposal is stale: it follows {made} enacted proposals, and there have been {now}");
        return Err(Rejection::new("stale_proposal", why));
    }
    let amends = members.version() >= 2 && proposal.change.ends_the_epoch();
    let next = amends.then(|| amended(members, governance.highest_id, proposal)).transpose()?;
    proposal.check_approvals(
        &governance.charter,
        approvals,
        &next.as_ref().map(required_signers::needed_keys).unwrap_or_default(),
    )
}
