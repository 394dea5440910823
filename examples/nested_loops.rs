//! A loop in a loop. When the inner one hits its limit, its handler hands over to a review.

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Stage {
    Refine { advice: String },
    Review,
    Done,
}

/// Refine until the check passes, with a fresh look after every three tries.
#[smithers::main]
fn nested_loops(#[arg(long, default_value = "cargo test")] check: String) -> Workflow {
    let stage = create_persisted("stage", Stage::Refine { advice: String::new() });
    workflow! {
        <Ralph max_iterations=5>
            match stage.get() {
                Stage::Refine { advice } => <Ralph
                    max_iterations=3
                    until={|| stage.get() == Stage::Done}
                    on_max_iterations={|| stage.set(Stage::Review)}
                >
                    <Claude>"Refine the code so that `{check}` passes. {advice}"</Claude>
                    let tests = <Command run={check} allow_failure />;
                    if tests.success() {
                        stage.set(Stage::Done);
                    }
                </Ralph>,
                Stage::Review => <Claude
                    read_only
                    on_finished={|review| stage.set(Stage::Refine { advice: review.output })}
                >
                    "`{check}` still fails after three tries. Say what to try instead."
                </Claude>,
                Stage::Done => {}
            }
        </Ralph>
    }
}
