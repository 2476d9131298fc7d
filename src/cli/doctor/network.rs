//! Whether the replica can listen, reach each peer, and be reached by it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use futures_util::future::join_all;
use quorate_client::config::Cluster;
use quorate_client::entropy::random_bytes;
use quorate_client::survey::Survey;
use quorate_net::{CloseReason, DialError, Dialer, MIN_PACKET_BYTES, Port, interface};
use quorate_types::crypto::SecretKey;
use quorate_types::membership::Membership;
use quorate_types::message::{ToClient, ToReplica};
use quorate_types::{Address, Addresses, Name, ReplicaId, codec};

use super::{Check, PATIENCE, Verdict, finding, graded};
use crate::config::NodeConfig;

/// Peers dial an absent member at least every 2 s.
const AWAIT_CALLERS: Duration = Duration::from_secs(5);

pub async fn examine(config: &NodeConfig, key: &SecretKey, survey: &Survey<i64>) -> Vec<Check> {
    let peers = Vec::from_iter(survey.answers.keys().copied().filter(|&id| id != config.id));
    let (own, outbound) =
        tokio::join!(own_end(config, key, survey, &peers), join_all(peers.iter().map(|&id| dial(survey, id))));
    let (mut checks, linked) = own;
    checks.extend(
        peers.iter().zip(outbound).map(|(&id, failure)| reach(&survey.cluster, id, failure, linked.contains(&id))),
    );
    checks.extend(mtu(&survey.cluster, &peers).await);
    checks
}

/// With the peers that are known to reach it, or to have a link to it.
async fn own_end(
    config: &NodeConfig,
    key: &SecretKey,
    survey: &Survey<i64>,
    peers: &[ReplicaId],
) -> (Vec<Check>, BTreeSet<ReplicaId>) {
    let bound = match [Port::Peers, Port::Clients].map(|port| config.listen(port)) {
        [Ok(peers), Ok(clients)] => [peers, clients],
        [Err((address, error)), _] | [_, Err((address, error))] => {
            return (vec![failed_to_bind(&address, &error)], BTreeSet::new());
        }
    };
    let (address, voters_heard) = own_address(config, key, bound, peers).await;
    let (members, running) =
        (survey.cluster.members(), Vec::from_iter(peers.iter().copied().filter(|id| survey.answers[id].is_ok())));
    let (inbound, linked) = match voters_heard {
        _ if address.verdict == Verdict::Fail => return (vec![address], BTreeSet::new()),
        Some(heard) => {
            let hears_all = heard >= members.faults().voters();
            (heard_by_replica(members, heard, &running), members.voters().filter(|_| hears_all).collect())
        }
        None => {
            // Each peer that runs keeps dialling a member that it has no link to.
            let wanted = peers.iter().filter_map(|&id| members.charter().key(id)).collect();
            let callers = quorate_net::callers(bound[0], (members.tag(), key), wanted, AWAIT_CALLERS).await;
            let callers = callers.unwrap_or_default().iter().filter_map(|key| members.id_of(key)).collect();
            (dialled_by_peers(config, &callers, &running), callers)
        }
    };
    ([address].into_iter().chain((!running.is_empty()).then_some(inbound)).collect(), linked)
}

fn failed_to_bind(address: &dyn std::fmt::Display, error: &std::io::Error) -> Check {
    let mend = match error.kind() {
        ErrorKind::AddrInUse => "stop whatever has that port, which is not this replica",
        _ => "set peer_listen and client_listen to addresses of this host, or leave them out",
    };
    finding("address", Verdict::Fail, format!("cannot listen on {address}: {error}"), mend)
}

/// With how many voters the replica hears, if it is running.
async fn own_address(
    config: &NodeConfig,
    key: &SecretKey,
    bound: [SocketAddr; 2],
    peers: &[ReplicaId],
) -> (Check, Option<usize>) {
    let (cluster, advertised) = (&config.cluster, config.cluster.addresses(config.id));
    let refusal = bound.iter().find_map(|address| Some((address, UdpSocket::bind(address).err()?)));
    let live = if refusal.is_some() { voters_heard(config, key, bound[1]).await } else { None };
    if let Some((address, error)) = refusal.filter(|_| live.is_none()) {
        return (failed_to_bind(address, &error), None);
    }
    let known = |id: &&ReplicaId| cluster.members().charter().key(**id).is_some();
    let far = join_all(peers.iter().filter(known).map(|&id| resolved(&cluster.addresses(id).peers))).await;
    let has_far_peers = far.concat().iter().any(|address| !address.ip().is_loopback());
    let found = format!(
        "it listens on {} and {}, to be reached at {} and {}",
        bound[0], bound[1], advertised.peers, advertised.clients
    );
    let check = if bound.iter().any(|address| address.ip().is_loopback()) && has_far_peers {
        let mend = match interface::is_loopback(&advertised.peers) {
            true => "other hosts cannot reach loopback: give it this host's address, with quorate admin set-address",
            false => "other hosts cannot reach loopback: leave out peer_listen and client_listen",
        };
        finding("address", Verdict::Fail, found, mend)
    } else {
        let unknown = resolved(&advertised.peers).await.is_empty();
        finding("address", graded(false, unknown), found, "this host cannot look that name up: see that the others can")
    };
    (check, live)
}

