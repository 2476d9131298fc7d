//! What tests need of a [`Cluster`], whose own methods are public API.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Cluster;
use crate::crypto::Membership;
use crate::proof::Lineage;
use crate::types::{Addresses, ReplicaId};

pub fn parse_cluster(text: &str) -> Result<Cluster, String> {
    Cluster::parse(text)
}

pub fn cluster_text(lineage: Lineage, addresses: BTreeMap<ReplicaId, Addresses>) -> String {
    let cluster = Cluster::of(lineage, addresses);
    cluster.to_toml() + &cluster.changes_after(0)
}

pub fn members_of(cluster: &Cluster) -> Arc<Membership> {
    cluster.members().clone()
}

pub fn lineage_of(cluster: &Cluster) -> Lineage {
    cluster.lineage.clone()
}

/// It has no addresses, so it can only verify.
pub fn cluster_of(lineage: Lineage) -> Cluster {
    Cluster::of(lineage, BTreeMap::new())
}
