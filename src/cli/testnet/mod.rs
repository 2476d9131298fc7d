//! `testnet`.

mod background;
mod run;

use std::io;
use std::path::PathBuf;

use background::{Home, Size};
use clap::{Subcommand, ValueEnum};

use super::runtime::{on_every_core, on_one_thread, unless_stopped};
use super::{Failure, Output, Target};
use crate::testnet::attack_client::{self, Attack};
use crate::testnet::control::Order;
use crate::testnet::{Fault, Place, Programs};

#[derive(Subcommand)]
pub enum Testnet {
    /// Play a scenario against real processes, and write a report; exit 1 on a violation
    Run {
        /// A TOML file of load, faults and expectations
        scenario: PathBuf,
        /// The folder for report.html, report.json, report.xml and the logs; the replicas' data is there until the run ends
        #[arg(long, value_name = "DIR", default_value = "report")]
        report: PathBuf,
        /// Another release, which the replicas run until an event upgrades them [default: this program]
        #[arg(long, value_name = "FILE")]
        program: Option<PathBuf>,
    },
    /// Start a testnet in the background, for an application of your own
    Up(Size),
    /// Restart a replica as an attacker, or start an attacking client
    #[command(after_help = attacks())]
    Attack {
        /// An id, leader, leader+1, or clients
        who: Place,
        /// One of the kinds below
        kind: String,
        #[command(flatten)]
        home: Home,
    },
    /// Cut these off from the rest
    Partition {
        /// Each an id, leader, leader+1, or clients
        #[arg(required = true, value_delimiter = ',')]
        side: Vec<Place>,
        /// Lose only what they send
        #[arg(long)]
        one_way: bool,
        #[command(flatten)]
        home: Home,
    },
    /// End every partition and attack
    Heal(Home),
    /// Stop the testnet, and delete its folder
    Down(Home),
    #[command(hide = true)]
    Serve(Size),
    #[command(hide = true)]
    AttackClient {
        attack: Attack,
        #[command(flatten)]
        target: Target,
    },
}

fn names<T: ValueEnum>() -> String {
    let values = T::value_variants().iter().filter_map(T::to_possible_value);
    Vec::from_iter(values.map(|value| value.get_name().to_owned())).join(", ")
}

fn attacks() -> String {
    format!("A replica's kinds: {}.\nA client's: {}.", names::<quorate_sim::adversary::Kind>(), names::<Attack>())
}

impl Testnet {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let program = std::env::current_exe().map_err(Failure::of_host)?;
        match self {
            Self::Run { scenario, report, program: other } => {
                let mut programs = Programs::only(&program);
                if let Some(other) = other {
                    programs = programs.beginning_with(&other)?;
                }
                on_every_core(unless_stopped(run::run(&programs, &scenario, &report, output)))
            }
            Self::Up(size) => size.start(&program, output),
            Self::Attack { who, kind, home } => {
                let fault = match who {
                    Place::Clients => Attack::from_str(&kind, true).map(Fault::ClientAttack),
                    Place::Replica(replica) => {
                        ValueEnum::from_str(&kind, true).map(|kind| Fault::Attack { replica, kind })
                    }
                };
                let unknown = |_| Failure::usage("there is no such attack", attacks());
                home.give(&Order::Begin(fault.map_err(unknown)?), output)
            }
            Self::Partition { side, one_way, home } => {
                let fault = if one_way { Fault::Cut { from: Some(side), to: None } } else { Fault::Partition(side) };
                home.give(&Order::Begin(fault), output)
            }
            Self::Heal(home) => home.give(&Order::Heal, output),
            Self::Down(home) => home.take_down(output),
            Self::Serve(size) => on_every_core(unless_stopped(size.serve(&program, output))),
            Self::AttackClient { attack, target } => on_one_thread(async {
                let cluster = target.cluster()?;
                tokio::select! {
                    ended = attack_client::attack(attack, &cluster, target.key()?) => Ok(ended?),
                    _ = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())) => Ok(()),
                }
            }),
        }
    }
}
