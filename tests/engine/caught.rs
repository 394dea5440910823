//! What a `<Try>` counts, and what it lets through.

use smithers::engine::{StepOptions, step};
use smithers::prelude::*;
use smithers::{Halt, Outcome};

use crate::execution::{Crash, Execution};

type Filter = fn(&Failure) -> bool;

/// A step that cannot start unless it is `mended`.
#[component]
fn NeedsProgram(mended: bool) -> Workflow {
    step(StepOptions::default(), async move |_| match mended {
        true => Ok(()),
        false => Err(Halt::Failed(Failure::new("no such program").into_setup_fault())),
    })
}

async fn outcome(workflow: Workflow) -> Outcome {
    smithers::run(workflow).await.unwrap_or_else(Into::into)
}

#[tokio::test]
async fn a_fault_of_set_up_passes_through_and_a_resume_retries_it() {
    let execution = Execution::new().await;
    let workflow =
        |mended| workflow! { <Try><Try><NeedsProgram mended={mended} /></Try></Try> {()} };
    let failed = execution.run(workflow(false)).await;
    assert_eq!(failed.to_string(), "failed: Try/Try/NeedsProgram: no such program");
    assert_eq!(failed.caught, 0);
    assert_eq!(execution.run(workflow(true)).await.status(), Status::Completed);
}

#[tokio::test]
async fn a_fault_of_set_up_is_caught_only_by_a_filter_that_asks_for_it() {
    let asking: [Filter; 3] = [
        Failure::is_setup_fault,
        |_| true,
        |failure| failure.message().contains("no such program"),
    ];
    let not_asking: [Filter; 3] = [
        Failure::is_limit,
        |failure| !failure.is_limit() && !failure.is_setup_fault(),
        |failure| failure.message().contains("flaky"),
    ];
    for (filters, expected) in [(asking, (Status::Completed, 1)), (not_asking, (Status::Failed, 0))]
    {
        for (index, only) in filters.into_iter().enumerate() {
            let ended = outcome(workflow! { <Try only={only}><NeedsProgram /></Try> {()} }).await;
            assert_eq!((ended.status(), ended.caught), expected, "filter {index}");
        }
    }
}

#[tokio::test]
async fn a_fault_of_set_up_among_several_failures_takes_them_all_through() {
    let filters: [(Option<Filter>, _); 3] = [
        (None, (Status::Failed, 0)),
        (Some(|failure| failure.message().contains("flaky")), (Status::Failed, 0)),
        (Some(Failure::is_setup_fault), (Status::Completed, 2)),
    ];
    for (index, (only, expected)) in filters.into_iter().enumerate() {
        let ended = outcome(workflow! {
            <Try maybe_only={only}>
                <Parallel keep_going><Fail reason="flaky" /><NeedsProgram /></Parallel>
            </Try>
            {()}
        })
        .await;
        assert_eq!((ended.status(), ended.caught), expected, "filter {index}");
    }
}

#[tokio::test]
async fn each_caught_failure_is_counted_once_across_a_crash_and_a_new_pass_counts_afresh() {
    let execution = Execution::new().await;
    let workflow = || {
        let fuse = execution.fuse.clone();
        workflow! {
            <Ralph max_iterations=3 allow_limit><Try><Fail /></Try></Ralph>
            <Crash fuse={fuse} />
            <Try><Ralph max_iterations=1><Continue /></Ralph></Try>
            {()}
        }
    };
    execution.crash(workflow()).await;
    assert_eq!(execution.run(workflow()).await.caught, 4);
    assert_eq!(execution.run(workflow()).await.caught, 4);
}
