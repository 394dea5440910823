//! `cargo run --example fix_tests -- --check "make test"`

use smithers::prelude::*;

/// Work on a project until its tests pass.
#[smithers::main]
fn fix_tests(#[arg(long, default_value = "cargo test")] check: String) -> Workflow {
    let failure = create_persisted("failure", None::<String>);
    workflow! {
        <Check command={check} failure={failure} />
        <Ralph max_iterations=5>
            if let Some(output) = failure.get() {
                <Claude allowed_tools={["Read", "Edit", "Write", "Bash"]}>
                    "`{check}` fails. Find the cause and fix it.

                     {output}"
                </Claude>
                <Check command={check} failure={failure} />
            }
        </Ralph>
    }
}

#[component]
fn Check(command: String, failure: Signal<Option<String>>) -> Workflow {
    workflow! {
        let tests = <Command run={command} allow_failure />;
        failure.set((!tests.success()).then(|| tests.tail(200)));
    }
}
