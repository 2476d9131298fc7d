//! Changes a testnet's members and mode, as its admin and a new member's operator would.

use std::time::Duration;

use super::Trouble;
use super::fault::Seat;
use super::ports::FRONT;
use super::rig::Rig;
use super::site::new_key;
use crate::client::{Archive, Client, Error, Operation};
use crate::message::{Change, Proposal, SYSTEM, SystemOp};
use crate::types::{Addresses, Duty, Epoch, ReplicaId, codec};

const PATIENCE: Duration = Duration::from_secs(30);

impl Rig {
    pub(super) async fn enact(&mut self, change: Change) -> Result<(), Trouble> {
        let (cluster, admin) = (&self.site.cluster, &self.site.admin);
        let client = Client::new(cluster, admin.clone()).with_timeout(PATIENCE);
        let archive = Archive::new(cluster, admin).with_timeout(PATIENCE);
        let enacted = async {
            let governance = client.run(Operation::governance()).await?.result;
            let proposal = Proposal { cluster: governance.cluster, serial: governance.serial, change };
            let approvals = [proposal.approve(admin)].into();
            let reply = client.run(Operation::custom(SYSTEM, codec::encode(&SystemOp::Enact(proposal, approvals))));
            let epoch: Epoch = codec::decode(&reply.await?.result).map_err(|_| Error::UnexpectedResult)?;
            archive.reach(epoch).await
        };
        let later = enacted.await.map_err(|error| Trouble::Other(format!("the change failed: {error}")))?;
        self.site.pin(later)?;
        self.publish();
        Ok(())
    }

    pub(super) async fn add(&mut self, seat: Seat) -> Result<ReplicaId, Trouble> {
        let (id, key) = (self.replicas, new_key());
        let addresses = Addresses { peers: self.site.address(id, FRONT), clients: self.site.address(id, FRONT + 1) };
        self.enact(Change::AddLearner { id, key: key.public(), addresses }).await?;
        self.replicas += 1;
        self.site.prepare_newcomer(id, &key)?;
        self.start(id)?;
        if seat == Seat::Voter {
            let follows =
                self.monitor.until(PATIENCE, |seen| seen.status(id).is_some_and(|its| its.duty == Duty::Learner));
            if !follows.await {
                return Err(Trouble::Other(format!("replica {id} did not catch up, so it was not promoted")));
            }
            self.enact(Change::Promote(id)).await?;
        }
        Ok(id)
    }
}
