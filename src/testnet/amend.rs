//! Changes a testnet's members and mode, as its admin and a new member's operator would.

use std::time::{Duration, Instant};

use quorate_client::config::load_key;
use quorate_client::{Archive, Client, Error, Operation, survey};
use quorate_replica::execution::{amended, required_signers};
use quorate_types::limits::DEFAULT_ALLOWANCE_MIB;
use quorate_types::message::{Approvals, Change, Proposal, SYSTEM, SystemOp};
use quorate_types::{Addresses, Duty, Epoch, ReplicaId, codec};

use super::TestnetError;
use super::fault::Seat;
use super::folder::new_key;
use super::ports::FRONT;
use super::running::Testnet;

const PATIENCE: Duration = Duration::from_secs(30);

impl Testnet {
    pub(super) async fn enact(&mut self, change: Change) -> Result<(), TestnetError> {
        let (cluster, admin) = (&self.folder.cluster, &self.folder.admin);
        let client = Client::new(cluster, admin.clone()).with_timeout(PATIENCE);
        let archive = Archive::new(cluster, admin).with_timeout(PATIENCE);
        let enacted = async {
            let governance = client.run(Operation::governance()).await?.result;
            let proposal = Proposal::new(governance.cluster, governance.serial, change);
            let next = amended(cluster.members(), governance.highest_id, &proposal).map_err(Error::Rejected)?;
            let (mut approvals, started) = (Approvals::from([proposal.approve(admin)]), Instant::now());
            // Version 1 takes only the admins' signatures.
            while cluster.members().version() >= 2
                && required_signers::check(cluster.members(), &next, &proposal.change, &approvals).is_err()
                && started.elapsed() < PATIENCE
            {
                let signed = survey::attestations(cluster, admin, &proposal, PATIENCE).await;
                approvals
                    .extend(signed.into_iter().filter(|(key, _)| required_signers::needed_keys(&next).contains(key)));
            }
            let reply = client.run(Operation::custom(SYSTEM, codec::encode(&SystemOp::Enact(proposal, approvals))));
            let epoch: Epoch = codec::decode(&reply.await?.result).map_err(|_| Error::UnexpectedResult)?;
            archive.reach(epoch).await
        };
        let later = enacted.await.map_err(|error| TestnetError::Other(format!("the change failed: {error}")))?;
        self.folder.pin(later)?;
        self.publish();
        Ok(())
    }

    /// Gives the attacking client the allowance that a granted key would have.
    pub(super) async fn limit_attack_client(&self) -> Result<(), TestnetError> {
        let (attack_client, admin) = (load_key(self.folder.attack_key())?.public(), self.folder.admin.clone());
        let limit = Operation::set_allowance(attack_client, Some(DEFAULT_ALLOWANCE_MIB));
        let set = Client::new(&self.folder.cluster, admin).with_timeout(PATIENCE).run(limit).await;
        set.map(drop).map_err(|error| TestnetError::Other(format!("cannot set the attacker's allowance: {error}")))
    }

    pub(super) async fn add(&mut self, seat: Seat) -> Result<ReplicaId, TestnetError> {
        let (id, key) = (self.replicas, new_key());
        let addresses =
            Addresses { peers: self.folder.address(id, FRONT), clients: self.folder.address(id, FRONT + 1) };
        self.enact(Change::AddLearner { id, key: key.public(), addresses }).await?;
        self.replicas += 1;
        self.folder.prepare_newcomer(id, &key)?;
        self.disk_replaced(id).and_then(|()| self.start(id))?;
        if seat == Seat::Voter {
            let follows =
                self.monitor.until(PATIENCE, |seen| seen.status(id).is_some_and(|its| its.duty == Duty::Learner));
            if !follows.await {
                return Err(TestnetError::Other(format!("replica {id} did not catch up, so it was not promoted")));
            }
            self.enact(Change::Promote(id)).await?;
        }
        Ok(id)
    }
}
