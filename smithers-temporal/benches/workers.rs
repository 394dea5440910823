//! What `<Remote>` adds to a step, and how throughput grows with workers. It prints rows of a table.

#[allow(dead_code)]
#[path = "../tests/remote/cluster.rs"]
mod cluster;
#[allow(dead_code)]
#[path = "../../tests/programs/program.rs"]
mod program;

use std::time::Instant;

use smithers::prelude::*;
use smithers_testkit::Sandbox;

use self::cluster::{Away, Cluster};

const FILES: &str = "for n in $(seq 100); do echo $n >file-$n; done";
const QUICK_STEPS: usize = 30;
const SLEEPING_STEPS: usize = 32;
const SLEEP_SECONDS: u32 = 2;

#[component]
fn Steps(count: usize, at_once: usize, sleep: u32) -> Workflow {
    workflow! {
        <Parallel max_concurrency={at_once}>
            for n in 0..count {
                <Command run={format!("sleep {sleep}; echo {n} >>done-{n}")} />
            }
        </Parallel>
    }
}

/// The seconds that `count` steps take, once each is known to have written its line.
async fn time(cluster: &Cluster, count: usize, workflow: Workflow) -> f64 {
    let began = Instant::now();
    cluster.runner().run(workflow).await.unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(cluster.repo.sh("cat done-* | wc -l; rm done-*").trim(), count.to_string());
    cluster.assert_no_refs_are_left();
    seconds
}

#[tokio::main]
async fn main() {
    let mut cluster = Cluster::new(FILES, 0);
    cluster.add_worker(&["--slots=2"], Sandbox::env);
    let (address, count) = (cluster.address.clone(), QUICK_STEPS);
    let here = time(&cluster, count, workflow! { <Steps count={count} at_once=1 sleep=0 /> }).await;
    let away =
        workflow! { <Away address={address}><Steps count={count} at_once=1 sleep=0 /></Away> };
    let added = (time(&cluster, count, away).await - here) * 1000.0 / count as f64;
    println!("| Added to a step that changes one file | {added:.0} ms |");

    for workers in [1, 2, 4] {
        while cluster.workers.len() < workers {
            cluster.add_worker(&["--slots=2"], Sandbox::env);
        }
        let (address, count) = (cluster.address.clone(), SLEEPING_STEPS);
        let away = workflow! {
            <Away address={address}><Steps count={count} at_once=16 sleep={SLEEP_SECONDS} /></Away>
        };
        let rate = count as f64 / time(&cluster, count, away).await;
        let ideal = 2.0 * workers as f64 / f64::from(SLEEP_SECONDS);
        println!("| Steps a second, {workers} × 2 slots (at best {ideal:.0}) | {rate:.2} |");
    }
}
