//! `node init`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use quorate_client::atomic_file::create_folder;
use quorate_types::{Address, Epoch};
use serde_json::json;

use super::files::{advise, cannot_write, load_cluster, load_key, quoted, read_text, require_absent, write_public};
use super::rejoin::rejoining;
use super::{Failure, Output, backup};
use crate::config::{NodeConfig, layout};
use crate::store::{NewDataDir, Owner};

#[derive(Subcommand)]
pub enum Node {
    /// Prepare this host for its first start; after a lost disk, use `rejoin`
    Init(Init),
}

#[derive(Args)]
pub struct Init {
    /// The folder for node.toml and a copy of the cluster file; nothing in it is overwritten
    dir: PathBuf,
    /// The cluster file
    #[arg(long, value_name = "FILE")]
    cluster: PathBuf,
    /// This replica's private key, which stays where it is
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Refuse a cluster file that has another fingerprint
    #[arg(long)]
    fingerprint: Option<String>,
    /// The data folder [default: DIR/data]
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

impl Init {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let (cluster, text) = (load_cluster(&self.cluster)?, read_text(&self.cluster)?);
        let (members, key) = (cluster.members(), load_key(&self.key)?.public());
        let fingerprint = cluster.epoch_chain().fingerprint().to_string();
        if self.fingerprint.as_ref().is_some_and(|given| !given.trim().eq_ignore_ascii_case(&fingerprint)) {
            let cause = format!("its fingerprint is {fingerprint}, and not the one given");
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
                "A new member needs the cluster file that `admin` rewrote",
            )
        };
        let id = members.id_of(&key).ok_or_else(stranger)?;
        let (node_file, copy) = (self.dir.join("node.toml"), self.dir.join("cluster.toml"));
        let data = self.data.clone().unwrap_or_else(|| self.dir.join("data"));
        let used = format!("If this replica has lost its data: quorate rejoin {}", quoted(&node_file));
        layout::require_absent(&node_file).map_err(advise(used))?;
        require_absent(&data)?;
        let copied = read_text(&copy).is_ok_and(|existing| existing == text);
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
                let (height, blocks) = backup::fill(&folder, file, &self.earlier, cluster.epoch_chain())?;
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
        let [dir, path] = [&self.dir, path].map(|path| std::path::absolute(path).unwrap_or(path.into()));
        path.strip_prefix(dir).unwrap_or(&path).into()
    }
}
