//! What checkpoints add to a command, beside one `git status` of the same repository.

use std::path::{Path, PathBuf};
use std::process::Command as Process;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smithers::Runner;
use smithers::agents::Agents;
use smithers::prelude::*;
use smithers_checkpoints::Store;
use smithers_testkit::write_files;
use tempfile::TempDir;

use crate::table::{Table, median, scratch};

const COMMANDS: u32 = 40;
const AT_ONCE: u32 = 200;

#[tokio::main]
pub async fn measure(table: &Table) {
    for files in [1_000, 20_000, 100_000] {
        let case = format!("checkpoints, {files} files");
        if table.wants(&case) {
            Project::with(files).await.measure(table, &case).await;
        }
    }
}

struct Project {
    dir: PathBuf,
    db: Db,
    _folder: TempDir,
}

impl Project {
    async fn with(files: u32) -> Self {
        let folder = scratch();
        let dir = folder.path().join("project");
        write_files(&dir, files);
        // Git reads again every file that is as new as its index.
        tokio::time::sleep(Duration::from_secs(1)).await;
        git(&dir, &["init", "-q"]);
        git(&dir, &["add", "-A"]);
        git(&dir, &["commit", "-qm", "Start"]);
        let db = Db::open(folder.path().join("smithers.db")).await.unwrap();
        Self { dir, db, _folder: folder }
    }

    async fn measure(&self, table: &Table, case: &str) {
        let statuses = (0..9).map(|_| (git(&self.dir, &["status", "--porcelain"]), ()));
        let (status, ()) = median(statuses.collect());
        table.row(&format!("{case}, git status"), status, "median of 9");

        let started = Instant::now();
        self.runner(true).run(workflow! { <Command run="true" /> }).await.unwrap();
        let note = format!("store {:.1} MB", self.store_bytes() as f64 / 1e6);
        table.row(&format!("{case}, the first run"), started.elapsed(), &note);

        for (name, command, changed) in
            [("no change", "true", 0), ("one change", "echo 1 >>d0/f0", 1)]
        {
            let plain = self.time_of_command(command, None).await;
            let bytes = self.store_bytes();
            let added = self.time_of_command(command, Some(changed)).await.saturating_sub(plain);
            let note = format!(
                "added to a command; {:.1} times git status; the store grows by {} bytes",
                added.div_duration_f64(status),
                self.store_bytes().saturating_sub(bytes) / u64::from(COMMANDS),
            );
            table.row(&format!("{case}, {name}"), added, &note);
        }

        let plain = self.time_of_fan_out(false).await;
        let added = self.time_of_fan_out(true).await.saturating_sub(plain);
        let note = format!("added in all; {:.1} times git status", added.div_duration_f64(status));
        table.row(&format!("{case}, {AT_ONCE} commands at once"), added, &note);
    }

    fn runner(&self, has_checkpoints: bool) -> Runner {
        let db = self.db.with_execution(smithers_db::engine::new_execution_id());
        Agents::new().dir(&self.dir).checkpoints(has_checkpoints).runner().db(db)
    }

    /// The mean for commands in a row. With `changed`, checkpoints are on and must find so many files.
    async fn time_of_command(&self, command: &str, changed: Option<usize>) -> Duration {
        let times = &Mutex::new(Vec::new());
        let finish = &|result: CommandResult| {
            assert_eq!(result.changes.is_known.then_some(result.changes.files.len()), changed);
            times.lock().push(Instant::now());
        };
        let workflow = workflow! {
            for _command in 0..=COMMANDS {
                <Command run={command} on_finished={finish} />
            }
        };
        self.runner(changed.is_some()).run(workflow).await.unwrap();
        let times = times.lock();
        (times[COMMANDS as usize] - times[0]) / COMMANDS
    }

    /// The shortest of three runs, since noise in one can exceed what checkpoints add.
    async fn time_of_fan_out(&self, has_checkpoints: bool) -> Duration {
        let mut shortest = Duration::MAX;
        for _ in 0..3 {
            let started = Instant::now();
            let workflow = workflow! {
                <Parallel> for _command in 0..AT_ONCE { <Command run="true" /> } </Parallel>
            };
            let outcome = self.runner(has_checkpoints).run(workflow).await.unwrap();
            assert_eq!(outcome.steps, u64::from(AT_ONCE));
            shortest = shortest.min(started.elapsed());
        }
        shortest
    }

    fn store_bytes(&self) -> u64 {
        bytes_below(&Store::dir_of(self.db.path().unwrap()).join("objects"))
    }
}

fn bytes_below(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_below(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

/// Runs git without the user's settings, and says how long it took.
fn git(dir: &Path, arguments: &[&str]) -> Duration {
    let mut git = Process::new("git");
    git.current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    for setting in ["user.name=Test", "user.email=test@example.com", "gc.auto=0"] {
        git.args(["-c", setting]);
    }
    let started = Instant::now();
    assert!(git.args(arguments).output().unwrap().status.success());
    started.elapsed()
}
