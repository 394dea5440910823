//! The `smithers` command: see and steer the runs of Smithers workflows.

mod blame;
mod clock;
mod commands;
mod diff;
mod follow;
mod runs;
mod steer;
mod terminal;
mod web;

use std::io;
use std::process::ExitCode;

use clap::Parser;
use smithers_report::text::safe;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let error = match commands::Cli::parse().run().await {
        Ok(code) => return code,
        Err(error) => error,
    };
    // A reader such as `head` has seen all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", safe(&format!("{error:#}")));
    ExitCode::FAILURE
}
