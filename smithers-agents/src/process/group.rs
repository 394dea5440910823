//! A process group and its watchdog.
//!
//! All the ending of processes is in `watchdog.sh`, which acts when its pipe closes. A timeout, a dropped future and
//! a crash of this process therefore take the same path.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::id;
use crate::limits::{KILL_WAIT, TERM_GRACE};

pub(super) const SHELL: &str = "/bin/sh";
pub(super) const SYSTEM_PATH: &str = "/usr/bin:/bin";

pub(super) struct Group {
    id: Pid,
    founder: Child,
    watchdog: Child,
    lifeline: PipeWriter,
}

impl Group {
    /// Starts `command` in a new group that is watched from before it has the command in it.
    ///
    /// A placeholder founds the group so that the watchdog can be told its id in advance. Until the command has
    /// joined and called `exec`, it holds the lifeline open itself, so the watchdog cannot act too early either.
    pub fn spawn(mut command: Command, lock: Option<&File>) -> io::Result<(Self, Child)> {
        let (pulse, lifeline) = io::pipe()?;
        let mut founder =
            script("read -r _").stdin(pulse.try_clone()?).kill_on_drop(true).spawn()?;
        let id = founder
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .ok_or(io::ErrorKind::NotFound)?;
        let mark = format!("SMITHERS_PROCESS_{}", id::uuid().replace('-', ""));

        let mut watchdog = script(include_str!("watchdog.sh"));
        watchdog.args(["smithers-watchdog", &id.as_raw_pid().to_string(), &mark]);
        watchdog.args([TERM_GRACE, KILL_WAIT].map(|wait| wait.as_secs_f32().to_string()));
        if let Some(lock) = lock {
            watchdog.stdout(lock.try_clone()?);
        }
        let watchdog = watchdog.stdin(pulse).spawn()?;

        let child = command.env(mark, "1").process_group(id.as_raw_pid()).spawn()?;
        founder.start_kill()?;
        Ok((Self { id, founder, watchdog, lifeline }, child))
    }

    /// Sends SIGINT to the whole group, as Ctrl-C would. The command must not have been reaped yet, or the group's id
    /// could be another's by now.
    pub fn interrupt(&self) {
        let _ = kill_process_group(self.id, Signal::INT);
    }

    /// Ends what is left, and tells whether all of it is gone.
    pub async fn end(self, spare_daemons: bool) -> io::Result<bool> {
        let Self { id, mut founder, mut watchdog, mut lifeline } = self;
        founder.wait().await?;
        if spare_daemons {
            // A dead watchdog shows in its status below.
            let _ = lifeline.write_all(b"spare-daemons\n");
        }
        drop(lifeline);
        let status = watchdog.wait().await?;
        if status.code().is_none() && test_kill_process_group(id).is_ok() {
            // Something killed the watchdog itself.
            let _ = kill_process_group(id, Signal::KILL);
        }
        Ok(status.code().is_none_or(|code| code == 0))
    }
}

/// A shell in a group of its own, out of reach of the terminal's Ctrl-C.
fn script(text: &str) -> Command {
    let path = format!("{SYSTEM_PATH}:{}", std::env::var("PATH").unwrap_or_default());
    let mut command = Command::new(SHELL);
    command.args(["-c", text]).env_clear().env("PATH", path).current_dir("/").process_group(0);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}
