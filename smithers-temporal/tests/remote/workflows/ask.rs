use smithers::prelude::*;
use smithers_temporal::Remote;

/// Asks a remote agent.
#[smithers::main]
fn ask(#[arg(long)] prompt: String) -> Workflow {
    workflow! {
        <Remote queue="q" git="depot"><Claude>"{prompt}"</Claude></Remote>
    }
}
