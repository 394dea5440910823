//! Keeping a resume off a branch that the run was not on.
//!
//! A step may switch branch and be killed in the same instant, so the engine cannot record where a
//! run was left. A shell that outlives it does, in a file beside the execution's locks.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use smithers_agents::process::internal_script;
use smithers_db::engine::{
    Ending, LabelKind, NodeKind, NodeRow, StepPath, branch_record, git_dir_of, lock_within,
};
use smithers_db::{Db, Seq};
use smithers_report::shell;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::invocation::Invocation;

const SCRIPT: &str = include_str!("branch.sh");

/// How often the branch is recorded, for when the recorder dies with the run, as in a power cut.
const INTERVAL: Duration = Duration::from_secs(1);
/// A recorder ends as soon as its run has, unless someone has suspended it.
const RECORDER_TIMEOUT: Duration = Duration::from_secs(5);

/// What is checked out, as the recorder prints it: a ref, or `detached`.
#[derive(PartialEq)]
struct Head(String);

impl Head {
    fn last_in(record: &str) -> Option<Self> {
        record.lines().next_back().map(|line| Self(line.to_owned()))
    }

    fn branch(&self) -> Option<&str> {
        self.0.strip_prefix("refs/heads/")
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.branch() {
            Some(branch) => write!(f, "the branch `{branch}`"),
            None => f.write_str("a detached HEAD"),
        }
    }
}

/// Refuses to take `execution` up on another branch than it was left on. Where that is allowed,
/// it gives what to tell the user.
pub async fn check(db: &Db, execution: &str, invocation: &Invocation) -> Result<Option<String>> {
    let Invocation { flags, launch, .. } = invocation;
    let (Some(database), Some(git_dir)) = (db.path(), git_dir_of(&launch.dir)) else {
        return Ok(None);
    };
    let Some(then) = recorded(&branch_record(database, execution)).await? else { return Ok(None) };
    let Some(now) = checked_out(&git_dir).await?.filter(|now| *now != then) else {
        return Ok(None);
    };

    let change =
        format!("execution {execution} was left on {then}, and this directory is on {now}");
    if flags.resume.is_some() && !flags.same_branch {
        return Ok(Some(change));
    }
    if only_worktrees_are_open(&db.executions().steps(execution).await?) {
        return Ok(Some(format!("{change}; all its open work is in worktrees")));
    }
    let other_ways = match then.branch() {
        Some(_) if is_gone(&git_dir, &then).await => {
            "The run's branch was renamed or deleted. Start".to_owned()
        }
        Some(branch) => format!("Go back with `git switch {}`, start", shell::quote(branch)),
        None => "Check that commit out again, start".to_owned(),
    };
    let mut decisions: Vec<_> = flags.one_offs().iter().map(|flag| flag.name).collect();
    decisions.retain(|flag| !["--resume", "--same-branch", "--fresh"].contains(flag));
    let go_on = if decisions.is_empty() {
        "go on here with".to_owned()
    } else {
        format!("go on here by adding your `{}` to", decisions.join("`, `"))
    };
    bail!(
        "{change}, which may lack what its finished steps did. {other_ways} again with \
         `--fresh`, or {go_on}:\n  {}",
        invocation.resume_command(execution, &[])
    )
}

async fn recorded(path: &Path) -> Result<Option<Head>> {
    let failed = || format!("cannot read {}", path.display());
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.with_context(failed)?,
    };
    // The last recorder holds the lock until it has written its last line.
    lock_within(&file, RECORDER_TIMEOUT).await.with_context(failed)?;
    let record = fs::read(path).with_context(failed)?;
    Ok(Head::last_in(&String::from_utf8_lossy(&record)))
}

async fn checked_out(git_dir: &Path) -> Result<Option<Head>> {
    let output = shell_in(git_dir, SCRIPT).stdin(Stdio::null()).output().await;
    let output = output.context("cannot start `/bin/sh` to find the branch")?;
    Ok(Head::last_in(&String::from_utf8_lossy(&output.stdout)))
}

