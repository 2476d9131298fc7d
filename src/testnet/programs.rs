//! The programs that a testnet's replicas run: this one, and perhaps another release.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use quorate_client::config::Cluster;
use quorate_types::text::printable;
use quorate_types::{Version, Versions};

use super::TestnetError;
use crate::config::layout::Layout;

#[derive(Clone)]
pub struct Programs {
    /// Attackers always run it, and so do replicas once they are upgraded.
    pub own: PathBuf,
    pub first: PathBuf,
    /// The newest rules that the first knows.
    pub first_version: Version,
}

impl Programs {
    pub fn only(own: &Path) -> Self {
        Self { own: own.into(), first: own.into(), first_version: Versions::built_in().own() }
    }

    /// Every release founds a cluster under the newest rules that it knows.
    pub fn beginning_with(self, other: &Path) -> Result<Self, TestnetError> {
        let unfit = |cause: &dyn std::fmt::Display| {
            TestnetError::Other(format!("{} is no release of Quorate that this one knows: {cause}", other.display()))
        };
        let (first, scratch) = (std::path::absolute(other)?, tempfile::tempdir()?);
        let layout = Layout(scratch.path().join("cluster"));
        let ran = Command::new(&first).arg("init").arg(&layout.0).stdin(Stdio::null()).output();
        let ran = ran.map_err(|error| TestnetError::Other(format!("cannot run {}: {error}", other.display())))?;
        if !ran.status.success() || !layout.cluster_file().exists() {
            return Err(unfit(&format_args!(
                "its `init` made no cluster. {:.200}",
                printable(ran.stderr.trim_ascii())
            )));
        }
        let founded = Cluster::load(layout.cluster_file()).map_err(|error| unfit(&error))?;
        Ok(Self { first, first_version: founded.members().version().min(self.first_version), ..self })
    }
}
