//! `etcd import`.

use std::error::Error;
use std::path::PathBuf;

use clap::Args;
use quorate_app::etcd::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use quorate_etcd::certificates::Credentials;
use quorate_etcd::import::{self, Imported};
use quorate_etcd::remote::Remote;
use quorate_types::text::printable;
use serde_json::json;

use crate::cli::files::read_text;
use crate::cli::{Failure, Output, Target, progress};

const AGAIN: &str = "Run it again to start over; until one finishes, the cluster's etcd serves nothing";

#[derive(Args)]
pub struct Import {
    /// One of its client URLs, such as `https://etcd.example:2379`
    #[arg(value_name = "URL")]
    source: String,
    /// The PEM authority of its certificate, which https needs
    #[arg(long, value_name = "FILE")]
    source_cacert: Option<PathBuf>,
    /// A PEM certificate that it accepts from a client
    #[arg(long, value_name = "FILE", requires_all = ["source_key", "source_cacert"])]
    source_cert: Option<PathBuf>,
    /// The PEM private key of that certificate
    #[arg(long, value_name = "FILE", requires = "source_cert")]
    source_key: Option<PathBuf>,
}

impl Import {
    async fn connect(self, target: &Target) -> Result<Remote, Failure> {
        if !self.source.starts_with(if self.source_cacert.is_some() { "https://" } else { "http://" }) {
            return Err(Failure::usage(
                "the URL does not suit the flags",
                "Give http://HOST:PORT, or https://HOST:PORT and --source-cacert",
            ));
        }
        let [authority, certificate, key] = [self.source_cacert, self.source_cert, self.source_key]
            .map(|file| file.as_deref().map(read_text).transpose());
        let own = certificate?.zip(key?).map(|(certificate, key)| Credentials { certificate, key });
        Remote::connect(self.source.clone(), authority?, own, target.timeout).await.map_err(|error| {
            let cause =
                std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
            Failure::no(format!("cannot connect to {}: {cause}", self.source), "Check the URL and the certificates")
        })
    }

    pub async fn run(self, target: &Target, output: Output) -> Result<(), Failure> {
        let (client, source) = (target.client()?, self.connect(target).await?);
        let bar = progress::counting("keys", 0);
        let show = |done, all| {
            bar.set_length(all);
            bar.set_position(done);
        };
        let imported = import::import(&source, &client, show).await.map_err(|failure| match failure {
            import::Failure::Cluster(error) => Failure::from(error.of_read()),
            import::Failure::Source(status) => {
                Failure::no(format!("the source failed: {}", printable(status.message().as_bytes())), AGAIN)
            }
            import::Failure::TooLarge(key) => Failure::no(
                format!("key \"{key}\" exceeds {MAX_KEY_BYTES} bytes, or its value {MAX_VALUE_BYTES}"),
                format!("Remove it from the source. {AGAIN}"),
            ),
        });
        drop(bar);
        let Imported { revision, keys, leases, source_now } = imported?;
        if source_now > revision {
            output.warn(format_args!(
                "the source has since reached revision {source_now}, and those writes were not copied"
            ));
        }
        let plain = format!("Copied {keys} keys and {} leases, as they were at revision {revision}.", leases.len());
        output.result(
            json!({"revision": revision, "keys": keys, "leases": leases.len(), "source_revision": source_now}),
            plain,
        )
    }
}
