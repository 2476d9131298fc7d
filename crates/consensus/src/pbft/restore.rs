//! Starts a core from its records, so that it stands by every vote that it may have sent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_types::Height;
use quorate_types::crypto::Signer;
use quorate_types::membership::Membership;

use super::failure_detector::FailureDetector;
use super::{Message, NewViewSelection, Pbft, PbftRecord};
use crate::To;
use crate::bodies::Bodies;
use crate::watermarks::Watermarks;

impl Pbft {
    /// With no records, this is the start of the epoch's first view.
    pub fn restore(
        members: Arc<Membership>,
        signer: Signer,
        pipeline: u64,
        watermarks: Watermarks,
        records: Vec<crate::Record>,
    ) -> Self {
        let mut core = Self::new(members, signer, pipeline, watermarks);
        let (mut accepted, mut last_change, mut last_new_view) = (Vec::new(), None, None);
        for record in records {
            match record {
                crate::Record::Pbft(PbftRecord::Accepted(proposal)) => accepted.push(proposal),
                crate::Record::Pbft(PbftRecord::Prepared(prepared)) => {
                    let slot = prepared.vote().slot;
                    core.slot(slot).prepared = Some(prepared);
                }
                crate::Record::Pbft(PbftRecord::ViewChange { complaints, own }) => {
                    core.complaints = complaints.into_iter().map(|complaint| (complaint.signer, complaint)).collect();
                    last_change = Some(own);
                }
                crate::Record::Pbft(PbftRecord::NewView(new_view)) => last_new_view = Some(new_view),
                _ => {}
            }
        }

        core.view = last_new_view.as_ref().map_or(core.view, |new_view| new_view.body.view);
        // It may have sent this VIEW-CHANGE, which promised never to vote in an earlier view again.
        if let Some(own) = last_change.filter(|own| own.body.view > core.view) {
            (core.view, core.active) = (own.body.view, false);
            core.send(To::One(core.primary()), Message::ViewChange(own.clone()));
            core.own_view_change = Some(own);
            return core;
        }
        let view = core.view;
        let prepared = core.log.values().filter_map(|slot| Some(slot.prepared.as_ref()?.vote()));
        for vote in prepared.filter(|vote| vote.view == view).collect::<Vec<_>>() {
            core.send_commit(vote);
        }
        if let Some(new_view) = last_new_view {
            let selection = NewViewSelection::of(&core.members, view, &new_view.body.view_changes);
            core.enter(new_view, selection);
        }
        for proposal in accepted.into_iter().filter(|proposal| proposal.body.0.view == view) {
            core.proposed = core.proposed.max(proposal.body.0.slot);
            core.accept(proposal);
        }
        core
    }

    fn new(members: Arc<Membership>, signer: Signer, pipeline: u64, watermarks: Watermarks) -> Self {
        Self {
            failure_detector: FailureDetector::new(&members, signer.id()),
            view: members.first_view(),
            members,
            signer,
            pipeline,
            active: true,
            watermarks,
            log: BTreeMap::new(),
            bodies: Bodies::default(),
            last_reproposed: Height::ZERO,
            proposed: Height::ZERO,
            mistimed: None,
            complaints: BTreeMap::new(),
            view_changes: BTreeMap::new(),
            own_view_change: None,
            new_view: None,
            ticks: 0,
            lags: BTreeMap::new(),
            echoed: BTreeSet::new(),
            effects: VecDeque::new(),
        }
    }
}
