//! A loop with a goal: it counts its attempts, and leaves a report if it has to give up.

use smithers::prelude::*;

/// Have an agent make the check pass, in a limited number of attempts.
#[smithers::main]
fn attempts(
    #[arg(long, default_value = "cargo test")] check: String,
    #[arg(long, default_value_t = 5)] limit: u32,
) -> Workflow {
    let passes = create_persisted("passes", false);
    let attempts = create_persisted("attempts", 0);
    workflow! {
        <Ralph
            max_iterations={limit}
            until={passes}
            on_iteration={|attempt| attempts.set(attempt)}
            on_max_iterations={async || {
                let report = NewReport::new("limit", format!("Gave up after {attempts} attempts"));
                use_db().vcs().add_report(report.severity(Severity::Warning)).await?;
                Ok(())
            }}
        >
            <Claude allowed_tools={["Read", "Edit", "Bash"]}>
                "Make `{check}` pass. This is attempt {attempts}."
            </Claude>
            <Command run={check} allow_failure on_finished={|tests| passes.set(tests.success())} />
        </Ralph>
    }
}
