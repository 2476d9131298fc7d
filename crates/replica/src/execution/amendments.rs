//! What each change makes of the charter.

use quorate_types::ReplicaId;
use quorate_types::membership::{Charter, Membership};
use quorate_types::message::{Change, Proposal, Rejection};

/// The members of the next epoch. Its start is not known yet.
pub fn amended(members: &Membership, highest_id: ReplicaId, proposal: &Proposal) -> Result<Membership, Rejection> {
    let mut charter = members.charter().clone();
    let refuse = |why: String| Err(Rejection::invalid(why));
    match proposal.change.clone() {
        Change::AddLearner { id, .. } | Change::Replace { id, .. } if id <= highest_id => {
            return refuse(format!("a new member's id must be above {highest_id}, the highest there has been"));
        }
        Change::Promote(id)
        | Change::Remove(id)
        | Change::RotateKey(id, _)
        | Change::SetAddresses(id, _)
        | Change::Replace { old: id, .. }
            if charter.key(id).is_none() =>
        {
            return refuse(format!("replica {id} is not a member"));
        }
        // No program could ever run it, and a version is never taken back.
        Change::Upgrade(ref versions) if let Some((id, _)) = versions.0.range(1..quorate_app::FIRST_CUSTOM).next() => {
            return refuse(format!("application {id} has no version of its own"));
        }
        Change::AddLearner { id, key, addresses } => {
            charter.learners.insert(id, key);
            charter.addresses.insert(id, addresses);
        }
        Change::Replace { old, id, key, addresses } => {
            charter.learners.insert(id, key);
            charter.addresses.insert(id, addresses);
            charter.extension.replaces.insert(id, old);
        }
        Change::Promote(id) => promote(&mut charter, id),
        Change::Remove(id) => remove(&mut charter, id),
        Change::RotateKey(id, key) => {
            if members.is_voter(id) { &mut charter.voters } else { &mut charter.learners }.insert(id, key);
            let name = members.charter().key(id).and_then(|old| charter.extension.names.remove(&old));
            charter.extension.names.extend(name.map(|name| (key, name)));
        }
        Change::SetAddresses(id, addresses) => drop(charter.addresses.insert(id, addresses)),
        Change::SetAdmins { admins, threshold } => (charter.admins, charter.threshold) = (admins, threshold),
        Change::SetMode(mode) => charter.mode = mode,
        Change::Upgrade(versions) => charter.versions.raise(&versions),
        Change::SetRules(rules) if rules == *members.rules() => {}
        Change::SetRules(rules) => charter.extension.rules = Some(rules),
        Change::Grant(..) | Change::Revoke(..) | Change::Run(..) | Change::Retire | Change::SetAllowance(..) => {}
        Change::NameMembers | Change::NameClients | Change::ReplaceKey { .. } => {}
        Change::Deploy { .. } | Change::Disable(_) => {}
    }
    drop_former_names(&mut charter);
    charter.extension.names.extend(proposal.names.clone());
    if charter == *members.charter() {
        return Err(Rejection::new("no_change", "the cluster is like that already"));
    }
    following(members, charter)
}

/// The members once this learner has taken the place that the admins gave it.
pub fn taken_over(members: &Membership, learner: ReplicaId) -> Result<Membership, Rejection> {
    let mut charter = members.charter().clone();
    let old = charter.extension.replaces.get(&learner).copied();
    let old = old.ok_or_else(|| Rejection::denied("this member is to replace no other"))?;
    if members.is_voter(old) {
        promote(&mut charter, learner);
    }
    remove(&mut charter, old);
    drop_former_names(&mut charter);
    following(members, charter)
}

fn promote(charter: &mut Charter, id: ReplicaId) {
    charter.voters.extend(charter.learners.remove_entry(&id));
    charter.extension.replaces.remove(&id);
}

fn remove(charter: &mut Charter, id: ReplicaId) {
    charter.voters.remove(&id);
    charter.learners.remove(&id);
    charter.addresses.remove(&id);
    charter.extension.replaces.retain(|&new, &mut old| new != id && old != id);
}

fn drop_former_names(charter: &mut Charter) {
    let mut names = std::mem::take(&mut charter.extension.names);
    names.retain(|key, _| charter.has_key(key));
    charter.extension.names = names;
}

fn following(members: &Membership, mut charter: Charter) -> Result<Membership, Rejection> {
    charter.number += 1;
    let next = members.later(members.epoch().next(), members.start(), charter).map_err(Rejection::invalid)?;
    next.check_limits().map(|()| next).map_err(Rejection::invalid)
}
