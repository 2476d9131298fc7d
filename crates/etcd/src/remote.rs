//! A client of any server of etcd's API.

use std::time::Duration;

use futures_util::Stream;
use prost::Message;
use tonic::client::Grpc;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Error, Identity};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::certificates::Credentials;

#[derive(Clone)]
pub struct Remote(Grpc<Channel>);

impl Remote {
    /// With an authority in PEM, it uses TLS.
    pub async fn connect(
        url: String,
        authority: Option<String>,
        own: Option<Credentials>,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let mut endpoint = Endpoint::from_shared(url)?.connect_timeout(timeout).timeout(timeout);
        if let Some(authority) = authority {
            let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
            let identity = own.map(|own| Identity::from_pem(own.certificate, own.key));
            endpoint = endpoint.tls_config(identity.into_iter().fold(tls, ClientTlsConfig::identity))?;
        }
        Ok(Self(Grpc::new(endpoint.connect().await?).max_decoding_message_size(i32::MAX as usize)))
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.0.clone();
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string())).map(|()| grpc)
    }

    pub async fn call<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<A, Status> {
        let method = method.parse().expect("it is one of ours");
        Ok(self.ready().await?.unary(Request::new(request), method, ProstCodec::default()).await?.into_inner())
    }

    pub async fn exchange<A: Message + Default + 'static>(
        &self,
        method: &str,
        requests: impl Stream<Item: Message + 'static> + Send + 'static,
    ) -> Result<Streaming<A>, Status> {
        let method = method.parse().expect("it is one of ours");
        Ok(self.ready().await?.streaming(Request::new(requests), method, ProstCodec::default()).await?.into_inner())
    }
}
