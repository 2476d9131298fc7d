//! Begins faults, and ends them.

use std::collections::BTreeSet;

use quorate_types::message::Change;
use quorate_types::{ReplicaId, Versions};
use rustix::process::Signal;

use super::{Lasting, Testnet, listed, printing_votes};
use crate::testnet::attack_client::{Attack, AttackClient};
use crate::testnet::fault::{Fault, LinkFault, Place, Upgraded, Who};
use crate::testnet::links::{Condition, End, Impairment, seconds_per_byte};
use crate::testnet::{TestnetError, name_of};

impl Testnet {
    pub(super) fn find(&self, who: Who) -> ReplicaId {
        let (members, leader) = (self.folder.cluster.members(), self.monitor.seen().leader());
        match who {
            Who::Id(id) => id,
            Who::Leader(after) => {
                let place = members.voters().position(|voter| Some(voter) == leader).unwrap_or(0) + usize::from(after);
                members.voters().nth(place % members.faults().voters()).expect("it is within their number")
            }
        }
    }

    pub(super) fn ends(&self, places: Option<&[Place]>) -> BTreeSet<End> {
        let end =
            |place: &Place| if let Place::Replica(who) = place { End::Replica(self.find(*who)) } else { End::Clients };
        let all = || (0..self.folder.shape.room).map(End::Replica).chain([End::Clients]).collect();
        places.map_or_else(all, |places| places.iter().map(end).collect())
    }

    fn impair(&mut self, number: usize, impairments: Vec<Impairment>) {
        self.relay.routes().links.impair(number, impairments);
        self.lasting.insert(number, Lasting::Links);
    }

    /// Returns which links they are, in words.
    fn spoil(&mut self, number: usize, sides: [&Option<Vec<Place>>; 2], condition: Condition) -> String {
        let [from, to] = sides.map(|side| self.ends(side.as_deref()));
        let name = |side: usize, ends| if sides[side].is_some() { listed(ends) } else { "all".into() };
        let words = format!("from {} to {}", name(0, &from), name(1, &to));
        self.impair(number, vec![Impairment { from, to, condition }]);
        words
    }

    /// Returns what was done, in words. `number` is the fault's own.
    pub async fn begin(&mut self, number: usize, fault: &Fault) -> Result<String, TestnetError> {
        Ok(match fault {
            Fault::Attack { replica, kind } => {
                let id = self.find(*replica);
                self.faulty.insert(id);
                self.lasting.insert(number, Lasting::Attack(id, *kind));
                self.stop(id, Signal::KILL).and_then(|()| self.start(id))?;
                format!("replica {id} attacks: {}", name_of(*kind))
            }
            Fault::ClientAttack(attack) => {
                if *attack == Attack::Hoard {
                    self.limit_attack_client().await?;
                }
                let attack_client = AttackClient::start(&self.programs.own, *attack, &self.folder)?;
                self.lasting.insert(number, Lasting::AttackClient(attack_client));
                self.publish();
                format!("a client attacks: {}", name_of(*attack))
            }
            Fault::Twin { replica, with } => self.begin_twin(number, self.find(*replica), with)?,
            Fault::Kill(who) => {
                let id = self.find(*who);
                self.lasting.insert(number, Lasting::Down([id].into()));
                self.stop(id, Signal::KILL).map(|()| format!("replica {id} is killed"))?
            }
            Fault::Pause(who) => {
                let id = self.find(*who);
                self.lasting.insert(number, Lasting::Paused(id));
                let _ = self.processes.signal(id, Signal::STOP);
                format!("replica {id} is frozen")
            }
            Fault::Restart(who) => {
                let id = self.find(*who);
                self.restart(id).map(|()| format!("replica {id} restarts"))?
            }
            Fault::Wipe(who) => {
                let id = self.find(*who);
                self.stop(id, Signal::KILL).and_then(|()| self.folder.wipe(id))?;
                self.disk_replaced(id).and_then(|()| self.start(id))?;
                format!("replica {id} loses its disk, and rejoins")
            }
            Fault::Rollback(who) => self.begin_rollback(number, self.find(*who))?,
            Fault::PowerCut { hosts } => self.begin_power_cut(number, hosts)?,
            Fault::Disk(disk) => self.begin_disk(number, disk)?,
            Fault::Rot { replica, store, bits } => self.rot(self.find(*replica), *store, *bits)?,
            Fault::Clock(clock) => self.begin_clock(number, clock)?,
            Fault::Upgrade(Upgraded::Replica(who)) => {
                let id = self.find(*who);
                self.upgraded.insert(id);
                self.restart(id).map(|()| format!("replica {id} restarts with the runner's program"))?
            }
            Fault::Downgrade(who) => {
                let id = self.find(*who);
                self.upgraded.remove(&id);
                self.restart(id).map(|()| format!("replica {id} restarts with its first program"))?
            }
            Fault::Upgrade(Upgraded::Rules) => {
                let newest = Versions::built_in();
                self.enact(Change::Upgrade(newest.clone())).await.map(|()| format!("the cluster runs {newest}"))?
            }
            Fault::Uplink { hosts, megabits } => {
                let ends = self.ends(hosts.as_deref());
                let whose = if hosts.is_some() { listed(&ends) } else { "all".into() };
                self.relay.routes().uplinks.cap(number, ends, *megabits);
                self.lasting.insert(number, Lasting::Uplinks);
                format!("uplinks of {whose}: {megabits} Mbit/s each")
            }
            Fault::Partition(side) => {
                let side = self.ends(Some(side));
                let (rest, words) = (&self.ends(None) - &side, format!("{} partitioned from the rest", listed(&side)));
                let ways = [(side.clone(), rest.clone()), (rest, side)];
                self.impair(number, ways.map(|(from, to)| Impairment { from, to, condition: Condition::CUT }).into());
                words
            }
            Fault::Cut { from, to } => format!("nothing passes {}", self.spoil(number, [from, to], Condition::CUT)),
            Fault::Link(link) => self.begin_link(number, link),
            Fault::Add(seat) => self.add(*seat).await.map(|id| format!("replica {id} is added"))?,
            Fault::Remove(who) => {
                let id = self.find(*who);
                self.enact(Change::Remove(id)).await.map(|()| format!("replica {id} is removed"))?
            }
            Fault::SetMode(mode) => self.enact(Change::SetMode(*mode)).await.map(|()| format!("switch to {mode}"))?,
        })
    }

