//! The workflow that wrote the databases in `tests/fixtures`. An edit here is an edit to them.

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
struct Progress {
    rounds: u32,
    built: Vec<String>,
}

#[smithers::main]
fn format() -> Workflow {
    let progress = create_persisted_store("progress", Progress::default());
    let db = use_db();
    workflow! {
        <Ralph until={|| progress.rounds().get() == 3}>
            let round = use_ralph().iteration();
            <Claude on_finished={async |plan| {
                db.vcs().add_report(NewReport::new("plan", plan.output)).await?;
                Ok(())
            }}>"Plan round {round}."</Claude>
            <Parallel>
                for part in ["a", "b"] {
                    let built = <Command run={format!("sh build.sh {part}{round}")} />;
                    progress.built().update(|all| all.push(built.tail(1)));
                }
            </Parallel>
            progress.rounds().set(round);
        </Ralph>
    }
}
