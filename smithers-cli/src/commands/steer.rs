//! `steer`.

use anyhow::{Result, ensure};
use clap::Args;

use super::{Console, RunArg};
use crate::steer;

#[derive(Args)]
#[command(override_usage = "smithers steer [OPTIONS] [RUN] <TEXT>")]
pub struct Steer {
    /// A run's id, or the start of it [default: the latest run]
    #[arg(value_name = "RUN")]
    first: Option<String>,
    /// What the agent is told
    #[arg(required_unless_present = "first")]
    text: Option<String>,
    /// Which agent, if several are at work: its step's name, its path, or a part of that
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Also tell every later agent of the run
    #[arg(long)]
    keep: bool,
}

impl Steer {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let (run, text) = match self.text {
            Some(text) => (self.first, text),
            None => (None, self.first.unwrap_or_default()),
        };
        let is_alone = run.is_none();
        let run = console.inspect(&RunArg { id: run }).await?;
        let is_an_id = is_alone && run.db.executions().get(&text).await?.is_some();
        ensure!(!is_an_id, "{text} is a run's id; add the note after it");
        console.say(&steer::note(&run, self.step.as_deref(), &text, self.keep).await?)
    }
}
