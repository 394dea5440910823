//! A state machine: each iteration runs the phase that the one before switched on.

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Stage {
    Research,
    Implement { notes: String },
    Test,
    Done,
}

/// Research a task, implement it, and go back to implementing until the check passes.
#[smithers::main]
fn phases(task: String, #[arg(long, default_value = "cargo test")] check: String) -> Workflow {
    let stage = create_persisted("stage", Stage::Research);
    workflow! {
        <Ralph max_iterations=20>
            match stage.get() {
                Stage::Research => <Phase name="Research">
                    <Claude
                        allowed_tools={["Read", "Glob", "Grep"]}
                        on_finished={|found| stage.set(Stage::Implement { notes: found.output })}
                    >
                        "Find out what this task takes, and change nothing yet: {task}"
                    </Claude>
                </Phase>,
                Stage::Implement { notes } => <Phase name="Implementation">
                    <Claude
                        allowed_tools={["Read", "Edit", "Write"]}
                        on_finished={|_| stage.set(Stage::Test)}
                    >
                        "Implement this: {task}

                         {notes}"
                    </Claude>
                </Phase>,
                Stage::Test => <Phase name="Testing">
                    let tests = <Command run={check} allow_failure />;
                    stage.set(match tests.success() {
                        true => Stage::Done,
                        false => Stage::Implement { notes: format!("`{check}` fails:\n{}", tests.tail(100)) },
                    });
                </Phase>,
                Stage::Done => {}
            }
        </Ralph>
    }
}
