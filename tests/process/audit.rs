//! `export`, and what `audit` makes of sound and unsound files.

use quorate::audit::{Audit, AuditError};
use quorate::{Application, Applications, Context, Rejection};
use quorate_app::log;
use quorate_types::Height;
use quorate_types::membership::Mode;

use crate::lab::Lab;

/// Returns the stopped cluster, its export, and the height of each record.
async fn exported(mode: Mode) -> (Lab, Vec<u8>, Vec<u64>) {
    let mut lab = Lab::surviving(1, mode).started();
    let (client, mut heights) = (lab.client(), Vec::new());
    for record in ["record one", "record two", "record three"] {
        client.add("n", 1).await.unwrap();
        heights.push(client.append(record).await.unwrap());
    }
    lab.level().await;
    lab.cli(&["export", &lab.file("chain")]).await.text();
    lab.cli(&["export", &lab.file("chain")]).await.fails(2, &["never overwritten"]);
    lab.replicas.shut_down();
    let bytes = std::fs::read(lab.scratch("chain")).unwrap();
    (lab, bytes, heights)
}

fn audit(lab: &Lab, bytes: &[u8], applications: Applications) -> Result<(), AuditError> {
    let scratch = tempfile::tempdir().unwrap();
    let mut audit = Audit::open(bytes, (&lab.cluster(), false), applications, scratch.path())?;
    while audit.check_next_frame()?.is_some() {}
    Ok(())
}

#[tokio::test]
async fn audit_passes_a_sound_export_and_names_where_another_differs_or_ends() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let (lab, bytes, heights) = exported(mode).await;
        let report = lab.cli(&["audit", &lab.file("chain"), "--json"]).await.json();
        assert!(report["replayed"] == true && report["operations"] == 6 && report["last"] == heights[2], "{report}");
        Lab::surviving(1, mode).cli(&["audit", &lab.file("chain")]).await.fails(1, &["another cluster"]);

        let at = bytes.windows(10).position(|window| window == b"record two").unwrap();
        let unsound = [
            (
                [&bytes[..at], b"R", &bytes[at + 1..]].concat(),
                format!("block {} is the first that differs", heights[1]),
            ),
            (bytes[..at].to_vec(), format!("it ends after block {}", heights[1] - 1)),
            ([&bytes[..], b"\n"].concat(), "stray bytes".into()),
            (std::fs::read(lab.layout.cluster_file()).unwrap(), "not an export".into()),
        ];
        for (bytes, cause) in unsound {
            std::fs::write(lab.scratch("unsound"), bytes).unwrap();
            lab.cli(&["audit", &lab.file("unsound")]).await.fails(1, &[&cause]);
        }
    }
}

/// The log, but for one record.
struct Picky;

impl Application for Picky {
    fn execute(&self, record: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        if record == b"record two" { Err(Rejection::new("picky", "no")) } else { Ok(Vec::new()) }
    }
}

#[tokio::test]
async fn replay_finds_a_signed_result_that_execution_does_not_give_and_no_damage_goes_unseen() {
    let (lab, bytes, heights) = exported(Mode::Pbft).await;
    match audit(&lab, &bytes, Applications::built_in().replacing(log::ID, Picky)) {
        Err(AuditError::Differs { height, cause }) => {
            assert!(height == Height(heights[1]) && cause.contains("The cluster signed it"))
        }
        other => panic!("{other:?}"),
    }
    audit(&lab, &bytes, Applications::built_in()).unwrap();
    // Each audit opens a store, so this takes one byte in thirteen.
    for at in (0..bytes.len()).step_by(13) {
        let flipped = [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
        assert!(audit(&lab, &flipped, Applications::built_in()).is_err(), "byte {at}");
    }
    for end in (0..bytes.len()).rev().step_by(61) {
        assert!(
            audit(&lab, &bytes[..end], Applications::built_in()).unwrap_err().to_string().contains("truncated"),
            "{end}"
        );
    }
}
