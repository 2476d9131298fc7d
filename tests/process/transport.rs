//! Who may connect, and what happens to frames that are not what they should be.

use std::net::UdpSocket;

use quorate::{Client, Error, SecretKey};
use quorate_consensus::pbft::Message;
use quorate_net::{CloseReason, DialError, Dialer, Frame, Port};
use quorate_replica::PeerMessage;
use quorate_types::crypto::{Digest, Signer};
use quorate_types::membership::{ClusterTag, Mode};
use quorate_types::message::{Commit, Operations, Request, ToReplica, Vote};
use quorate_types::{Epoch, Height, Timestamp, View, codec};

use crate::lab::{Lab, PATIENCE, edit, eventually};

/// Replica 0 alone.
fn lone_replica() -> Lab {
    let mut lab = Lab::prepared(4, |_| {});
    lab.start(0);
    lab
}

fn key_of(lab: &Lab, id: u16) -> SecretKey {
    quorate::load_key(lab.layout.node(id).join("key.pem")).unwrap()
}

fn address(lab: &Lab, port: Port) -> String {
    format!("127.0.0.1:{}", lab.ports.base + u16::from(port == Port::Clients))
}

/// Replica 0's definite answer to a dial that expects the key of `expected`.
async fn dial(lab: &Lab, port: Port, key: SecretKey, cluster: ClusterTag, expected: u16) -> Result<(), DialError> {
    let (dialer, expected) = (Dialer::new(port, cluster, key), key_of(lab, expected).public());
    let definite = async || match dialer.dial(&address(lab, port), expected).await {
        Err(error) if !error.is_final() => None,
        answer => Some(answer.map(drop)),
    };
    eventually("the replica answers", definite).await
}

#[tokio::test]
async fn only_a_members_key_for_this_very_cluster_connects_as_a_peer() {
    let lab = lone_replica();
    let (cluster, stranger) = (lab.cluster().members().clone().tag(), SecretKey::from_seed([9; 32]));
    for outsider in [stranger, lab.key()] {
        assert_eq!(
            dial(&lab, Port::Peers, outsider, cluster, 0).await,
            Err(DialError::Refused(CloseReason::UnknownKey))
        );
    }
    let from_earlier_cluster =
        dial(&lab, Port::Peers, key_of(&lab, 3), ClusterTag { id: Digest::default(), ..cluster }, 0).await;
    assert_eq!(from_earlier_cluster, Err(DialError::Refused(CloseReason::OtherCluster)));
    let in_other_mode = dial(&lab, Port::Peers, key_of(&lab, 3), ClusterTag { mode: Mode::Paxos, ..cluster }, 0).await;
    assert_eq!(in_other_mode, Err(DialError::Refused(CloseReason::OtherMode)));
    assert_eq!(dial(&lab, Port::Peers, key_of(&lab, 3), cluster, 1).await, Err(DialError::OtherKey));
    assert!(!lab.log(0).contains("connected to"));
    assert_eq!(dial(&lab, Port::Peers, key_of(&lab, 3), cluster, 0).await, Ok(()));
}

#[tokio::test]
async fn a_client_with_an_unknown_key_or_the_wrong_cluster_file_is_told_so() {
    let lab = Lab::running(4);
    let stranger = Client::new(&lab.cluster(), SecretKey::from_seed([9; 32])).with_timeout(PATIENCE);
    assert_eq!(stranger.get("k").await, Err(Error::UnknownKey));
    lab.level().await;
    edit(&lab.layout.cluster_file(), |text| text.replace("testnet = false", "testnet = true"));
    lab.cli(&["kv", "get", "k"]).await.fails(2, &["another cluster"]);
}