/// Whether git says that the branch does not exist.
async fn is_gone(git_dir: &Path, branch: &Head) -> bool {
    let mut git = shell_in(git_dir, r#"git --git-dir="$1" show-ref --verify --quiet "$2""#);
    git.arg(&branch.0);
    let status = git.stdin(Stdio::null()).status().await;
    status.is_ok_and(|status| status.code() == Some(1))
}

/// A shell that runs `script` with `git_dir` as its first argument.
fn shell_in(git_dir: &Path, script: &'static str) -> Command {
    let mut command = internal_script("smithers-branch", script);
    command.arg(git_dir);
    // Git needs its configuration to trust a repository that someone else owns.
    for name in ["PATH", "HOME", "XDG_CONFIG_HOME"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command
}

/// Whether there is unfinished work, and all of it lies in `<Worktree>`s.
fn only_worktrees_are_open(steps: &[(Seq, String, NodeRow)]) -> bool {
    let newest_root = steps.iter().rposition(|(_, _, node)| node.kind == NodeKind::Root);
    // Each unfinished node whose ancestors are unfinished too, and whether it is in a worktree.
    // The steps are in order of id, so a parent is seen before its children.
    let mut open = HashMap::new();
    let mut parents = HashSet::new();
    for (id, _, node) in &steps[newest_root.unwrap_or(0)..] {
        if node.end.as_ref().is_some_and(|end| end.ending != Ending::Failed) {
            continue;
        }
        if node.kind == NodeKind::Root {
            open.insert(*id, false);
        } else if let Some(&in_worktree) = open.get(&node.parent) {
            open.insert(*id, in_worktree || is_worktree(node));
            parents.insert(node.parent);
        }
    }
    !open.is_empty() && open.iter().all(|(id, in_worktree)| *in_worktree || parents.contains(id))
}

fn is_worktree(node: &NodeRow) -> bool {
    // A row's label begins with those of the phases around it.
    let own = StepPath::new(&node.label).segments().last().map(|segment| segment.label().kind);
    node.kind == NodeKind::Element
        && matches!(own, Some(LabelKind::Element { tag: "Worktree", .. }))
}

/// Records the branch of a run's directory, until it is stopped or this process ends.
pub struct Recorder {
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

impl Recorder {
    /// `None` outside a repository.
    pub fn start(db: &Db, dir: &Path) -> Result<Option<Self>> {
        let (Some(database), Some(git_dir)) = (db.path(), git_dir_of(dir)) else { return Ok(None) };
        let path = branch_record(database, db.execution_id());
        let failed = || format!("cannot record the branch in {}", path.display());
        let file = File::options().create(true).append(true).open(&path).with_context(failed)?;
        // Only a suspended recorder could still hold it, and the run need not wait for that.
        _ = file.try_lock();
        let shell = shell_in(&git_dir, SCRIPT).stdin(Stdio::piped()).stdout(file).spawn();
        let (stop, asked_to_stop) = oneshot::channel();
        let stopped = tokio::spawn(poll_recorder(shell.with_context(failed)?, asked_to_stop));
        Ok(Some(Self { stop, stopped }))
    }

    /// Returns once the branch is on record, so that a switch right after the run is noticed.
    pub async fn stop(self) {
        _ = self.stop.send(());
        _ = tokio::time::timeout(RECORDER_TIMEOUT, self.stopped).await;
    }
}

/// Has the recorder look again at each interval.
async fn poll_recorder(mut shell: Child, mut asked_to_stop: oneshot::Receiver<()>) {
    if let Some(mut input) = shell.stdin.take() {
        while tokio::time::timeout(INTERVAL, &mut asked_to_stop).await.is_err() {
            if input.write_all(b"\n").await.is_err() {
                break;
            }
        }
    }
    _ = shell.wait().await;
}
