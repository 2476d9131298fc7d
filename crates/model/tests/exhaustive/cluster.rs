//! Voters with disks, which may restart at any moment, and the epochs that they pass through.

use std::sync::Arc;

use quorate_model::{Epoch, Id, NULL, Rules, Slot, Value, View, Voter};
use stateright::{Model, Property};

pub const AGREEMENT: &str = "no slot gets two batches";
pub const FRESH_READS: &str = "a read sees every write that a client may know of";
/// With more than one epoch, this batch ends the first.
const LAST: Value = 1;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub rules: Rules,
    /// The highest view, slot and batch. The empty batch is extra.
    pub view: View,
    pub slot: Slot,
    pub value: Value,
    pub checkpoints: bool,
    /// Otherwise each step is on disk at once.
    pub restarts: bool,
    pub leases: bool,
    /// A Paxos voter may answer one Prepare again, with what it has learnt since.
    pub repeats_promises: bool,
    pub epochs: usize,
    /// These two are flaws, which must be found.
    pub sends_before_sync: bool,
    pub forgets_leases: bool,
}

impl Bounds {
    pub fn new(rules: Rules, view: View, slot: Slot) -> Self {
        let (checkpoints, restarts, leases, repeats_promises, sends_before_sync, forgets_leases) = Default::default();
        Self {
            rules,
            view,
            slot,
            value: 2,
            checkpoints,
            restarts,
            leases,
            repeats_promises,
            epochs: 1,
            sends_before_sync,
            forgets_leases,
        }
    }

    pub fn slots(&self, rules: &Rules) -> impl Iterator<Item = Slot> + Clone + use<> {
        rules.start + 1..=self.slot
    }
}

