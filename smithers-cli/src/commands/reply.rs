//! `approve`, `deny` and `answer`.

use anyhow::{Result, ensure};
use clap::Args;
use smithers_db::Seq;

use super::{Console, RunArg};
use crate::steer::{self, Reply};

#[derive(Args)]
pub struct Decision {
    #[command(flatten)]
    run: RunArg,
    /// Which question, if there are several
    #[arg(long, value_name = "ID")]
    request: Option<Seq>,
    /// A remark for the workflow
    #[arg(long)]
    note: Option<String>,
}

impl Decision {
    pub(super) async fn run(self, console: &mut Console, approved: bool) -> Result<()> {
        let run = console.inspect(&self.run).await?;
        let reply = Reply::Decision { approved, note: self.note };
        console.say(&steer::reply(&run, self.request, reply).await?)
    }
}

#[derive(Args)]
#[command(override_usage = "smithers answer [OPTIONS] [RUN] <VALUE>")]
pub struct Answer {
    /// A run's id, or the start of it [default: the latest run]
    #[arg(value_name = "RUN", allow_negative_numbers = true)]
    first: Option<String>,
    /// Text, or JSON if the question wants more than text
    #[arg(allow_negative_numbers = true, required_unless_present = "first")]
    value: Option<String>,
    /// Which question, if there are several
    #[arg(long, value_name = "ID")]
    request: Option<Seq>,
}

impl Answer {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let (run, value) = match self.value {
            Some(value) => (self.first, value),
            None => (None, self.first.unwrap_or_default()),
        };
        let is_alone = run.is_none();
        let run = console.inspect(&RunArg { id: run }).await?;
        let is_an_id = is_alone && run.db.executions().get(&value).await?.is_some();
        ensure!(!is_an_id, "{value} is a run's id; add the answer after it");
        console.say(&steer::reply(&run, self.request, Reply::Answer(value)).await?)
    }
}
