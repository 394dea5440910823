//! The signals that stop a run.

use std::io;
use std::process::Stdio;

use rustix::process::Signal as Number;
use smithers_agents::process::internal_script;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: listen(Number::INT)?,
            terminate: listen(Number::TERM)?,
            hangup: should_handle_hangups().then(|| listen(Number::HUP)).transpose()?,
        })
    }

    /// The number of the next signal.
    pub async fn first(&mut self) -> u8 {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        let number = tokio::select! {
            _ = self.interrupt.recv() => Number::INT,
            _ = self.terminate.recv() => Number::TERM,
            Some(()) = hangup => Number::HUP,
        };
        number.as_raw() as u8
    }

    /// Waits for Ctrl-C alone. Shells and supervisors often send the other two signals twice, which
    /// must not cut the clean-up short.
    pub async fn interrupt(&mut self) -> u8 {
        self.interrupt.recv().await;
        Number::INT.as_raw() as u8
    }
}

/// Turns a write past `ulimit -f` into an error that can be reported. The handler is permanent.
pub fn survive_file_size_limit() -> io::Result<()> {
    listen(Number::XFSZ).map(drop)
}

fn listen(number: Number) -> io::Result<Signal> {
    signal(SignalKind::from_raw(number.as_raw()))
}

/// False under `nohup`, which a handler would undo.
fn should_handle_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & (1 << (Number::HUP.as_raw() - 1)) == 0,
        None => !a_child_ignores_hangups(),
    }
}

/// An ignored signal stays so in a child. This works everywhere, but delays the start by a process.
fn a_child_ignores_hangups() -> bool {
    let mut shell = internal_script("smithers-nohup", "kill -HUP $$").into_std();
    shell.stdin(Stdio::null()).status().is_ok_and(|status| status.success())
}

#[test]
fn a_child_tells_whether_hangups_are_ignored() {
    const UNDER_NOHUP: &str = "TEST_UNDER_NOHUP";
    if std::env::var_os(UNDER_NOHUP).is_some() {
        return assert!(a_child_ignores_hangups());
    }
    let mut nohup = internal_script("test", r#"exec nohup "$@""#).into_std();
    nohup.arg(std::env::current_exe().unwrap()).arg("a_child_tells_whether_hangups_are_ignored");
    let output = nohup.env(UNDER_NOHUP, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    assert_eq!(a_child_ignores_hangups(), !should_handle_hangups());
}
