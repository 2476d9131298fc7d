//! The steps that a PBFT voter might take, with whatever its liar might have told it.

use std::collections::BTreeMap;

use quorate_model::pbft::{Message, Replica, Step, ViewChange, is_prepared, select};
use quorate_model::{Epoch, Id, NULL, Slot, View, Vote};

use crate::cluster::{Bounds, Explored};

impl Explored for Replica {
    fn candidates(&self, epoch: &Epoch<Self>, bounds: &Bounds) -> Vec<Step> {
        let (mut steps, view) = (Vec::new(), self.view);
        for slot in bounds.slots(&epoch.rules) {
            match self.accepted.get(&slot) {
                Some(&value) => steps.push(Step::Commit(Vote { slot, view, value })),
                None => steps.extend((1..=bounds.value).map(|value| Step::Accept(Vote { slot, view, value }))),
            }
            steps.extend(bounds.checkpoints.then_some(Step::Stabilize(slot)));
        }
        steps.extend((view + 1..=bounds.view).map(Step::ChangeView));
        for later in view + View::from(self.active)..=bounds.view {
            let openings =
                BTreeMap::from_iter(quorums(later, epoch, bounds).into_iter().map(|it| (select(later, &it), it)));
            steps.extend(openings.into_iter().map(|(new_view, changes)| Step::EnterView(new_view, changes)));
        }
        steps
    }

    /// Those that would answer from before a decided slot must be no quorum, even with the liars.
    fn reads_are_fresh(voters: &[&Self], epoch: &Epoch<Self>, _: &Bounds) -> bool {
        let behind = |slot: Slot| voters.iter().filter(|voter| voter.read(slot - 1).is_ok()).count();
        let liars = epoch.rules.voters - voters.len();
        epoch.decided().iter().all(|&(slot, _)| behind(slot) + liars < epoch.rules.quorum)
    }

    fn view(&self) -> View {
        self.view
    }

    fn stable(&self) -> Slot {
        self.stable
    }
}

/// Every quorum of VIEW-CHANGEs that could be put together.
fn quorums(view: View, epoch: &Epoch<Replica>, bounds: &Bounds) -> Vec<BTreeMap<Id, ViewChange>> {
    let (rules, first) = (&epoch.rules, Message::ViewChange(ViewChange { view, stable: 0, prepared: Vec::new() }));
    let mut changes = Vec::from_iter(epoch.sent_from(first).map_while(|(by, message)| match message {
        Message::ViewChange(change) if change.view == view => Some((by, change.clone())),
        _ => None,
    }));
    if changes.len() + (rules.liars.count_ones() as usize) < rules.quorum {
        return Vec::new();
    }
    for liar in (0..rules.voters).filter(|&id| rules.lies(id)) {
        changes.extend(lies(view, epoch, bounds).into_iter().map(|change| (liar, change)));
    }
    let mut sets = vec![BTreeMap::new()];
    for (by, change) in changes {
        let open = sets.iter().filter(|set| set.len() < rules.quorum && !set.contains_key(&by)).cloned();
        sets.extend(Vec::from_iter(open.map(|set| set.into_iter().chain([(by, change.clone())]).collect())));
    }
    sets.retain(|set| set.len() == rules.quorum);
    sets
}

/// Any stable checkpoint, and for each slot above it any certificate that exists, or none.
fn lies(view: View, epoch: &Epoch<Replica>, bounds: &Bounds) -> Vec<ViewChange> {
    let checkpoints = (epoch.rules.start..=bounds.slot).filter(|&slot| epoch.is_stable(slot));
    let mut lies = Vec::from_iter(checkpoints.map(|stable| ViewChange { view, stable, prepared: Vec::new() }));
    for slot in bounds.slots(&epoch.rules) {
        let votes = (0..view).flat_map(|view| (NULL..=bounds.value).map(move |value| Vote { slot, view, value }));
        let without = Vec::from_iter(lies.iter().filter(|lie| epoch.rules.in_window(lie.stable, slot)).cloned());
        for vote in votes.filter(|&vote| is_prepared(vote, epoch)) {
            lies.extend(
                without.iter().map(|lie| ViewChange { prepared: [&lie.prepared[..], &[vote]].concat(), ..*lie }),
            );
        }
    }
    lies
}
