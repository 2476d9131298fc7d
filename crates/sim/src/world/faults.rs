//! Begins and ends faults.

use quorate_replica::Input;
use quorate_types::Duty;

use super::World;
use crate::fault::{Fault, HostId, Hosts, Traffic};
use crate::host::Host;

impl World {
    /// The fault lasts until [`Self::end`] is given the same number.
    pub fn begin(&mut self, number: usize, fault: Fault) {
        let voters = self.hosts.iter().filter_map(Host::status).filter(|status| status.duty == Duty::Voter);
        let latest = voters.max_by_key(|status| (status.epoch, status.leadership.view));
        let leader = latest.map_or(0, |status| HostId::from(status.leadership.leader));
        let fault = match fault {
            Fault::CrashLeader => Fault::Crash { hosts: Hosts::of([leader]) },
            Fault::CrashFollowers => {
                Fault::Crash { hosts: Hosts::of((0..self.hosts.len()).filter(|&host| host != leader)) }
            }
            Fault::IsolateLeader { with } => Fault::Partition { side: Hosts(with.0 | 1 << leader) },
            Fault::StopLeader => {
                self.turn(leader, Input::Shutdown);
                Fault::CrashAfterSending { host: leader, traffic: Traffic::Heartbeat }
            }
            Fault::HandOver => {
                self.turn(leader, Input::Shutdown);
                fault
            }
            Fault::Reconnect { host } => {
                self.reconnect_users(host);
                fault
            }
            Fault::Wipe { host, restored } if self.wipe_if_borne(host, restored) => {
                Fault::Crash { hosts: Hosts::of([host]) }
            }
            Fault::Rollback { host, copy, running } => {
                let copied = self.copy_disk(host, copy, running);
                self.copies.extend(copied.map(|copied| (number, copied)));
                fault
            }
            Fault::Rot { host, state } => {
                self.rot_if_borne(host, state);
                fault
            }
            Fault::Leap { .. } => {
                self.checkers.leapt();
                fault
            }
            Fault::Change(amendment) => {
                self.operator.wanted.push_back(amendment);
                fault
            }
            other => other,
        };
        self.faults.begin(number, fault);
        if let Fault::Crash { hosts } = fault {
            (0..self.hosts.len()).filter(|&host| hosts.has(host)).for_each(|host| self.crash(host));
        }
    }

    pub fn end(&mut self, number: usize) {
        let Some(fault) = self.faults.end(number) else { return };
        self.trace.fault(self.now, format!("fault {number} ends"));
        if let (Fault::Rollback { host, copy, .. }, Some(copied)) = (fault, self.copies.remove(&number)) {
            self.roll_back_if_borne(host, copy, copied);
        }
        for host in 0..self.hosts.len() {
            let stopped = match fault {
                Fault::Crash { hosts } => hosts.has(host),
                Fault::CrashAfterSending { host: victim, .. } | Fault::FailedSync { host: victim, .. } => {
                    victim == host
                }
                _ => false,
            };
            if stopped && !self.faults.keeps_down(host) {
                self.start(host);
            }
        }
    }
}
