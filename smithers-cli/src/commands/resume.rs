//! `resume`: become the run's own program again.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use smithers_db::{Execution, Status, branch_record};

use super::Console;
use crate::runs;

const SAME_BRANCH: &str = "--same-branch";

#[derive(Args)]
pub struct Resume {
    /// A run's id, or the start of it [default: the latest run]
    #[arg(allow_hyphen_values = true)]
    run: Option<String>,
    /// Flags for its program, such as `--more-iterations 5`; each replaces a stored one of its name
    #[arg(allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

impl Resume {
    pub(super) async fn run(mut self, console: &mut Console) -> Result<()> {
        if let Some(flag) = self.run.take_if(|word| word.starts_with('-')) {
            self.flags.insert(0, flag.into());
        }
        if let Some(path) = take_database(&mut self.flags) {
            console.path = Some(path.into());
        }
        let db = console.open().await?;
        let Execution { id, status, launch, pid, .. } =
            runs::find(&db, self.run.as_deref()).await?;
        ensure!(!status.is_final(), "run {id} is {status}, so there is nothing to resume");
        if let (Status::Running, Some(pid)) = (status, pid) {
            bail!("run {id} is already running, in process {pid}");
        }
        let launch = launch.with_context(|| {
            format!("run {id} has no stored command; start its program again yourself")
        })?;
        let (program, dir) = (launch.exe.display(), launch.dir.display());
        ensure!(launch.dir.is_dir(), "run {id} worked in {dir}, which is gone; put it back");
        // `--resume` alone would accept another branch. Only a program that has recorded its
        // branch knows the flag.
        if db.path().is_some_and(|path| branch_record(path, &id).exists()) {
            self.flags.retain(|flag| flag != SAME_BRANCH);
            self.flags.insert(0, SAME_BRANCH.into());
        }
        db.close().await?;
        // The database may have been moved or copied since the arguments were stored.
        if let Some(path) = &console.path {
            self.flags.splice(..0, ["--db".into(), std::path::absolute(path)?.into()]);
        }

        // The stored arguments come last, as they may end in `--` or a subcommand.
        let mut command = Command::new(&launch.exe);
        command.current_dir(&launch.dir).args(&self.flags).args(["--resume", &id]);
        let error = command.args(unreplaced(&launch.args, &self.flags)).exec();
        bail!("cannot start {program}: {error}; build it again, or run it with `--resume {id}`")
    }
}

/// Removes `--db PATH`, which clap leaves among the program's flags once they have begun.
fn take_database(flags: &mut Vec<OsString>) -> Option<OsString> {
    let at =
        flags.iter().position(|word| word == "--db" || word.as_bytes().starts_with(b"--db="))?;
    match flags[at].as_bytes().strip_prefix(b"--db=").map(|path| OsStr::from_bytes(path).into()) {
        Some(path) => {
            flags.remove(at);
            Some(path)
        }
        None if at + 1 < flags.len() => flags.drain(at..at + 2).next_back(),
        None => None,
    }
}

/// `stored` without the long flags that `given` has too, since a program refuses a repeated flag.
fn unreplaced<'a>(stored: &'a [OsString], given: &[OsString]) -> Vec<&'a OsString> {
    let name = |word: &OsString| {
        let word = word.to_string_lossy();
        word.strip_prefix("--")?.split('=').next().map(str::to_owned)
    };
    let holds_value = |word: &OsString| word.as_encoded_bytes().contains(&b'=');
    let (mut kept, mut words) = (Vec::new(), stored.iter());
    while let Some(word) = words.next() {
        match given.iter().position(|new| name(new).is_some() && name(new) == name(word)) {
            _ if word == "--" => kept.extend([word].into_iter().chain(words.by_ref())),
            None => kept.push(word),
            Some(at) => {
                let takes_value = holds_value(&given[at])
                    || given.get(at + 1).is_some_and(|next| name(next).is_none());
                if takes_value && !holds_value(word) {
                    words.next();
                }
            }
        }
    }
    kept
}

#[test]
fn a_given_flag_replaces_the_stored_one_and_its_value() {
    let left = |stored: &str, given: &str| {
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        let stored = words(stored);
        let left = unreplaced(&stored, &words(given)).into_iter();
        left.map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(left("--max-cost 5 --goal x", "--max-cost 9"), "--goal x");
    assert_eq!(left("--max-cost=5 file", "--max-cost 9"), "file");
    assert_eq!(left("--quiet file --timeout 1h", "--quiet --timeout=2h"), "file");
    assert_eq!(left("a -- --quiet", "--quiet"), "a -- --quiet");
}
