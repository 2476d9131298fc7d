//! One of a party's records in the log.

use quorate_client::{Archive, Client, Error, Operation};
use quorate_types::message::{Records, Rejection};
use serde::Serialize;
use utoipa::ToSchema;

use super::Bytes;

#[derive(Serialize, ToSchema)]
#[schema(as = NumberedRecord)]
pub struct Record {
    /// Each party's records are numbered from 1, with no gap.
    pub number: u64,
    height: u64,
    request: String,
    record: Bytes,
}

impl Record {
    pub async fn all_in(place: &Records, archive: &Archive) -> Result<Vec<Self>, Error> {
        let (height, request) = (place.height, place.request.to_string());
        let record =
            |(number, bytes): (_, Vec<u8>)| Self { number, height, request: request.clone(), record: bytes.into() };
        Ok((place.first..).zip(archive.records(place).await?).map(record).collect())
    }

    pub async fn find(number: u64, client: &Client, archive: &Archive) -> Result<Self, Error> {
        let unknown =
            || Error::Rejected(Rejection::new("unknown_record", format_args!("this party has no record {number}")));
        let places = client.run(Operation::records(number)).await.map_err(Error::of_read)?.result;
        let records = Self::all_in(places.first().ok_or_else(unknown)?, archive).await?;
        records.into_iter().find(|record| record.number == number).ok_or_else(unknown)
    }

    pub fn bytes(&self) -> &[u8] {
        self.record.as_ref()
    }
}
