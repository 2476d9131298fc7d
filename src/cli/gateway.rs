//! `gateway`.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::files::read_text;
use super::runtime::{on_every_core, until_stopped};
use super::{Failure, Output, Target};
use crate::gateway::{Gateway, Token};

#[derive(Args)]
pub struct Serve {
    /// Anywhere but loopback needs a token
    #[arg(long, default_value = "127.0.0.1:7000", value_name = "HOST:PORT")]
    listen: String,
    /// A file with the secret that every request must bear
    #[arg(long, env = "QUORATE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Serve {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let read = |path: &PathBuf| {
            Token::new(&read_text(path)?).map_err(|cause| Failure::at(path, cause, "Make one: openssl rand -hex 32"))
        };
        let token = self.token_file.as_ref().map(read).transpose()?;
        let cannot_listen = |error| {
            Failure::usage(format!("cannot listen on {}: {error}", self.listen), "Give --listen a free HOST:PORT")
        };
        let addresses: Vec<SocketAddr> = self.listen.to_socket_addrs().map_err(cannot_listen)?.collect();
        let exposed = addresses.iter().any(|address| !address.ip().is_loopback());
        if exposed && token.is_none() {
            return Err(Failure::usage(
                "the gateway acts with your key, so anywhere but on loopback it needs a token",
                "Give --token-file FILE",
            ));
        }
        let (cluster, key) = (self.target.cluster()?, self.target.key()?);
        let listener = TcpListener::bind(&addresses[..]).map_err(cannot_listen)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        if exposed {
            tracing::warn!("this is plain HTTP, so put a proxy with TLS in front of it");
        }
        let serve = async {
            let gateway = Gateway::new(cluster, key, self.target.timeout, token);
            output.result(json!({"url": url}), format!("Serving {url}, as described at {url}/openapi.json"))?;
            gateway.serve(listener).await.map_err(|error| Failure::of_host(error).after_result())
        };
        on_every_core(until_stopped(serve, Ok(())))
    }
}
