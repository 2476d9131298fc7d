//! `etcd`.

mod certificates;
mod import;

use std::net::TcpListener;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use quorate_client::Error;
use quorate_etcd::FrontEnd;
use serde_json::json;

use super::runtime::{as_a_service, on_every_core, on_one_thread, unless_stopped};
use super::{Failure, Output, Target};
use crate::http::{self, Tls};

const MAX_CONNECTIONS: usize = 900;

#[derive(Args)]
pub struct Etcd {
    #[command(subcommand)]
    command: Option<Command>,
    /// Where to serve gRPC and JSON
    #[arg(long, default_value = "127.0.0.1:2379", value_name = "HOST:PORT")]
    listen: String,
    /// A folder for the certificates that it makes, which several front ends may share [default: KEY.etcd]
    #[arg(long, value_name = "FOLDER", conflicts_with = "tls_cert")]
    tls_dir: Option<PathBuf>,
    /// Another name or address by which clients reach it, for the certificate that it makes; repeat for more
    #[arg(long, value_name = "HOST", conflicts_with = "tls_cert")]
    tls_name: Vec<String>,
    /// Serve with this PEM chain of certificates, and make none
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "client_ca"])]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The PEM authority whose clients it serves
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Copy a running etcd's keys into a cluster whose etcd is unused
    Import(import::Import),
}

impl Etcd {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self.command {
            Some(Command::Import(import)) => on_one_thread(unless_stopped(import.run(&self.target, output))),
            None => on_every_core(as_a_service(self.serve(output))),
        }
    }

    async fn serve(self, output: Output) -> Result<(), Failure> {
        let cannot_listen = |error| {
            Failure::usage(format!("cannot listen on {}: {error}", self.listen), "Give --listen a free HOST:PORT")
        };
        let front_end = FrontEnd::new(&self.target.cluster()?, self.target.client()?);
        let listener = TcpListener::bind(&self.listen).map_err(cannot_listen)?;
        let mut address = listener.local_addr().map_err(cannot_listen)?;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        let (tls, files) = match self.tls_cert.zip(self.tls_key) {
            Some((certificates, key)) => {
                let next = "Give --tls-cert a certificate, --tls-key its key, and --client-ca the clients' authority";
                (Tls::load(certificates, key, self.client_ca).map_err(|cause| Failure::usage(cause, next))?, None)
            }
            None => {
                let folder = self.tls_dir.map_or_else(|| certificates::beside(self.target.key_file()?), Ok)?;
                let given = self.listen.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
                let hosts = ["localhost", "127.0.0.1", "::1", given, &address.ip().to_string()].map(String::from);
                certificates::in_folder(&folder, [&hosts[..], &self.tls_name].concat())
                    .map(|(tls, files)| (tls, Some(files)))?
            }
        };
        // A cluster that is down may come back, and a key or a cluster that is wrong will not mend itself.
        match front_end.check().await {
            Err(error) if error.is_outage() || matches!(&error, Error::Rejected(why) if why.code() == "importing") => {
                output.warn(format_args!("{error}; calls will fail until that changes"));
            }
            checked => checked?,
        }
        let endpoint = format!("https://{address}");
        let [cacert, cert, key] = std::array::from_fn(|at| files.as_ref().map(|files| files[at].to_string_lossy()));
        let flags = files.as_ref().map(|files| {
            let [cacert, cert, key] = files.each_ref().map(super::files::quoted);
            format!(" To try it:\n  etcdctl --endpoints {endpoint} --cacert {cacert} --cert {cert} --key {key} put greeting hello")
        });
        let serve =
            http::serve(listener, Some(tls), front_end.into_routes(), MAX_CONNECTIONS).map_err(Failure::of_host)?;
        let plain = format!("Serving etcd's API at {endpoint}.{}", flags.unwrap_or_default());
        output.result(json!({"endpoint": endpoint, "cacert": cacert, "cert": cert, "key": key}), plain)?;
        serve.await;
        Ok(())
    }
}
