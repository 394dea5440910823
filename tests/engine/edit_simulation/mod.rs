//! Stops random workflows in each of their steps, makes a random edit, and resumes.
//!
//! Each resume is refused, or runs only steps that the edited program would run. Either way no
//! finished step runs again, and no result goes to a different step.
//!
//! `SIMULATION_SEEDS=first..last` picks the programs.

mod interpreter;
mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smithers::Outcome;
use smithers::prelude::*;

use crate::execution::Execution;
use crate::simulation::seeds;
use interpreter::Process;
use program::{EDITS, Edit, Program};

/// Runs `program` until its step number `at` is killed or fails, and gives the steps that began.
async fn stop(execution: &Execution, program: &Program, at: usize, kills: bool) -> Vec<String> {
    let breaks_at = Some((at, kills.then(|| execution.fuse.clone())));
    let process =
        Process { program, breaks_at, ran: Default::default(), misdelivered: Default::default() };
    if kills {
        execution.crash(process.workflow()).await;
    } else {
        assert_eq!(execution.run(process.workflow()).await.status(), Status::Failed);
    }
    process.ran.into_inner()
}

async fn resume(execution: &Execution, program: &Program, case: &str) -> (Outcome, Vec<String>) {
    let process = Process {
        program,
        breaks_at: None,
        ran: Default::default(),
        misdelivered: Default::default(),
    };
    let outcome = execution.run(process.workflow()).await;
    assert!(outcome.is_refused() || outcome.status() == Status::Completed, "{outcome}: {case}");
    assert_eq!(*process.misdelivered.lock(), [""; 0], "a result went to another step: {case}");
    (outcome, process.ran.into_inner())
}

/// The steps that `edited` would run, and those of an open item that has left its list.
fn allowed_steps(original: &Program, edited: &Program, open_step: &str) -> BTreeSet<String> {
    let mut with_open_items = edited.clone();
    for (list, before) in with_open_items.lists.iter_mut().zip(&original.lists) {
        list.extend(before.iter().filter(|item| open_step.contains(*item)).cloned());
    }
    with_open_items.steps()
}

/// Says whether the resume went on.
async fn check_edit(
    execution: &Execution,
    programs: [&Program; 2],
    ran: &[String],
    case: &str,
) -> bool {
    let [original, edited] = programs;
    let (open_step, finished) = ran.split_last().unwrap();
    let (outcome, resumed) = resume(execution, edited, case).await;
    let allowed = allowed_steps(original, edited, open_step);
    for step in &resumed {
        assert!(allowed.contains(step), "{step} is not the edited program's: {case}");
        assert!(!finished.contains(step), "{step} ran twice: {case}");
    }

    let mut all: BTreeSet<_> = finished.iter().chain(&resumed).cloned().collect();
    if outcome.is_refused() && resumed.is_empty() {
        let (undone, rest) = resume(execution, original, case).await;
        assert!(!undone.is_refused(), "undoing the edit did not help: {undone}: {case}");
        assert!(rest.iter().all(|step| all.insert(step.clone())), "a step ran twice: {case}");
        assert_eq!(all, original.steps(), "the refusal lost something: {case}");
    } else if !outcome.is_refused() && execution.notices.take().is_empty() {
        // Iterations and items that had ended are not run again for an edit of what follows them.
        let is_outermost = |step: &&String| step.matches('/').count() == 1;
        let missing =
            edited.steps().iter().filter(is_outermost).find(|s| !all.contains(*s)).cloned();
        assert_eq!(missing, None, "a step was left out in silence: {case}");
    }
    !outcome.is_refused()
}

#[tokio::test]
async fn an_edited_resume_is_refused_or_runs_only_the_edited_programs_steps() {
    simulate(seeds().unwrap_or(25..32)).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn so_is_an_edited_resume_of_more_programs() {
    simulate(32..50).await;
}

async fn simulate(seeds: Range<u64>) {
    // For each kind of edit, how many resumes were refused and how many went on.
    let mut counts = BTreeMap::<Edit, [u64; 2]>::new();
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let original = Program::random(&mut random);
        let db = Db::in_memory().await.unwrap();
        let step_count = original.steps().len();
        for at in random.choose_multiple(0..step_count, 6) {
            for edit in EDITS {
                let Some(edited) = original.edited(edit, &mut random) else { continue };
                let case = format!("seed {seed}, step {at}, {edit:?}\n{original:?}\n{edited:?}");
                let execution = Execution::of(db.with_execution(format!("{at} {edit:?}")));
                let ran = stop(&execution, &original, at, random.bool()).await;
                let went_on = check_edit(&execution, [&original, &edited], &ran, &case).await;
                counts.entry(edit).or_default()[usize::from(went_on)] += 1;
            }
        }
    }
    let total: u64 = counts.values().flatten().sum();
    println!("{total} edited resumes, as [refused, went on]: {counts:?}");
    // Refusing everything would be safe too, and useless.
    for edit in [Edit::SwapArmsAndNegate, Edit::Reorder, Edit::Insert, Edit::Change] {
        assert_eq!(counts[&edit][0], 0, "{edit:?} was refused");
    }
    for edit in [Edit::SwapArms, Edit::Negate, Edit::ShiftItems] {
        assert!(counts[&edit].iter().all(|&count| count > 0), "{edit:?}: {counts:?}");
    }
}