async fn resolved(address: &Address) -> Vec<SocketAddr> {
    tokio::net::lookup_host(address.as_str()).await.into_iter().flatten().collect()
}

/// Asks the replica where it listens, since this host may not reach it at its public address.
async fn voters_heard(config: &NodeConfig, key: &SecretKey, mut bound: SocketAddr) -> Option<usize> {
    if bound.ip().is_unspecified() {
        bound.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let dialer = Dialer::new(Port::Clients, config.owner().cluster, key.clone());
    let ask = async {
        let link = dialer.dial(&bound.to_string(), key.public()).await.ok()?;
        link.ask(&ToReplica::Status, |frame| match codec::decode(frame) {
            Ok(ToClient::Status(status)) => Some(status.voters_heard.into()),
            _ => None,
        })
        .await
    };
    tokio::time::timeout(PATIENCE, ask).await.ok().flatten()
}

fn heard_by_replica(members: &Membership, heard: usize, running: &[ReplicaId]) -> Check {
    let voting = running.iter().filter(|&&id| members.is_voter(id)).count();
    let found =
        format!("the running replica hears {heard} voters, itself included, and {voting} others answer this host");
    finding(
        "links",
        graded(heard < voting.min(members.faults().quorum()), heard < voting),
        found,
        "see its log for the peers that it cannot reach",
    )
}

fn dialled_by_peers(config: &NodeConfig, callers: &BTreeSet<ReplicaId>, running: &[ReplicaId]) -> Check {
    let Addresses { peers, clients } = config.cluster.addresses(config.id);
    let silent = Vec::from_iter(running.iter().filter(|id| !callers.contains(id)));
    let found = match silent.is_empty() {
        true => format!("every running peer reaches {peers}"),
        false => format!("replicas {silent:?} do not reach {peers}, so only this end can open those links"),
    };
    let mend =
        format!("see that {peers} and {clients} lead here, through any NAT and firewall; clients need the second");
    finding("inbound", graded(false, !silent.is_empty()), found, mend)
}

/// The peers' port is tried with a stranger's key, since this replica's own would displace its running link.
async fn dial(survey: &Survey<i64>, id: ReplicaId) -> Option<(&Address, DialError)> {
    let (members, at) = (survey.cluster.members(), survey.cluster.addresses(id));
    let dialer = Dialer::new(Port::Peers, members.tag(), SecretKey::from_seed(random_bytes()));
    match dialer.dial(at.peers.as_str(), members.charter().key(id).expect("it is a member")).await {
        Ok(_) | Err(DialError::Refused(CloseReason::UnknownKey)) => {
            survey.answers[&id].clone().err().map(|error| (&at.clients, error))
        }
        Err(error) => Some((&at.peers, error)),
    }
}

fn reach(cluster: &Cluster, id: ReplicaId, failure: Option<(&Address, DialError)>, is_linked: bool) -> Check {
    let (check, name, at) = (format!("replica {id}"), Name::aside(cluster.member_name(id)), cluster.addresses(id));
    let Some((address, error)) = failure else {
        return finding(check, Verdict::Ok, format!("{} and {} answer with its key{name}", at.peers, at.clients), "");
    };
    let mend = match &error {
        DialError::Local(_) => format!("see that this host can look up {}, and has a route to it", address.host()),
        _ if error.is_final() => "compare `quorate fingerprint` and `quorate --version` with its operator".into(),
        _ => format!(
            "have its operator run `quorate doctor`, and see that NAT and firewalls pass UDP to {address} and back"
        ),
    };
    match is_linked && !error.is_final() {
        true => {
            finding(check, Verdict::Warn, format!("{address}{name}: {error}, but it opens the link from its end"), mend)
        }
        false => finding(check, Verdict::Fail, format!("{address}{name}: {error}"), mend),
    }
}

/// After the dials, which make routers on the way report a smaller MTU.
async fn mtu(cluster: &Cluster, peers: &[ReplicaId]) -> Option<Check> {
    let best = async |&id: &ReplicaId| {
        let addresses = resolved(&cluster.addresses(id).peers).await;
        Some((addresses.into_iter().filter_map(|address| interface::path_payload_bytes(address).ok()).max()?, id))
    };
    let (bytes, id) = join_all(peers.iter().map(best)).await.into_iter().flatten().min()?;
    let found =
        format!("the narrowest path, to replica {id}, carries {bytes} bytes of UDP, and QUIC needs {MIN_PACKET_BYTES}");
    Some(finding(
        "MTU",
        graded(bytes < MIN_PACKET_BYTES, false),
        found,
        "raise the MTU of that link or tunnel to 1280 or more",
    ))
}
