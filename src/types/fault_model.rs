//! The thresholds. Nothing else in the crate computes one.

/// How many voters there are, and how many of them may lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultModel {
    voters: usize,
    liars: usize,
}

impl FaultModel {
    /// Up to a third of the voters, exclusive, may do anything.
    pub fn byzantine(voters: usize) -> Self {
        Self { voters, liars: voters.saturating_sub(1) / 3 }
    }

    pub fn voters(self) -> usize {
        self.voters
    }

    /// f: the number of faulty voters that the cluster survives.
    pub fn tolerated(self) -> usize {
        self.liars
    }

    /// The smallest size at which any two sets of voters share an honest one.
    ///
    /// That is 2f+1 only when N = 3f+1. At N = 5, two sets of three can share nothing but the liar.
    pub fn quorum(self) -> usize {
        (self.voters + self.liars) / 2 + 1
    }

    /// f+1: the smallest size at which a set of voters holds an honest one.
    pub fn witnesses(self) -> usize {
        self.liars + 1
    }
}

impl std::fmt::Display for FaultModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.voters, self.liars) {
            (1, _) => write!(f, "1 replica: no fault is tolerated, since that takes 4"),
            (voters, 0) => write!(f, "{voters} replicas: no fault is tolerated, since that takes 4"),
            (voters, liars) => write!(f, "{voters} replicas, of which {liars} may fail or lie"),
        }
    }
}
