//! The steps that a Paxos voter might take.

use quorate_model::paxos::{Message, Replica, Step};
use quorate_model::{Epoch, Slot, View, Vote, Voter};

use crate::cluster::{Bounds, Explored};

impl Explored for Replica {
    fn candidates(&self, epoch: &Epoch<Self>, bounds: &Bounds) -> Vec<Step> {
        let (mut steps, view) = (Vec::new(), self.promised);
        // It may know of any of the decided slots, or of none.
        let known = self.stable..=if bounds.checkpoints { bounds.slot } else { self.stable };
        for ballot in view + View::from(!bounds.repeats_promises || view == 0)..=bounds.view {
            steps.extend(known.clone().map(|decided| Step::Promise { ballot, decided }));
        }
        for slot in bounds.slots(&epoch.rules) {
            for vote in (1..=bounds.value).map(|value| Vote { slot, view, value }) {
                steps.extend([Step::Propose(vote), Step::Accept(vote)]);
                steps.extend(bounds.leases.then_some(Step::Announce(slot, vote.value)));
            }
            steps.extend(bounds.checkpoints.then_some(Step::Stabilize(slot)));
        }
        if bounds.leases {
            steps.extend([Step::Grant(view), Step::Lapse, Step::Resign]);
        }
        steps
    }

    /// A leader knows nothing of what its voters have promised since they granted its lease.
    fn reads_are_fresh(voters: &[&Self], epoch: &Epoch<Self>, _: &Bounds) -> bool {
        let announced = epoch.sent_from(Message::Decided(0, 0)).filter_map(|(_, message)| match message {
            Message::Decided(slot, _) => Some(*slot),
            _ => None,
        });
        let Some(announced) = announced.max() else { return true };
        let grants = |leader: &Self| voters.iter().filter(|voter| voter.granted.contains(&leader.promised)).count();
        let holds_lease = |leader: &Self| grants(leader) >= epoch.rules.quorum;
        !voters.iter().any(|leader| holds_lease(leader) && leader.read(announced - 1, epoch).is_ok())
    }

    fn reboot(&mut self, bounds: &Bounds) {
        self.restart();
        self.bound &= !bounds.forgets_leases;
    }

    fn view(&self) -> View {
        self.promised
    }

    fn stable(&self) -> Slot {
        self.stable
    }
}