#[tokio::test]
async fn malformed_replayed_and_oversized_frames_are_dropped_and_counted() {
    let mut lab = Lab::prepared(4, |_| {});
    (0..3).for_each(|id| lab.start(id));
    lab.level().await;
    let members = lab.cluster().members().clone();
    let commit = Signer::new(&members, 3, key_of(&lab, 3)).sign(Commit(Vote {
        view: View::FIRST,
        slot: Height(9),
        digest: Digest::default(),
    }));
    let vote =
        codec::encode(&PeerMessage::Consensus(Epoch::FIRST, quorate_consensus::Message::Pbft(Message::Commit(commit))));
    let expiry = quorate_client::clock::unix_time() + 60_000;
    let request = codec::encode(&ToReplica::Submit(Request::sign(
        members.cluster(),
        &lab.key(),
        [0; 16],
        expiry,
        Operations::default(),
    )));
    let framed = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();

    let stale_before = lab.statuses().await[&0].dropped.stale;
    for (port, key, genuine, repeats) in
        [(Port::Peers, key_of(&lab, 3), vote, 3), (Port::Clients, lab.key(), request, 0)]
    {
        let huge_count = [7, 0xff, 0xff, 0xff, 0xff];
        let frames = [&[][..], &huge_count, &genuine[..30]].into_iter().chain(vec![&genuine[..]; repeats]);
        let bytes: Vec<_> = frames.flat_map(framed).chain(u32::MAX.to_le_bytes()).collect();
        let dialer = Dialer::new(port, members.tag(), key);
        let mut link =
            eventually("it connects", async || dialer.dial(&address(&lab, port), key_of(&lab, 0).public()).await.ok())
                .await;
        link.streams[0].0.write_all(&bytes).await.unwrap();
        let closed = link.connection.closed().await.to_string();
        assert!(closed.contains("exceeds the limit of"), "{closed}");
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&Frame::of(&[0xc3u8; 1300]).0, address(&lab, port)).unwrap();
    }
    let counted = async || Some(lab.statuses().await.get(&0)?.dropped).filter(|dropped| dropped.malformed >= 8);
    let dropped = eventually("they are counted", counted).await;
    assert!(dropped.malformed == 8 && dropped.forged == 0 && dropped.stale >= stale_before + 2, "{dropped:?}");
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
}

#[tokio::test]
async fn a_false_signature_cuts_its_senders_key_off_and_nobody_elses() {
    let lab = Lab::running(1);
    let (members, admin) = (lab.cluster().members().clone(), quorate::load_key(lab.layout.admin_key()).unwrap());
    let sign = |nonce| Request::sign(members.cluster(), &admin, [nonce; 16], Timestamp::MAX, Operations::default());
    let forged = Frame::of(&ToReplica::Submit(Request::signed(sign(0).content().clone(), sign(1).signature())));
    let dialer = Dialer::new(Port::Clients, members.tag(), lab.key());
    let dial = async || dialer.dial(&address(&lab, Port::Clients), key_of(&lab, 0).public()).await;
    let mut link = eventually("it connects", async || dial().await.ok()).await;
    link.streams[0].0.write_all(&forged.0).await.unwrap();
    assert_eq!(DialError::from(link.connection.closed().await), DialError::Refused(CloseReason::CutOff));
    assert_eq!(dial().await.map(drop), Err(DialError::Refused(CloseReason::CutOff)));
    assert_eq!(lab.admin().add("n", 1).await, Ok(1));
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
    assert_eq!(lab.statuses().await[&0].dropped.forged, 1);
}

#[tokio::test]
async fn replicas_on_ipv4_ipv6_and_a_host_name_start_in_any_order() {
    let mut lab = Lab::prepared(4, |_| {});
    let base = lab.ports.base;
    let hosts = [(0, "[::1]"), (1, "[::1]"), (20, "localhost"), (21, "localhost"), (30, "[::1]")];
    let rehost = |text: String, (offset, host)| {
        text.replace(&format!("127.0.0.1:{}", base + offset), &format!("{host}:{}", base + offset))
    };
    edit(&lab.layout.cluster_file(), |text| hosts.into_iter().fold(text, rehost));
    for id in [2, 0, 3, 1] {
        lab.start(id);
        eventually("it is up", async || lab.log(id).contains("starts at").then_some(())).await;
    }
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    lab.level().await;
    let meshed = |id| (0..4).all(|peer| peer == id || lab.log(id).contains(&format!("connected to replica {peer}")));
    eventually("each has reached every other", async || (0..4).all(meshed).then_some(())).await;
}

#[tokio::test]
async fn a_later_release_agrees_on_the_newest_shared_wire_version_or_is_told_that_there_is_none() {
    let lab = lone_replica();
    for (port, key) in [(Port::Peers, key_of(&lab, 3)), (Port::Clients, lab.key())] {
        for (oldest, newest, agreed) in
            [(1, 1, Ok(1)), (1, 4, Ok(2)), (3, 4, Err(DialError::Refused(CloseReason::OtherVersion)))]
        {
            let mut dialer = Dialer::new(port, lab.cluster().members().clone().tag(), key.clone());
            (dialer.hello.oldest, dialer.hello.newest) = (oldest, newest);
            let answer = async || {
                let link = dialer.dial(&address(&lab, port), key_of(&lab, 0).public()).await;
                Some(link.map(|link| link.wire_version)).filter(|it| it.as_ref().err().is_none_or(DialError::is_final))
            };
            assert_eq!(eventually("the replica answers", answer).await, agreed);
        }
    }
}
