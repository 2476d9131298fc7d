//! What each workload asks for.

use futures_util::stream::{self, StreamExt, TryStreamExt};
use quorate_app::ledger::{MAX_MEMO_BYTES, NewAccount, Transfer};
use quorate_client::{Client, Error, Operation};
use quorate_types::codec;
use rand::{Rng, RngCore};

use super::{Load, Workload};

const OPENING_AT_ONCE: usize = 8192;

pub enum Task {
    Append(Vec<u8>),
    Put(String, Vec<u8>),
    Get(String),
    Transfer(Transfer),
}

pub fn key_name(number: u64) -> String {
    format!("bench/{number:010}")
}

impl Task {
    pub fn draw(load: &Load, rng: &mut impl RngCore) -> Self {
        let number = rng.random_range(0..load.keys);
        let mut payload = || {
            let mut bytes = vec![0; load.size as usize];
            rng.fill_bytes(&mut bytes);
            bytes
        };
        match load.workload {
            Workload::Append => Self::Append(payload()),
            Workload::Put => Self::Put(key_name(number), payload()),
            Workload::Get => Self::Get(key_name(number)),
            Workload::Transfer => {
                let payee = if load.hot { 0 } else { number };
                let payer = (payee + rng.random_range(1..load.keys.max(2))) % load.keys.max(2);
                let mut transfer =
                    Transfer::new(format!("{:032x}", rng.random::<u128>())).leg(key_name(payer), key_name(payee), 1);
                let padding = (load.size as usize).saturating_sub(codec::encoded_len(&transfer)).min(MAX_MEMO_BYTES);
                transfer.memo = (0..padding).map(|_| rng.sample(rand::distr::Alphabetic) as char).collect();
                Self::Transfer(transfer)
            }
        }
    }
}

/// Each has an overdraft, so that no transfer is refused. An earlier run may have opened them.
pub async fn open_accounts(client: &Client, count: u64) -> Result<(), Error> {
    let open = async |number| {
        let account = NewAccount::new(key_name(number), "bench").with_overdraft(true);
        match client.run(Operation::open_account(account)).await {
            Err(Error::Rejected(why)) if why.code() == "account_exists" => Ok(()),
            opened => opened.map(drop),
        }
    };
    stream::iter(0..count.max(2)).map(Ok).try_for_each_concurrent(OPENING_AT_ONCE, open).await
}
