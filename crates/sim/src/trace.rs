//! A record of one run, for drawing. It is off unless asked for.

use quorate_consensus::Record;
use quorate_consensus::pbft::{Message, PbftRecord};
use quorate_replica::{CoreStep, PeerMessage};
use quorate_types::message::Vote;
use quorate_types::{Epoch, Event, Millis};

use crate::fault::{HostId, Traffic};

pub enum Item {
    /// With no arrival, it was lost.
    Message {
        from: HostId,
        to: HostId,
        traffic: Traffic,
        arrival: Option<Millis>,
    },
    Note {
        host: HostId,
    },
    Fault,
}

#[derive(Default)]
pub struct Trace(pub Option<Vec<(Millis, Item, String)>>);

impl Trace {
    pub fn message(
        &mut self,
        now: Millis,
        (from, to): (HostId, HostId),
        traffic: Traffic,
        delays: &[Millis],
        describe: impl FnOnce() -> String,
    ) {
        if let Some(items) = self.0.as_mut().filter(|_| traffic != Traffic::Heartbeat) {
            let arrival = delays.iter().min().map(|delay| now + delay);
            items.push((now, Item::Message { from, to, traffic, arrival }, describe()));
        }
    }

    pub fn note(&mut self, now: Millis, host: HostId, text: String) {
        self.0.iter_mut().for_each(|items| items.push((now, Item::Note { host }, text.clone())));
    }

    pub fn event(&mut self, now: Millis, host: HostId, event: Event) {
        if self.0.is_some() && !matches!(event, Event::Stale | Event::Busy | Event::Resent { .. }) {
            self.note(now, host, event.to_string());
        }
    }

    pub fn fault(&mut self, now: Millis, text: String) {
        self.0.iter_mut().for_each(|items| items.push((now, Item::Fault, text.clone())));
    }
}

pub fn describe(message: &PeerMessage) -> String {
    let vote = |name, Vote { view, slot, digest }| format!("{name} view {view}, slot {slot}, batch {digest:?}");
    match (message, message.as_pbft()) {
        (_, Some(Message::PrePrepare(proposal, _))) => vote("PRE-PREPARE", proposal.body.0),
        (_, Some(Message::Prepare(prepare))) => vote("PREPARE", prepare.body.0),
        (_, Some(Message::Commit(commit))) => vote("COMMIT", commit.body.0),
        (_, Some(Message::Decided(commits))) => vote("commit certificate", commits.body.0),
        (_, Some(Message::Complaints(complaints))) => {
            format!(
                "complaints (replica, view) {:?}",
                Vec::from_iter(complaints.iter().map(|c| (c.signer, c.body.view)))
            )
        }
        (_, Some(Message::ViewChange(change))) => {
            format!("VIEW-CHANGE to {}, with {} prepared", change.body.view, change.body.prepared.len())
        }
        (_, Some(Message::NewView(new))) => {
            format!("NEW-VIEW {}, with {} slots", new.body.view, new.body.proposals.len())
        }
        (PeerMessage::Checkpoint(vote), _) => format!("CHECKPOINT {}, state {:?}", vote.body.height, vote.body.state),
        (PeerMessage::Stable(stable), _) => format!("stable checkpoint {}", stable.body.height),
        (PeerMessage::Blocks(blocks), _) => format!("{} blocks", blocks.len()),
        (PeerMessage::HistoryProof(history_proof), _) => {
            format!("{} blocks of past epochs", history_proof.blocks.len())
        }
        (PeerMessage::EpochEnd(vote), _) => format!("epoch {} ends at block {}", vote.epoch, vote.body.height),
        (PeerMessage::EpochChanges(page), _) => format!("steps towards epoch {}", page.newest),
        (PeerMessage::Offer(offer), _) => format!("offer of snapshot {}", offer.header.height),
        (PeerMessage::Chunk(chunk), _) => format!("{} entries of snapshot {}", chunk.entries.len(), chunk.height),
        (PeerMessage::History { last, .. }, _) => format!("old blocks up to {last}"),
        (_, None) if let Some(message) = message.as_paxos() => format!("{message:?}"),
        (other, _) => format!("{other:?}"),
    }
}

/// As a verb and its object.
pub fn describe_step(epoch: Epoch, step: &CoreStep) -> String {
    let stored = match step {
        CoreStep::Send(message) => {
            return format!("sent {}", describe(&PeerMessage::Consensus(epoch, message.clone())));
        }
        CoreStep::Read(index) => return format!("took slot {} to be enough for a read", index.height),
        CoreStep::Confirmed(_) => return "answered a read".into(),
        CoreStep::Persist(Record::Pbft(record)) => match record {
            PbftRecord::Accepted(proposal) => format!("its acceptance of {:?}", proposal.body.0),
            PbftRecord::Prepared(prepared) => format!("a prepared certificate of {:?}", prepared.vote()),
            PbftRecord::ViewChange { own, .. } => format!("its VIEW-CHANGE to {}", own.body.view),
            PbftRecord::NewView(new) => format!("NEW-VIEW {}", new.body.view),
        },
        CoreStep::Persist(Record::Stable(stable)) => format!("stable checkpoint {}", stable.body.height),
        CoreStep::Persist(record) => format!("{record:?}"),
    };
    format!("stored {stored}")
}
