//! A process group and its watchdog.
//!
//! All the ending of processes is in `watchdog.sh`, which acts when its pipe closes. A timeout, a dropped future and
//! a crash of this process therefore take the same path.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;

use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};
use uuid::Uuid;

use crate::leftovers::Listing;
use crate::limits::{KILL_WAIT, TERM_GRACE};
use crate::slots::Slot;

pub(crate) const SHELL: &str = "/bin/sh";
pub(crate) const SYSTEM_PATH: &str = "/usr/bin:/bin";

pub(crate) struct Group {
    id: Pid,
    watchdog: Watchdog,
    listing: Option<Listing>,
}

impl Group {
    /// Starts `command` as the leader of a new group.
    ///
    /// The watchdog starts first. In the instant before it is told the group's id, it knows the command by its mark.
    pub fn spawn(
        mut command: Command,
        lock: Option<&Arc<File>>,
        slot: &Slot,
    ) -> io::Result<(Self, Child)> {
        let mark = Mark::new();
        let listing = lock.map(|lock| Listing::new(lock, slot, &mark)).transpose()?;
        let mut watchdog = Watchdog::spawn(&mark, lock.map(Arc::as_ref))?;

        detach(&mut command)?;
        let child = command.env(mark.variable(), "1").spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or(io::ErrorKind::NotFound)?;
        watchdog.watch(id);
        if let Some(listing) = &listing {
            listing.add_leader(id);
        }
        Ok((Self { id, watchdog, listing }, child))
    }

    /// Sends SIGINT to the whole group, as Ctrl-C would. The command must not have been reaped yet, or the group's id
    /// could be another's by now.
    pub fn interrupt(&self) {
        let _ = kill_process_group(self.id, Signal::INT);
    }

    /// Ends what is left, and tells whether all of it is gone.
    pub async fn end(self, spare_daemons: bool) -> io::Result<bool> {
        let all_gone = self.watchdog.end(spare_daemons).await?;
        if all_gone && let Some(listing) = self.listing {
            listing.remove();
        }
        Ok(all_gone)
    }
}

/// Makes `command` lead a group of its own, with no controlling terminal. One that had a terminal would be suspended
/// as soon as it used it, since its group is not in the foreground.
fn detach(command: &mut Command) -> io::Result<()> {
    if File::open("/dev/tty").is_err() {
        // There is no terminal to lose, and a new session would take a fork, which is slow in a large program.
        command.process_group(0);
        return Ok(());
    }
    let no_other_wrappers = CommandWrap::with_new(SHELL, |_| {});
    ProcessSession.pre_spawn(command.as_std_mut(), &no_other_wrappers)
}

/// A variable that one process and its descendants inherit, and no others.
#[derive(Clone)]
pub(crate) struct Mark(String);

impl Mark {
    const PREFIX: &str = "SMITHERS_PROCESS_";
    const DIGITS: usize = 32;

    fn new() -> Self {
        Self(format!("{}{}", Self::PREFIX, Uuid::new_v4().simple()))
    }

    /// A part of a mark is refused, as it would match the processes of others too.
    pub fn parse(variable: &str) -> Option<Self> {
        let digits = variable.strip_prefix(Self::PREFIX)?;
        (digits.len() == Self::DIGITS).then(|| Self(variable.to_owned()))
    }

    pub fn variable(&self) -> &str {
        &self.0
    }
}

/// A shell that ends a group and the processes with a mark, when it is told to or dropped.
pub(crate) struct Watchdog {
    shell: Child,
    lifeline: PipeWriter,
    group: Option<Pid>,
}

impl Watchdog {
    /// It holds a duplicate of `lock`, and is in a group of its own, out of reach of the terminal's Ctrl-C.
    pub fn spawn(mark: &Mark, lock: Option<&File>) -> io::Result<Self> {
        let (orders, lifeline) = io::pipe()?;
        let path = format!("{SYSTEM_PATH}:{}", std::env::var("PATH").unwrap_or_default());
        let mut shell = Command::new(SHELL);
        shell.args(["-c", include_str!("watchdog.sh"), "smithers-watchdog", mark.variable()]);
        shell.args([TERM_GRACE, KILL_WAIT].map(|wait| wait.as_secs_f32().to_string()));
        shell.env_clear().env("PATH", path).current_dir("/").process_group(0);
        shell.stdin(orders).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(lock) = lock {
            shell.stdout(lock.try_clone()?);
        }
        Ok(Self { shell: shell.spawn()?, lifeline, group: None })
    }

    pub fn watch(&mut self, group: Pid) {
        self.group = Some(group);
        self.order(&format!("group {}\n", group.as_raw_pid()));
    }

    /// Ends the processes, and tells whether all of them are gone.
    pub async fn end(mut self, spare_daemons: bool) -> io::Result<bool> {
        if spare_daemons {
            self.order("spare-daemons\n");
        }
        drop(self.lifeline);
        let status = self.shell.wait().await?;
        if status.code().is_none()
            && let Some(group) = self.group
            && test_kill_process_group(group).is_ok()
        {
            // Something killed the watchdog itself.
            let _ = kill_process_group(group, Signal::KILL);
        }
        Ok(status.code().is_none_or(|code| code == 0))
    }

    fn order(&mut self, line: &str) {
        // A dead watchdog shows in its status at the end.
        let _ = self.lifeline.write_all(line.as_bytes());
    }
}
