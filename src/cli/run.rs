//! `run`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Failure, Output, files};
use crate::adversary::{Byzantine, FIERCE, Kind};
use crate::app::Applications;
use crate::daemon::Daemon;
use crate::replica::Replica;
use crate::system::random_bytes;

#[derive(Args)]
pub struct Run {
    /// The replica's node.toml
    config: PathBuf,
    /// The private key, in place of the one that node.toml names
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Misbehave on purpose; only in a cluster made with --testnet
    #[arg(long, value_enum, value_name = "KIND")]
    byzantine: Option<Kind>,
    #[arg(long, hide = true)]
    stop_on_stdin_close: bool,
}

impl Run {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        // A replica with one thread dead must not carry on with the rest.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
        let mut config = files::load_node(&self.config)?;
        config.key_file = self.key.unwrap_or(config.key_file);
        if self.byzantine.is_some() && !config.cluster.members().genesis().testnet {
            let cause = "--byzantine is refused, because this cluster was not made with --testnet";
            return Err(Failure::at(&self.config, cause, "Make one that is: quorate init DIR --testnet"));
        }
        let id = config.id;
        let daemon = Daemon { config, applications, stop_on_stdin_close: self.stop_on_stdin_close };
        daemon.run(|seat, stored| match self.byzantine {
            Some(kind) => {
                tracing::warn!("this replica misbehaves on purpose: {kind:?}");
                Box::new(Byzantine::new(kind, seat, stored, u64::from_le_bytes(random_bytes()), FIERCE))
            }
            None => Box::new(Replica::new(seat, stored)),
        })?;
        output.done(json!({"id": id}))
    }
}
