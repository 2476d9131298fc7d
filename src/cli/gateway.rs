//! `gateway`.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_client::entropy::random_bytes;
use serde_json::json;

use super::files::{quoted, read_text};
use super::output_file::{OutputFile, PRIVATE};
use super::runtime::{as_a_service, on_every_core};
use super::{Failure, Output, Target};
use crate::gateway::{Gateway, Origin, Token};
use crate::http::Tls;

#[derive(Args)]
pub struct Serve {
    /// Anywhere but loopback needs TLS
    #[arg(long, default_value = "127.0.0.1:7000", value_name = "HOST:PORT")]
    listen: String,
    /// A file with the secret that every request must bear [default: KEY.token, which is made if it is missing]
    #[arg(long, env = "QUORATE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve HTTPS, with this PEM chain of certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let the pages of this site, such as `https://shop.example`, call it with the token; repeat for more
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<Origin>,
    #[command(flatten)]
    target: Target,
}

/// It lasts, so that an application need not be told a new one at each start.
fn token_beside(key_file: &Path) -> Result<PathBuf, Failure> {
    if !key_file.is_file() {
        return Err(Failure::usage("the key is not a file, so no token can be kept beside it", "Give --token-file"));
    }
    let path = key_file.with_added_extension("token");
    let make = |mut output_file: OutputFile| {
        output_file.write((hex::encode(random_bytes::<32>()) + "\n").as_bytes()).and_then(|()| output_file.finish())
    };
    // This fails if the file is there, perhaps from another gateway that has just started.
    let _ = OutputFile::begin_new(&path, PRIVATE).and_then(make);
    match path.symlink_metadata() {
        Ok(file) if file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o077 == 0 => Ok(path),
        Ok(_) => Err(Failure::at(
            &path,
            "another user may know this token",
            format!("Have a new one made: rm {}", quoted(&path)),
        )),
        Err(_) => Err(Failure::at(
            &path,
            "cannot make a token there",
            "Give --token-file a private file, such as one from `openssl rand -hex 32`",
        )),
    }
}

impl Serve {
    fn tls(&self) -> Result<Option<Tls>, Failure> {
        let tls = self
            .tls_cert
            .clone()
            .zip(self.tls_key.clone())
            .map(|(certificates, key)| Tls::load(certificates, key, None));
        tls.transpose().map_err(|cause| Failure::usage(cause, "Give --tls-cert a certificate, and --tls-key its key"))
    }

    pub fn run(self, output: Output) -> Result<(), Failure> {
        let cannot_listen = |error| {
            Failure::usage(format!("cannot listen on {}: {error}", self.listen), "Give --listen a free HOST:PORT")
        };
        let (addresses, tls) =
            (Vec::<SocketAddr>::from_iter(self.listen.to_socket_addrs().map_err(cannot_listen)?), self.tls()?);
        if tls.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
            return Err(Failure::usage(
                "the token spends with your key, so anywhere but on loopback it needs TLS",
                "Give --tls-cert FILE and --tls-key FILE",
            ));
        }
        let (cluster, key) = (self.target.cluster()?, self.target.key()?);
        let token_file = self.token_file.clone().map_or_else(|| token_beside(self.target.key_file()?), Ok)?;
        let token = Token::new(&read_text(&token_file)?)
            .map_err(|cause| Failure::at(&token_file, cause, "Make one: openssl rand -hex 32"))?;
        let token_file = std::path::absolute(&token_file).unwrap_or(token_file).display().to_string();
        let listener = TcpListener::bind(&addresses[..]).map_err(cannot_listen)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().map_err(cannot_listen)?);
        let page = format!("{url}{}", token.page_path());
        let serve = async {
            let gateway = Gateway::new(cluster, key, self.target.timeout, token, self.allow_origin.clone());
            let plain = format!("Serving {url} to whoever sends the token in {token_file}\nThe cluster's page: {page}");
            output.result(json!({"url": url, "token_file": token_file, "page": page}), plain)?;
            gateway.serve(listener, tls).await.map_err(|error| Failure::of_host(error).after_result())
        };
        on_every_core(as_a_service(serve))
    }
}
