//! Scripted and seeded runs of whole clusters in the simulator, with every checker watching.

mod budgets;
mod catch_up;
mod certificates;
mod checkers;
mod clients;
mod defaults;
mod durability;
mod election;
mod epochs;
mod fairness;
mod fast_reads;
mod learners;
mod leases;
mod ordering;
mod paxos;
mod rejoin;
mod repair;
mod rights;
mod seeds;
mod shards;
mod timers;
mod upgrades;
mod view_change;
mod waste;
