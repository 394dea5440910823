//! The values of containers.

use smithers::prelude::*;

use crate::log::{Latch, Log, Say};

#[component]
fn Last(log: Log) -> Workflow<String> {
    workflow! {
        <Say log={log}>"first"</Say>
        <Phase name="end"><Say log={log}>"last"</Say></Phase>
    }
}

#[component]
fn Discarding(log: Log, flag: bool) -> Workflow {
    workflow! {
        if flag { <Say log={log}>"text"</Say> } else { <Task run={async || Ok(1)} /> }
    }
}

#[component]
fn Checked<T: Recordable + Send + Sync>(children: Children<T>) -> Workflow<Option<T>> {
    workflow! {
        let result = <Try>{children}</Try>;
        {result.ok()}
    }
}

#[tokio::test]
async fn each_container_gives_its_typed_value() {
    let log = Log::new();
    smithers::run(workflow! {
        let last = <Last log={log} />;
        let () = <Discarding log={log} />;
        let some = if true { log.take(); };
        let none = if false { <Task run={async || Ok(1)} /> };
        let either = match last.len() { 0 => <Fail />, 4 => <Task run={async || Ok(4)} />, _ => { {0} } };
        let all = for n in 1..4 { if n != 2 { {n * 10} } };
        let (a, b, c) = <Parallel>
            <Task run={async || Ok('a')} />
            for n in 0..2 { {n} }
            log.take();
        </Parallel>;
        let caught = <Try><Fail reason="no" /></Try>;
        let passed = <Checked><Task run={async || Ok(2.5)} /></Checked>;
        let found = <Ralph><Task run={async || {}} /> if true { <Break value={vec![1]} /> }</Ralph>;
        let broke = <Ralph><Break /></Ralph>;
        let ended = <Ralph until={|| true}><Break /></Ralph>;
        log.push(format!("{last} {some:?} {none:?} {either} {all:?} {:?}", (a, &b, c)));
        log.push(format!("{} {passed:?} {found:?} {broke:?} {ended:?}", caught.as_ref().unwrap_err()));
    })
    .await
    .unwrap();
    assert_eq!(
        log.take(),
        "last Some(()) None 4 [Some(10), None, Some(30)] ('a', [0, 1], ()), \
         Try/Fail: no Some(2.5) Some([1]) Some(()) None"
    );
}

#[tokio::test]
async fn results_follow_their_keys_through_a_reorder_and_an_insert() {
    let (log, keys, latch) = (Log::new(), create_signal(vec!["a", "b"]), Latch::new());
    smithers::run(workflow! {
        let said = <Parallel>
            for key in keys.get() {
                match key {
                    "a" => <Say log={log} after={latch}>{key}</Say>,
                    "b" => <Say log={log} on_finished={|_| keys.set(vec!["b", "c", "a"])}>{key}</Say>,
                    _ => <Say log={log} on_finished={|_| latch.open()}>{key}</Say>,
                }
            }
        </Parallel>;
        log.push(said.concat());
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a, b, c, a ends, bca");
}

#[tokio::test]
async fn a_value_that_json_cannot_hold_fails_its_step() {
    let failed =
        smithers::run(workflow! { <Task run={async || Ok(f64::NAN)} /> }).await.unwrap_err();
    assert!(
        failed.to_string().starts_with("failed: Task: its value cannot be recorded"),
        "{failed}"
    );
}
