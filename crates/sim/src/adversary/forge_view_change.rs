//! Sends VIEW-CHANGEs that hide what prepared, revive what was superseded, or invent certificates.
//!
//! It also complains early and often, so that there are view changes to spoil.

use std::collections::BTreeMap;

use quorate_consensus::Record;
use quorate_consensus::pbft::{self, Complaint, Message, Prepared, ViewChange};
use quorate_replica::{Action, Input};
use quorate_types::message::{Batch, PrePrepare, Prepare, Vote};
use quorate_types::{Height, View};
use rand::Rng;

use super::{Adversary, FaultyReplica, pbft_sent};

#[derive(Default)]
pub struct ForgeViewChange {
    /// The first certificate that it ever held for each slot.
    earliest: BTreeMap<Height, Prepared>,
}

impl Adversary for ForgeViewChange {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) && faulty.rng.random_ratio(1, 10) {
            let view = faulty.replica.status().leadership.view;
            faulty.send_pbft(faulty.others(), Message::Complaints(vec![faulty.sign(Complaint { view })]));
        }
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        if let Action::Persist(records) = &action {
            records.iter().for_each(|record| self.remember(record));
        }
        match pbft_sent(&action) {
            Some((to, Message::ViewChange(honest))) => {
                let forged = self.forge(honest.body.clone(), faulty);
                faulty.send_pbft(to.to_vec(), Message::ViewChange(faulty.sign(forged)));
            }
            _ => faulty.actions.push(action),
        }
    }
}

impl ForgeViewChange {
    fn remember(&mut self, record: &Record) {
        match record {
            Record::Pbft(pbft::PbftRecord::Prepared(prepared)) => {
                self.earliest.entry(prepared.vote().slot).or_insert(prepared.clone());
            }
            Record::Stable(stable) => self.earliest.retain(|&slot, _| slot > stable.body.height),
            _ => {}
        }
    }

    fn forge(&self, mut change: ViewChange, faulty: &mut FaultyReplica) -> ViewChange {
        match faulty.rng.random_range(0..7) {
            0 | 1 => change.prepared.clear(),
            2 | 3 => change.prepared = self.earliest.values().cloned().collect(),
            4 => change.stable.iter_mut().for_each(|stable| stable.body.height += 1),
            _ => change.prepared.iter_mut().for_each(|prepared| rewrite(prepared, change.view.previous(), faulty)),
        }
        change
    }
}

/// Right in every way but its signatures.
fn rewrite(prepared: &mut Prepared, view: View, faulty: &FaultyReplica) {
    let vote = Vote { view, digest: Batch::null().digest(), ..prepared.vote() };
    let (members, signature) = (faulty.members(), prepared.proposal.signature);
    (prepared.proposal.body, prepared.proposal.signer) = (PrePrepare(vote), members.primary(view));
    let backups = members.others(members.primary(view)).take(members.faults().quorum() - 1);
    (prepared.prepares.body, prepared.prepares.signatures) =
        (Prepare(vote), backups.map(|id| (id, signature)).collect());
}
