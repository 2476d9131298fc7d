//! The thresholds. Nothing else in the crate computes one.

/// How many voters there are, and how they may fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultModel {
    voters: usize,
    liars: usize,
    crashes_only: bool,
}

impl FaultModel {
    /// Up to a third of the voters, exclusive, may do anything.
    pub fn byzantine(voters: usize) -> Self {
        Self { voters, liars: voters.saturating_sub(1) / 3, crashes_only: false }
    }

    /// Up to half of the voters, exclusive, may stop. None may lie.
    pub fn crash(voters: usize) -> Self {
        Self { voters, liars: 0, crashes_only: true }
    }

    pub fn voters(self) -> usize {
        self.voters
    }

    /// f: the number of faulty voters that the cluster survives.
    pub fn tolerated(self) -> usize {
        if self.crashes_only { self.voters.saturating_sub(1) / 2 } else { self.liars }
    }

    /// The smallest size at which any two sets of voters share an honest one.
    ///
    /// That is 2f+1 only when N = 3f+1. At N = 5, two sets of three can share nothing but the liar.
    pub fn quorum(self) -> usize {
        (self.voters + self.liars) / 2 + 1
    }

    /// The smallest size at which a set of voters holds an honest one.
    pub fn weak_quorum(self) -> usize {
        self.liars + 1
    }

    /// How many voters must give the same answer to a read that is not ordered.
    pub fn readers(self) -> usize {
        if self.crashes_only { 1 } else { self.quorum() }
    }

    /// What an operator should know, if this many voters give less than they seem to.
    pub fn warning(self) -> Option<String> {
        let (voters, fewer) = (self.voters, self.voters.saturating_sub(1));
        if self.crashes_only && voters.is_multiple_of(2) {
            return Some(format!("{voters} voters tolerate no more faults than {fewer}; use an odd number"));
        }
        (self.tolerated() == 0).then(|| self.to_string())
    }
}

impl std::fmt::Display for FaultModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (least, fault) = if self.crashes_only { (3, "fail, and none may lie") } else { (4, "fail or lie") };
        match (self.voters, self.tolerated()) {
            (1, _) => write!(f, "1 replica: no fault is tolerated, since that takes {least}"),
            (voters, 0) if self.quorum() < voters => {
                write!(f, "{voters} replicas: none may lie, since that takes {least}")
            }
            (voters, 0) => write!(f, "{voters} replicas: no fault is tolerated, since that takes {least}"),
            (voters, faulty) => write!(f, "{voters} replicas, of which {faulty} may {fault}"),
        }
    }
}
