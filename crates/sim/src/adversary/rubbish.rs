//! A primary that fills its blocks with requests from keys that it has made up.

use quorate_app::log;
use quorate_types::crypto::SecretKey;
use quorate_types::limits::KIB;
use quorate_types::message::{Batch, Operations, Request};
use rand::Rng;

use super::{Adversary, Scheme, packed};

pub struct Rubbish;

impl Adversary for Rubbish {
    fn propose(&mut self, batch: Batch, Scheme { config, rng, zeal }: &mut Scheme<'_>) -> Batch {
        let made_up = |_| {
            let (key, record) = (SecretKey::from_seed(rng.random()), rng.random::<[u8; KIB]>());
            let operations = Operations::one(log::ID, &record).expect("it fits");
            Request::sign(config.epoch_chain.first().cluster(), &key, [0; 16], batch.time() + 10_000, operations)
        };
        let rubbish = Vec::from_iter((0..*zeal).map(made_up));
        packed(&batch, batch.requests().iter().chain(&rubbish))
    }
}