/// What the search must know of a protocol.
pub trait Explored: Voter<Step: Send + Sync, Message: Send + Sync> + Send + Sync + 'static {
    /// They must include every step within the bounds that its guards allow, and that changes anything.
    fn candidates(&self, epoch: &Epoch<Self>, bounds: &Bounds) -> Vec<Self::Step>;
    fn reads_are_fresh(voters: &[&Self], epoch: &Epoch<Self>, bounds: &Bounds) -> bool;
    fn reboot(&mut self, _: &Bounds) {
        self.restart();
    }
    fn view(&self) -> View;
    fn stable(&self) -> Slot;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Host<V: Voter> {
    id: Id,
    epoch: usize,
    memory: V,
    /// While that differs from its memory: what is on its disk, and the messages that wait for the sync.
    unsynced: Option<(V, Vec<V::Message>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State<V: Voter> {
    /// The honest ones.
    hosts: Vec<Arc<Host<V>>>,
    epochs: Vec<Arc<Epoch<V>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action<S> {
    Take(usize, S),
    Sync(usize),
    Restart(usize),
    /// Every voter signs its checkpoint at once, since a signature only allows more steps.
    Execute(usize, Slot, Value),
    /// It frees its votes, and never casts another in the epoch that it leaves.
    NextEpoch(usize),
}

pub struct Cluster<V>(pub Bounds, pub std::marker::PhantomData<V>);

impl<V: Explored> State<V> {
    fn host(&mut self, at: usize) -> (&mut Host<V>, &mut Arc<Epoch<V>>) {
        let host = Arc::make_mut(&mut self.hosts[at]);
        let epoch = &mut self.epochs[host.epoch];
        (host, epoch)
    }

    /// Those beyond an epoch's last slot do not count.
    fn decisions(&self) -> Vec<(Slot, Value)> {
        let counts = |epoch: &Epoch<V>, slot| !epoch.has_ended() || slot <= epoch.executed();
        let decided = self.epochs.iter().flat_map(|it| it.decided().iter().filter(move |(slot, _)| counts(it, *slot)));
        decided.copied().collect()
    }
}

impl<V: Explored> Model for Cluster<V> {
    type State = State<V>;
    type Action = Action<V::Step>;

    fn init_states(&self) -> Vec<State<V>> {
        let rules = self.0.rules;
        let host = |id| Arc::new(Host { id, epoch: 0, memory: V::new(id, &rules), unsynced: None });
        let hosts = (0..rules.voters).filter(|&id| !rules.lies(id)).map(host).collect();
        vec![State { hosts, epochs: vec![Arc::new(Epoch::new(rules))] }]
    }

    fn actions(&self, state: &State<V>, actions: &mut Vec<Self::Action>) {
        let bounds = &self.0;
        for (at, host) in state.hosts.iter().enumerate() {
            let epoch = &state.epochs[host.epoch];
            // Nobody can see a step that is not synced, so a second would show nothing new.
            if host.unsynced.is_none() || bounds.sends_before_sync {
                let allowed = |step: &V::Step| host.memory.clone().take(step, epoch).is_ok();
                let steps = host.memory.candidates(epoch, bounds).into_iter().filter(allowed);
                actions.extend(steps.map(|step| Action::Take(at, step)));
            }
            if bounds.restarts || bounds.leases {
                actions.extend([Action::Sync(at), Action::Restart(at)]);
            }
            actions.extend((host.epoch + 1 < state.epochs.len()).then_some(Action::NextEpoch(at)));
        }
        for (number, epoch) in state.epochs.iter().enumerate().filter(|_| bounds.checkpoints || bounds.epochs > 1) {
            actions.extend(epoch.decided().iter().map(|&(slot, value)| Action::Execute(number, slot, value)));
        }
    }

    fn next_state(&self, before: &State<V>, action: Self::Action) -> Option<State<V>> {
        let (bounds, mut state) = (&self.0, before.clone());
        let send = |epoch: &mut Arc<Epoch<V>>, by, messages: Vec<_>| {
            messages.into_iter().for_each(|message| Arc::make_mut(epoch).send(by, message))
        };
        match action {
            Action::Take(at, step) => {
                let (host, epoch) = state.host(at);
                let disk = bounds.restarts.then(|| host.memory.clone());
                let mut messages = host.memory.take(&step, epoch).ok()?;
                if let Some(disk) = disk.filter(|disk| *disk != host.memory) {
                    host.unsynced
                        .get_or_insert((disk, messages.extract_if(.., |_| !bounds.sends_before_sync).collect()));
                }
                send(epoch, host.id, messages);
            }
            Action::Sync(at) => {
                let (host, epoch) = state.host(at);
                send(epoch, host.id, host.unsynced.take()?.1);
            }
            Action::Restart(at) => {
                let (host, _) = state.host(at);
                host.unsynced.take().into_iter().for_each(|(disk, _)| host.memory = disk);
                host.memory.reboot(bounds);
            }
            Action::Execute(number, slot, value) => {
                let is_last = value == LAST && state.epochs.len() < bounds.epochs;
                let epoch = Arc::make_mut(&mut state.epochs[number]);
                epoch.execute(slot, value, is_last).ok()?;
                state.hosts.iter().try_for_each(|host| epoch.checkpoint(host.id, slot)).ok()?;
                state.epochs.extend(is_last.then(|| Arc::new(Epoch::new(Rules { start: slot, ..bounds.rules }))));
            }
            Action::NextEpoch(at) => {
                let Host { id, epoch, .. } = *state.hosts[at];
                let memory = V::new(id, &state.epochs[epoch + 1].rules);
                state.hosts[at] = Arc::new(Host { id, epoch: epoch + 1, memory, unsynced: None });
            }
        }
        (state != *before).then_some(state)
    }

    /// Those that are only sometimes true show that the bounds leave room for what they are meant to cover.
    fn properties(&self) -> Vec<Property<Self>> {
        let bounds = &self.0;
        let mut properties = vec![
            Property::always(AGREEMENT, |_, state: &State<V>| state.decisions().is_sorted_by(|a, b| a.0 < b.0)),
            Property::always(FRESH_READS, |cluster: &Self, state: &State<V>| {
                let voters = Vec::from_iter(state.hosts.iter().map(|host| &host.memory));
                cluster.0.epochs > 1 || V::reads_are_fresh(&voters, &state.epochs[0], &cluster.0)
            }),
            Property::sometimes("the last slot is decided", |cluster: &Self, state: &State<V>| {
                state.decisions().iter().any(|&(slot, value)| slot == cluster.0.slot && value != NULL)
            }),
            Property::sometimes("every voter is in the last view", |cluster: &Self, state: &State<V>| {
                state.hosts.iter().all(|host| host.memory.view() == cluster.0.view)
            }),
        ];
        properties.extend((bounds.rules.liars != 0 && bounds.view > 0 && bounds.rules.window > 1).then(|| {
            Property::sometimes("a gap is filled", |_, state: &State<V>| state.decisions().contains(&(1, NULL)))
        }));
        properties.extend(
            bounds.checkpoints.then(|| {
                Property::sometimes("votes are freed", |_, state: &State<V>| state.hosts[0].memory.stable() > 0)
            }),
        );
        properties.extend((bounds.epochs > 1).then(|| {
            Property::sometimes("two epochs decide one slot differently", |_, state: &State<V>| {
                let rivals = |next: &Arc<Epoch<V>>| {
                    let differs =
                        |new: &(Slot, Value)| state.epochs[0].decided().iter().any(|old| old.0 == new.0 && old != new);
                    next.decided().iter().any(differs)
                };
                state.epochs.get(1).is_some_and(rivals)
            })
        }));
        properties
    }
}
