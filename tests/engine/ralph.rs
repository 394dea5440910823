//! When a loop begins an iteration, ends normally, or hits its limit.

use smithers::Runner;
use smithers::engine::Step;
use smithers::prelude::*;

use crate::log::{Log, Say};

#[tokio::test]
async fn a_body_of_regions_is_read_together_once_an_iteration() {
    let (log, phase) = (Log::new(), create_signal("research"));
    smithers::run(workflow! {
        <Ralph max_iterations=2 on_iteration={|i| log.push(i)} on_complete={|| log.push("complete")}>
            if phase.get() == "research" {
                <Phase name="Research">
                    <Say log={log} on_finished={|_| phase.set("implement")}>"research"</Say>
                </Phase>
            }
            if phase.get() == "implement" {
                <Say log={log} on_finished={|_| phase.set("done")}>"implement"</Say>
            }
        </Ralph>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, research, 2, implement, complete");
}

#[tokio::test]
async fn any_other_body_is_an_ordinary_list() {
    let (log, phase) = (Log::new(), create_signal(0));
    smithers::run(workflow! {
        <Ralph on_iteration={|i| log.push(i)}>
            <Phase name="all">
                if phase.get() == 1 { <Say log={log} on_finished={|_| phase.set(2)}>"b"</Say> }
                if phase.get() == 0 { <Say log={log} on_finished={|_| phase.set(1)}>"a"</Say> }
            </Phase>
        </Ralph>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, a, b, 2");
}

#[tokio::test]
async fn the_children_are_read_after_on_iteration_and_an_empty_arm_is_nothing_to_run() {
    let (log, n) = (Log::new(), create_signal(0));
    smithers::run(workflow! {
        <Ralph on_iteration={|i| n.set(i)}>
            match n.get() { 3 => {}, n => <Say log={log}>{n}</Say> }
        </Ralph>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, 2");
}

#[tokio::test]
async fn the_default_limit_is_ten_and_hitting_it_exhausts_the_run() {
    let log = Log::new();
    let exhausted = smithers::run(workflow! {
        <Ralph on_complete={|| log.push("complete")} on_max_iterations={|| log.push("limit")}>
            <Say log={log}>{use_ralph().iteration()}</Say>
        </Ralph>
        <Say log={log}>"publish"</Say>
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, limit");
    assert_eq!((exhausted.status(), exhausted.exit_code()), (Status::Exhausted, 3));
}

#[tokio::test]
async fn running_out_of_work_while_until_is_false_is_the_limit() {
    let done = create_signal(false);
    let workflows: [Workflow; 2] = [
        workflow! { <Ralph until={done}> if done.get() { <Stop /> } </Ralph> },
        workflow! { <Ralph until={done}> done.set(false); </Ralph> },
    ];
    for workflow in workflows {
        let exhausted = smithers::run(workflow).await.unwrap_err();
        assert!(
            exhausted.to_string().starts_with("exhausted: Ralph: the loop ran out of work"),
            "{exhausted}"
        );
    }
}

#[tokio::test]
async fn a_caught_failure_or_a_continue_is_not_a_lack_of_work() {
    let workflows: [Workflow; 3] = [
        workflow! { <Ralph> let tried = <Try><Fail /></Try>; if let Ok(()) = tried { <Break /> } </Ralph> },
        workflow! { <Ralph><Try> u8::try_from(-1)?; <Break /></Try></Ralph> },
        workflow! { <Ralph><Continue /><Break /></Ralph> },
    ];
    for workflow in workflows {
        let exhausted = smithers::run(workflow).await.unwrap_err().to_string();
        assert!(exhausted.contains("hit its limit of 10 iterations"), "{exhausted}");
    }
}

#[tokio::test]
async fn only_a_handler_that_changes_what_led_into_the_loop_lets_the_workflow_go_on() {
    async fn status(handle: fn(Signal<u8>, Signal<u8>, Signal<u8>)) -> Status {
        let [goal, outer, note] = [0; 3].map(create_signal);
        let is_open = create_memo(move || outer.get() < 5);
        let run = smithers::run(workflow! {
            if is_open.get() {
                <Ralph max_iterations=1 until={|| goal.get() > 0} on_max_iterations={|| handle(goal, outer, note)}>
                    <Task run={|| note.set(1)} />
                </Ralph>
            }
        });
        run.await.unwrap_or_else(Into::into).status()
    }
    assert_eq!(status(|goal, _, _| goal.set(1)).await, Status::Completed);
    assert_eq!(status(|_, outer, _| outer.set(9)).await, Status::Completed);
    assert_eq!(status(|_, _, note| note.set(2)).await, Status::Exhausted);
    assert_eq!(status(|goal, _, _| goal.set(0)).await, Status::Exhausted);
    assert_eq!(status(|_, outer, _| outer.set(1)).await, Status::Exhausted);
}

#[tokio::test]
async fn allow_limit_and_try_let_the_workflow_go_on_and_continue_skips_the_rest() {
    let log = Log::new();
    smithers::run(workflow! {
        <Ralph max_iterations=2 allow_limit>
            <Say log={log}>"a"</Say>
            <Continue />
            <Say log={log}>"skipped"</Say>
        </Ralph>
        let caught = <Try><Ralph max_iterations=1><Say log={log}>"b"</Say></Ralph></Try>;
        assert_eq!(caught.unwrap_err().kind(), &FailureKind::Limit { iterations: 1 });
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a, a, b");
}

#[tokio::test]
async fn each_iteration_mounts_afresh_and_tasks_carry_the_innermost_iteration() {
    #[component]
    fn Count(log: Log) -> Workflow {
        let n = create_persisted("n", 0);
        workflow! { n.update(|n| *n += 1); <Say log={log}>{n}</Say> }
    }
    let (log, db) = (Log::new(), Db::in_memory().await.unwrap());
    let run = Runner::new().db(db.clone()).run(workflow! {
        <Task run={|| {}} />
        <Ralph max_iterations=2 allow_limit>
            <Ralph max_iterations=2 allow_limit><Count log={log} /></Ralph>
        </Ralph>
    });
    assert_eq!(run.await.unwrap().iterations, 6);
    assert_eq!(log.take(), "1, 1, 1, 1");
    let iterations: Vec<_> =
        db.tasks().list().await.unwrap().iter().map(|task| task.iteration).collect();
    assert_eq!(iterations, [0, 1, 2, 1, 2]);
}

#[tokio::test]
async fn a_loop_that_changes_neither_state_nor_files_stalls() {
    let (log, db) = (Log::new(), Db::in_memory().await.unwrap());
    let files = parking_lot::Mutex::new("old");
    let run = async |more| {
        let look =
            &|| Step::current().unwrap().note_files("dir".as_ref(), Some(*files.lock())).unwrap();
        let files = &files;
        let state = create_persisted("state", 0);
        let runner = Runner::new().db(db.clone()).more_iterations(more);
        let run = runner.run(workflow! {
            <Ralph max_iterations=99 stall_after=2>
                <Say log={log}>{use_ralph().iteration()}</Say>
                match use_ralph().iteration() { 2 => { *files.lock() = "new"; } 4 => state.set(1), _ => {} }
                look();
            </Ralph>
        });
        run.await.unwrap_err().to_string()
    };
    assert!(run(0).await.starts_with("exhausted: Ralph: the loop changed nothing in 2 iterations"));
    assert_eq!(log.take(), "1, 2, 3, 4, 5, 6");
    assert!(run(0).await.starts_with("exhausted"));
    assert_eq!(log.take(), "");
    run(1).await;
    assert_eq!(log.take(), "7, 8");
}
