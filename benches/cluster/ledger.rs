//! Whether a page of any query costs more as the ledger grows. One voter holds it, so that filling it takes minutes.

use std::time::Instant;

use futures_util::stream::{self, StreamExt};
use quorate::ledger::{Moment, NewAccount, Period, Ref, Transfer};
use quorate::loadgen::key_name;
use quorate::{Client, Operation};
use quorate_client::clock::unix_time;
use quorate_types::membership::Mode;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::lab::{Lab, TIMEOUT};
use crate::{Table, Wanted};

const ACCOUNTS: [u64; 2] = [100_000, 1_000_000];
const TRANSFERS_PER_ACCOUNT: u64 = 10;
/// One transfer in ten pays one of these, so that they have many pages.
const BUSY_ACCOUNTS: u64 = 50;
const AT_ONCE: u64 = 1024;
const PAGE: u32 = 100;
const SAMPLES: usize = 201;

async fn run_each<T>(client: &Client, count: u64, operation: impl Fn(u64, &mut ChaCha8Rng) -> Operation<T>) -> u64 {
    let operation = &operation;
    let group = async |first: u64| {
        let rng = &mut ChaCha8Rng::seed_from_u64(first);
        let replies =
            client.run_all((first..count.min(first + AT_ONCE)).map(|number| operation(number, rng)).collect());
        replies.await.into_iter().map(|reply| reply.unwrap().height).max().unwrap()
    };
    let groups = stream::iter((0..count).step_by(AT_ONCE as usize)).map(group).buffer_unordered(8);
    groups.fold(0, async |highest, height| highest.max(height)).await
}

/// In milliseconds, for each query. Each sample is of another place in the ledger.
async fn medians(accounts: u64) -> (Vec<(&'static str, f64)>, u64) {
    let lab = Lab::start(Mode::Pbft, 1, 0, "retain_blocks = 1024\n");
    let (client, transfers) =
        (&Client::new(&lab.cluster, lab.key.clone()).with_timeout(3 * TIMEOUT), TRANSFERS_PER_ACCOUNT * accounts);
    let open =
        |number, _: &mut _| Operation::open_account(NewAccount::new(key_name(number), "bench").with_overdraft(true));
    let (first, began) = (run_each(client, accounts, open).await, unix_time().0);
    let pay = |number: u64, rng: &mut ChaCha8Rng| {
        let payee = rng.random_range(0..if number.is_multiple_of(10) { BUSY_ACCOUNTS } else { accounts });
        let payer = (payee + rng.random_range(1..accounts)) % accounts;
        Operation::transfer(Transfer::new(number.to_string()).leg(key_name(payer), key_name(payee), 1))
    };
    let (last, ended) = (run_each(client, transfers, pay).await, unix_time().0);
    let (rng, party) = (&mut ChaCha8Rng::seed_from_u64(0), lab.key.public());
    let mut times = std::collections::BTreeMap::<_, Vec<f64>>::new();
    for _ in 0..SAMPLES {
        let [any, busy] = [accounts - u64::from(PAGE), BUSY_ACCOUNTS].map(|count| key_name(rng.random_range(0..count)));
        let by_height = Moment::NOW.by_height(rng.random_range(first..last));
        let by_time = Moment::NOW.by_time(rng.random_range(began..began.midpoint(ended)));
        let (number, statement) = (rng.random_range(0..transfers), |after, until| Period { after, until });
        let queries = [
            ("balance", Operation::account(&any).without_result()),
            ("balance at a date", Operation::statement(&busy, statement(by_time, by_time), None, 1).without_result()),
            ("transfer by ref", Operation::transfer_by_ref(Ref::of(&party, &number.to_string())).without_result()),
            ("accounts", Operation::accounts("", &any, Moment::NOW, PAGE).without_result()),
            ("trial balance at a height", Operation::accounts("", &any, by_height, PAGE).without_result()),
            ("history", Operation::history(&busy, None, PAGE).without_result()),
            ("statement", Operation::statement(&busy, statement(by_time, Moment::NOW), None, PAGE).without_result()),
            ("events", Operation::events(None, accounts + number.saturating_sub(PAGE.into()), PAGE).without_result()),
        ];
        for (name, query) in queries {
            let start = Instant::now();
            client.run(query).await.unwrap();
            times.entry(name).or_default().push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let median =
        |(name, mut times): (_, Vec<f64>)| (name, *times.select_nth_unstable_by(SAMPLES / 2, f64::total_cmp).1);
    (times.into_iter().map(median).collect(), lab.memory())
}

pub async fn measure(wanted: &Wanted) {
    if !wanted.has("ledger-size") {
        return;
    }
    let mut table = Table::of("Query | A million transfers, ms | Ten million, ms | Ratio");
    let ((small, less), (large, more)) = (medians(ACCOUNTS[0]).await, medians(ACCOUNTS[1]).await);
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        table.row(format_args!("{name} | {small:.2} | {large:.2} | {:.2}", large / small));
    }
    table.row(format_args!("memory, MiB | {less} | {more} |"));
}
