//! The time that budgets count.

use std::sync::Arc;

use parking_lot::Mutex;
use smithers::prelude::*;
use smithers::{Event, Progress, Runner};
use tokio::sync::Notify;

const BETWEEN: Duration = Duration::from_secs(3);

/// A budget around a wait for a person, which notes the time that it has counted.
fn waiting(counted: Arc<Mutex<Duration>>) -> Workflow {
    let note = StopCondition::custom("never", move |progress: &Progress| {
        *counted.lock() = progress.elapsed;
        false
    });
    workflow! {
        <Orchestration stop_conditions={[note]}> <Approval>"Go on?"</Approval> </Orchestration>
    }
}

/// Runs until the question is asked, and is then killed or interrupted. Gives the time that was counted.
async fn run_until_asked(db: &Db, is_killed: bool) -> Duration {
    let counted = Arc::<Mutex<Duration>>::default();
    let kill = Arc::new(Notify::new());
    let runner = Runner::new().db(db.clone());
    let (killer, interrupter) = (Arc::clone(&kill), runner.interrupter());
    let runner = runner.observe(move |event| match event {
        Event::WaitStarted { .. } if is_killed => killer.notify_one(),
        Event::WaitStarted { .. } => interrupter.interrupt(15),
        _ => {}
    });
    tokio::select! {
        () = kill.notified() => {}
        ended = runner.run(waiting(Arc::clone(&counted))) => assert!(ended.is_err()),
    }
    *counted.lock()
}

#[tokio::test]
async fn time_between_processes_does_not_count_even_after_a_launch_that_never_reached_the_budget() {
    let check = async |is_killed| {
        let db = Db::in_memory().await.unwrap();
        let began = std::time::Instant::now();
        run_until_asked(&db, is_killed).await;
        tokio::time::sleep(BETWEEN).await;

        let runner = Runner::new().db(db.clone());
        runner.interrupter().interrupt(15);
        let unreached = Arc::<Mutex<Duration>>::default();
        runner.run(waiting(Arc::clone(&unreached))).await.unwrap_err();
        assert_eq!(*unreached.lock(), Duration::ZERO);

        let counted = run_until_asked(&db, is_killed).await;
        assert!(counted <= began.elapsed() - BETWEEN, "{counted:?} were counted");
    };
    tokio::join!(check(true), check(false));
}
