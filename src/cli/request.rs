//! `request`.

use clap::Args;
use quorate_client::{Error, OperationId};
use quorate_types::Height;
use serde_json::json;

use super::data::{self, Caller};
use super::{Failure, Output};
use crate::render::request::Fate;

#[derive(Args)]
pub struct Lookup {
    /// The id that a timeout, --json or the gateway gave
    id: OperationId,
    /// Prove the receipt from this later header
    #[arg(long, value_name = "HEIGHT", requires = "receipt")]
    from_header: Option<Height>,
    #[command(flatten)]
    caller: Caller,
}

impl Lookup {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let archive = self.caller.target.archive()?;
        let fate = if let Some(file) = self.caller.receipt_file()? {
            let receipt = self.caller.client()?.receipt_from(&archive, self.id, self.from_header).await?;
            data::save(&receipt, file)?;
            Fate::from(&receipt)
        } else {
            Fate::of(self.id, &self.caller.client()?, &archive).await.map_err(Error::of_read)?
        };
        output.result(json!(fate), fate.to_string())
    }
}
