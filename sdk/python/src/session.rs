//! The steps behind each kind of call. They run on the client's thread.

use std::sync::OnceLock;
use std::time::Duration;

use quorate_app::ledger::{Ref, Standing, Transfer};
use quorate_client::config::Cluster;
use quorate_client::{Archive, Client, Error, Operation, Reply};
use quorate_types::Height;
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::message::Rejection;
use quorate_types::proof::Receipt;

use crate::failure::Failure;

pub struct Session {
    pub client: Client,
    cluster: Cluster,
    key: SecretKey,
    timeout: Duration,
    archive: OnceLock<Archive>,
    party: OnceLock<PublicKey>,
}

/// An operation that ran.
pub struct Ran<T> {
    pub reply: Reply<T>,
    pub request: Option<String>,
    pub receipt: Option<Box<Receipt>>,
}

impl<T> Ran<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Ran<U> {
        let Self { reply, request, receipt } = self;
        Ran { reply: Reply::new(Height(reply.height), reply.request, change(reply.result)), request, receipt }
    }
}

pub struct Record {
    pub number: u64,
    pub height: u64,
    pub request: String,
    pub bytes: Vec<u8>,
}

impl Session {
    pub fn new(cluster: Cluster, key: SecretKey, timeout: Duration) -> Self {
        let client = Client::new(&cluster, key.clone()).with_timeout(timeout);
        Self { client, cluster, key, timeout, archive: OnceLock::new(), party: OnceLock::new() }
    }

    /// It has connections of its own, which most clients never need.
    pub fn archive(&self) -> &Archive {
        self.archive.get_or_init(|| Archive::new(&self.cluster, &self.key).with_timeout(self.timeout))
    }

    pub async fn run<T>(&self, operation: Operation<T>, proves: bool) -> Result<Ran<T>, Failure> {
        let fail = if operation.only_reads() { Failure::of_read } else { Failure::of_write };
        let (result, request, receipt) = if proves {
            match self.client.prove(operation).await {
                Ok(proven) => {
                    let (height, request) = (Height(proven.receipt.height()), proven.receipt.request());
                    let reply = proven.result.map(|result| Reply::new(height, request, result));
                    (reply, Some(request.to_string()), Some(Box::new(proven.receipt)))
                }
                Err(error) => (Err(error.clone()), request_in(&error), None),
            }
        } else {
            let tracked = self.client.track(operation).await;
            (tracked.result, tracked.id.map(|id| id.to_string()), None)
        };
        match result {
            Ok(reply) => Ok(Ran { reply, request, receipt }),
            Err(error) => Err(fail(error).with_proof(request, receipt)),
        }
    }

    /// It is asked before a transfer is sent, so that a transfer that ran never lacks its ref.
    pub async fn party(&self) -> Result<PublicKey, Failure> {
        match self.party.get() {
            Some(party) => Ok(*party),
            None => self.client.party_id().await.map_err(Failure::of_read),
        }
    }

    /// A key may join another party until it has made a transfer, and no longer.
    fn keep_party(&self, party: PublicKey) {
        self.party.get_or_init(|| party);
    }

    pub async fn transfer(&self, transfer: Transfer, proves: bool) -> Result<(Ref, Ran<Standing>), Failure> {
        let party = self.party().await?;
        let reference = Ref::of(&party, &transfer.id);
        let ran = self.run(Operation::transfer(transfer), proves).await?;
        self.keep_party(party);
        Ok((reference, ran))
    }

    pub async fn transfers(&self, transfers: Vec<Transfer>) -> Vec<Result<(Ref, Ran<Standing>), Failure>> {
        let party = match self.party().await {
            Ok(party) => party,
            Err(failure) => return transfers.iter().map(|_| Err(failure.clone())).collect(),
        };
        let prepare = |transfer: Transfer| (Ref::of(&party, &transfer.id), Operation::transfer(transfer));
        let (references, operations): (Vec<_>, _) = transfers.into_iter().map(prepare).unzip();
        let results = references.into_iter().zip(self.client.run_in_order(operations).await);
        Vec::from_iter(results.map(|(reference, tracked)| {
            let request = tracked.id.map(|id| id.to_string());
            match tracked.result {
                Ok(reply) => {
                    self.keep_party(party);
                    Ok((reference, Ran { reply, request, receipt: None }))
                }
                Err(error) => Err(Failure::of_write(error).with_proof(request, None)),
            }
        }))
    }

    pub async fn append(&self, append: Operation<()>, proves: bool) -> Result<Ran<Option<u64>>, Failure> {
        let ran = self.run(append, proves).await?;
        match self.client.number_of(&ran.reply).await {
            Ok(number) => Ok(ran.map(|()| number)),
            Err(error) => {
                let failure = Failure::after_write("the record was appended, but its number is unknown", error);
                Err(failure.with_proof(ran.request, ran.receipt))
            }
        }
    }

    pub async fn record(&self, number: u64) -> Result<Record, Error> {
        let unknown =
            || Error::Rejected(Rejection::new("unknown_record", format_args!("this party has no record {number}")));
        let place = *self.client.run(Operation::records(number)).await?.result.first().ok_or_else(unknown)?;
        let mut records = (place.first..).zip(self.archive().records(&place).await?);
        let (_, bytes) = records.find(|(its_number, _)| *its_number == number).ok_or_else(unknown)?;
        Ok(Record { number, height: place.height, request: place.request.to_string(), bytes })
    }
}

fn request_in(error: &Error) -> Option<String> {
    match error {
        Error::OutcomeUnknown(id)
        | Error::Misdated(id)
        | Error::Revoked(id)
        | Error::AllowanceSpent(id)
        | Error::DiskFull(id) => Some(id.to_string()),
        _ => None,
    }
}
