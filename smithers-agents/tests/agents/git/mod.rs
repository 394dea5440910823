//! Worktrees, commits and merges, on real repositories.

mod build_folders;
mod changes;
mod checked;
mod checkpoints;
mod commit;
mod copies;
mod earlier_work;
#[cfg(target_os = "linux")]
mod full_disk;
mod hooks;
mod kills;
mod merge;
mod own_change;
mod patches;
mod protect;
mod ready;
mod rollback;
mod scans;
mod secrets;
mod set_up;
mod sharing;
mod stall;
mod summary;
mod take_back;
mod transfer;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use smithers::{Event, Flow, Outcome, Runner, Workflow, component, workflow};
use smithers_agents::{Agents, Command};
use smithers_db::Db;
use smithers_testkit::{Repository, Sandbox};

/// A repository with `a.txt` and `b.txt` on `main`, and one execution that works on it.
struct Project {
    repo: Repository,
    db: Db,
    summary: Arc<Mutex<Vec<String>>>,
    sandbox: Sandbox,
}

impl Project {
    async fn new() -> Self {
        let sandbox = Sandbox::new();
        let repo =
            Repository::new(&sandbox, "echo a >a.txt; echo b >b.txt; echo '*.env' >.gitignore");
        Self { repo, db: Db::in_memory().await.unwrap(), summary: Arc::default(), sandbox }
    }

    fn sh(&self, script: &str) -> String {
        self.repo.sh(script)
    }

    fn runner(&self, dir: &Path, execution: &str) -> Runner {
        let summary = Arc::clone(&self.summary);
        summary.lock().clear();
        Agents::new().dir(dir).runner().db(self.db.with_execution(execution)).observe(
            move |event| {
                if let Event::Notice { text, lasting: true, .. } = event {
                    summary.lock().push(text.clone());
                }
            },
        )
    }

    async fn run_as(&self, execution: &str, flow: Flow<'_>) -> Outcome {
        self.runner(&self.sandbox.dir(), execution).run(flow).await.unwrap_or_else(Into::into)
    }

    async fn run(&self, flow: Flow<'_>) -> Outcome {
        self.run_as("first", flow).await
    }

    async fn completes(&self, flow: Flow<'_>) {
        assert_eq!(self.run(flow).await.to_string(), "completed");
    }

    async fn fails(&self, flow: Flow<'_>, words: &str) {
        let outcome = self.run(flow).await;
        assert!(outcome.exit_code() == 1 && outcome.to_string().contains(words), "{outcome}");
    }

    /// The subjects on `main`, oldest first.
    fn log(&self) -> String {
        self.sh("git log --reverse --format=%s refs/heads/main").replace('\n', ", ")
    }

    fn worktree(&self, branch: &str) -> PathBuf {
        self.sh(&format!("git for-each-ref --format='%(worktreepath)' refs/heads/{branch}")).into()
    }

    #[track_caller]
    fn assert_tidy(&self) {
        let state = "git status --porcelain; git branch --format='%(refname:short)'; ls .git/worktrees ../worktrees/* 2>/dev/null | grep -v ':$' | grep . || true";
        assert_eq!(self.sh(state), "main");
        assert!(self.summary.lock().is_empty(), "{:?}", self.summary.lock());
    }
}

/// Stands for an agent's work.
#[component]
fn Sh(run: String) -> Workflow {
    workflow! { <Command run={run} /> }
}