    fn begin_link(&mut self, number: usize, link: &LinkFault) -> String {
        let &LinkFault { ref from, ref to, loss_percent, delay, jitter, megabits } = link;
        let seconds_per_byte = megabits.map_or(0.0, seconds_per_byte);
        let links =
            self.spoil(number, [from, to], Condition { loss: loss_percent / 100.0, delay, jitter, seconds_per_byte });
        let effects = [
            (loss_percent > 0.0).then(|| format!("{loss_percent}% loss")),
            (!delay.is_zero()).then(|| format!("{delay:?} delay")),
            (!jitter.is_zero()).then(|| format!("{jitter:?} jitter")),
            megabits.map(|rate| format!("{rate} Mbit/s")),
        ];
        format!("links {links}: {}", Vec::from_iter(effects.into_iter().flatten()).join(", "))
    }

    fn begin_rollback(&mut self, number: usize, id: ReplicaId) -> Result<String, TestnetError> {
        let copy = self.processes.while_frozen(id, || self.folder.copy_data(id))??;
        self.lasting.insert(number, Lasting::Rollback(id, copy));
        Ok(format!("replica {id}'s disk is copied, and rolled back to that copy at the end"))
    }

    fn begin_twin(&mut self, number: usize, id: ReplicaId, with: &[Who]) -> Result<String, TestnetError> {
        if self.twins.pid(id).is_some() {
            return Err(TestnetError::Other(format!("replica {id} has a twin already")));
        }
        let peers = BTreeSet::from_iter(with.iter().map(|&who| self.find(who)));
        let words = format!("replica {id} has a twin, which talks to {peers:?}");
        self.faulty.insert(id);
        self.folder.prepare_twin(id)?;
        let output = self.twins.start_as(id, &mut printing_votes(&self.programs.own), &["--twin"])?.stdout.take();
        self.votes.follow(id, false, output.expect("it is piped"));
        self.relay.routes().twins.insert(id, peers);
        self.lasting.insert(number, Lasting::Twin(id));
        self.publish();
        Ok(words)
    }

    pub fn end(&mut self, number: usize) -> Result<(), TestnetError> {
        self.monitor.sample();
        match self.lasting.remove(&number) {
            Some(Lasting::Links) => self.relay.routes().links.impair(number, Vec::new()),
            Some(Lasting::Uplinks) => self.relay.routes().uplinks.lift(number),
            Some(Lasting::Rollback(id, copy)) => {
                self.stop(id, Signal::KILL)?;
                self.folder.roll_back(id, copy.path())?;
                self.disk_replaced(id).and_then(|()| self.start(id))?;
            }
            Some(Lasting::Attack(id, _)) => self.stop(id, Signal::KILL).and_then(|()| self.start(id))?,
            Some(Lasting::Twin(id)) => {
                self.relay.routes().twins.remove(&id);
                self.twins.stop(id, Signal::KILL)?;
            }
            Some(Lasting::Down(ids)) => ids.into_iter().try_for_each(|id| self.start(id))?,
            Some(Lasting::Hosts { stopped }) => self.end_host_fault(number, &stopped)?,
            Some(Lasting::Paused(id)) => drop(self.processes.signal(id, Signal::CONT)),
            Some(Lasting::AttackClient(_)) | None => {}
        }
        self.publish();
        Ok(())
    }

    /// Ends every fault. Liars and twins may carry on.
    pub fn heal(&mut self, liars_too: bool) -> Result<(), TestnetError> {
        let ends = |lasting: &Lasting| liars_too || !matches!(lasting, Lasting::Attack(..) | Lasting::Twin(_));
        let numbers = Vec::from_iter(self.lasting.iter().filter(|(_, it)| ends(it)).map(|(&number, _)| number));
        numbers.into_iter().try_for_each(|number| self.end(number))
    }

    /// The disks stay.
    pub fn halt(&mut self) -> Result<(), TestnetError> {
        self.launched = false;
        (0..self.replicas).try_for_each(|id| self.stop(id, Signal::KILL))?;
        self.heal(true)
    }
}
