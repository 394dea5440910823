//! What supervision adds to starting a process: `cargo bench -p smithers-agents --bench spawn`.

use std::time::{Duration, Instant};

use smithers_agents::process::{Process, Supervision};

const RUNS: usize = 300;

async fn median(mut run: impl AsyncFnMut()) -> Duration {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        run().await;
        times.push(started.elapsed());
    }
    times.sort();
    times[RUNS / 2]
}

#[tokio::main]
async fn main() {
    let direct = median(async || {
        assert!(tokio::process::Command::new("true").output().await.unwrap().status.success());
    })
    .await;
    println!("direct: {direct:.1?}");
    let supervision = Supervision::default();
    for (name, end_daemons) in [("as a command", false), ("as an agent", true)] {
        let process = Process { program: "true".into(), end_daemons, ..Process::default() };
        let supervised = median(async || {
            assert!(process.clone().capture(&supervision).await.unwrap().ending.success());
        })
        .await;
        println!("{name}: {supervised:.1?}");
    }
}
