//! State in a persisted store. Kill the program at any point, and the same command goes on.

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
struct Progress {
    plan: Option<String>,
    /// What each attempt did, for the next one to read.
    tried: Vec<String>,
    passes: bool,
}

/// Plan a task once, then work on it until the check passes.
#[smithers::main]
fn persistent(task: String, #[arg(long, default_value = "cargo test")] check: String) -> Workflow {
    let progress = create_persisted_store("progress", Progress::default());
    workflow! {
        <Ralph until={progress.passes()}>
            if let Some(plan) = progress.plan().get() {
                <Claude on_finished={|attempt| progress.tried().push(attempt.output)}>
                    "Carry out this plan, then say in one line what you did.

                     {plan}"
                    for attempt in progress.tried().get() {
                        "\nNot enough so far: {attempt}"
                    }
                </Claude>
                let tests = <Command run={check} allow_failure />;
                progress.passes().set(tests.success());
            } else {
                <Claude read_only on_finished={|plan| progress.plan().set(Some(plan.output))}>
                    "Write a short plan for this task: {task}"
                </Claude>
            }
        </Ralph>
    }
}
