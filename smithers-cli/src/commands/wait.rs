//! `wait`: until a run has ended, or needs a person.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use smithers_db::Seq;

use super::{Console, RunArg, show};
use crate::follow::{self, Follower};
use crate::runs;

const NEEDS_A_PERSON: u8 = 5;

#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    run: RunArg,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub(super) async fn run(self, console: &mut Console) -> Result<ExitCode> {
        let mut run = console.inspect(&self.run).await?;
        let mut follower = Follower::new();
        let mut asked_before = Vec::new();
        let code = loop {
            if !run.is_live() {
                break follow::exit_code(&run).await?;
            }
            // An answer leaves the inbox a moment before its question closes, so one look is too few.
            let asked: Vec<Seq> = runs::unanswered(&run).map(|(wait, _)| wait.request).collect();
            if asked.iter().any(|request| asked_before.binary_search(request).is_ok()) {
                break NEEDS_A_PERSON;
            }
            asked_before = asked;
            run = follower.next(&run).await?;
        };

        // The code is the answer, whether or not anyone reads the text.
        _ = if self.json {
            console.out.json(&runs::to_json(&run))
        } else {
            show::print_standing(&mut console.out, &run, console.clock, show::MAX_WAITS)
        };
        _ = console.out.flush();
        Ok(code.into())
    }
}
