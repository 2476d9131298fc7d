//! `node init`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_client::atomic_file::create_folder;
use quorate_client::config::{Cluster, key_file};
use quorate_client::survey;
use quorate_types::crypto::SecretKey;
use quorate_types::{Address, Epoch};
use serde_json::json;

use super::files::{GIVE_CLUSTER, advise, cannot_write, load_key, quoted, read_text, require_absent, write_public};
use super::output_file::{OutputFile, is_stream};
use super::rejoin::rejoining;
use super::{Failure, Output, backup};
use crate::config::{NodeConfig, layout};
use crate::store::{NewDataDir, Owner};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
pub enum Node {
    /// Prepare this host for its first start; after a lost disk, use `rejoin`
    Init(Init),
}

#[derive(Args)]
pub struct Init {
    /// The folder for node.toml and a copy of the cluster file; nothing in it is overwritten
    dir: PathBuf,
    /// The cluster file; a new member may give one from before it was added
    #[arg(long, value_name = "FILE")]
    cluster: PathBuf,
    /// This replica's private key, which stays where it is
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Refuse a cluster file that has another fingerprint
    #[arg(long)]
    fingerprint: Option<String>,
    /// The data folder, which may be an empty one or a mount point [default: DIR/data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve /metrics, /healthz and /readyz [default: loopback, two ports above the peers']
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<Address>,
    /// The backup that the genesis was made from
    #[arg(long, value_name = "FILE")]
    from_backup: Option<PathBuf>,
    #[command(flatten)]
    earlier: backup::Earlier,
}

/// A new member may have a file from before it was added. The cluster then proves the changes since.
async fn with_this_member(given: &Cluster, key: &SecretKey) -> Cluster {
    if given.members().id_of(&key.public()).is_some() {
        return given.clone();
    }
    survey::statuses(given, key, PATIENCE).await.cluster
}

impl Init {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let (given_text, key) = (read_text(&self.cluster)?, load_key(&self.key)?);
        if is_stream(&self.key) || key_file::as_uri(&self.key).is_some_and(|uri| uri.contains("pin-value")) {
            let cause = "node.toml names the key for anybody to read, so that cannot be a stream or hold a PIN";
            return Err(Failure::usage(cause, "Give --key a file, with the key or its URI in it"));
        }
        let given = Cluster::read_from(&self.cluster, &given_text).map_err(advise(GIVE_CLUSTER))?;
        let cluster = with_this_member(&given, &key).await;
        let (members, key, text) = (cluster.members(), key.public(), cluster.update(given_text.clone(), &given));
        let [as_given, fingerprint] = [&given, &cluster].map(|it| it.epoch_chain().fingerprint().to_string());
        let is_known =
            |wanted: &String| [&as_given, &fingerprint].iter().any(|its| wanted.trim().eq_ignore_ascii_case(its));
        if !self.fingerprint.as_ref().is_none_or(is_known) {
            let cause = format!("its fingerprint is {as_given}, and not the one given");
            return Err(Failure::at(
                &self.cluster,
                cause,
                "Do not use it: get the file that the other parties checked",
            ));
        }
        let stranger = || {
            Failure::at(
                &self.key,
                format!("its key, {key}, is no member's"),
                "Have the admins add it, and see that this host reaches the cluster, or get the cluster file that `admin` rewrote",
            )
        };
        let id = members.id_of(&key).ok_or_else(stranger)?;
        let (node_file, copy) = (self.dir.join("node.toml"), self.dir.join("cluster.toml"));
        let data = self.data.clone().unwrap_or_else(|| self.dir.join("data"));
        let used = format!("If this replica has lost its data: quorate rejoin {}", quoted(&node_file));
        layout::require_absent(&node_file).map_err(advise(used))?;
        NewDataDir::require_unused(&data)?;
        let copied = read_text(&copy).is_ok_and(|existing| existing == text || existing == given_text);
        if !copied {
            require_absent(&copy)?;
        }

        let metrics = self
            .metrics_listen
            .clone()
            .unwrap_or(Address::loopback(cluster.addresses(id).peers.port().saturating_add(2)));
        let [key_file, data_as_seen] = [&self.key, &data].map(|path| self.as_seen_from_dir(path));
        let settings = NodeConfig::template(id, [Path::new("cluster.toml"), &key_file, &data_as_seen], &metrics);
        let settings = settings.map_err(advise("Nothing was written"))?;

        // Only a founder can be sure that its key has never voted. Anyone else has the cluster prove that.
        let founder = members.epoch() == Epoch::FIRST && members.is_voter(id);
        let records = Vec::from_iter((!founder).then(rejoining));
        let folder = NewDataDir::begin(&data, Owner { cluster: members.tag(), id }, &records)?;
        match (&self.from_backup, members.genesis().origin) {
            (Some(file), Some(_)) => {
                let (height, blocks) =
                    backup::fill(&folder, &backup::Series::new(file, &self.earlier)?, cluster.epoch_chain())?;
                if blocks.count() < height.0 {
                    let holds = backup::blocks_in_words(&blocks, height);
                    output.warn(format_args!("the backup's chain is not whole. {holds} Give any earlier backups with --extends, on one member at least"));
                }
            }
            (Some(_), None) => {
                return Err(Failure::usage(
                    "this genesis was not made from a backup",
                    "Leave out --from-backup, and then run `quorate backup restore`",
                ));
            }
            (None, Some(_)) if founder => {
                return Err(Failure::usage("this genesis was made from a backup", "Give it with --from-backup"));
            }
            (None, _) => {}
        }
        create_folder(&self.dir).map_err(cannot_write(&self.dir))?;
        folder.finish()?;
        if !copied {
            write_public(&copy, &text)?;
        } else if text != given_text {
            OutputFile::rewrite(&copy, &text)?;
        }
        write_public(&node_file, &settings)?;

        let node = quoted(&node_file);
        if founder {
            output.notice(format_args!("If this key has ever run in this cluster, first run: quorate rejoin {node}"));
        }
        let plain = format!(
            "Prepared replica {id} of the cluster with fingerprint {fingerprint}.\nNext: quorate doctor {node}"
        );
        output.result(json!({"id": id, "fingerprint": fingerprint, "node_file": node_file.to_string_lossy()}), plain)
    }

    /// Relative if it is inside, so that the folder can be moved.
    fn as_seen_from_dir(&self, path: &Path) -> PathBuf {
        if key_file::as_uri(path).is_some() {
            return path.into();
        }
        let [dir, path] = [&self.dir, path].map(|path| std::path::absolute(path).unwrap_or(path.into()));
        path.strip_prefix(dir).unwrap_or(&path).into()
    }
}
