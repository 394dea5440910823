//! `--notify COMMAND`.
//!
//! A process that is killed can tell nobody. So the last message is handed to a shell in advance,
//! saying that the run has died, and a run that ends in order replaces it with its outcome.

mod delivery;
mod message;
mod waits;

use std::process::Stdio;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use smithers_agents::process::internal_script;
use smithers_core::engine::RunSecrets;
use smithers_core::{Event, Outcome};
use smithers_db::engine::now;

use self::delivery::{Delivery, NotifyCommand};
use self::message::Messages;
use self::waits::UntoldWaits;
use super::invocation::Invocation;
use super::output::Output;
use super::stored::LIFTED;

/// How long one call of the command may take.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the process waits for the command once the run is over. A container or a CI job would
/// take the command down with it.
const EXIT_WAIT: Duration = Duration::from_secs(5);
/// How often waits are looked at. Those that begin together make one message.
const INTERVAL: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(5);

/// Checks the flag's value while its user is still there to mend it.
pub fn parse(line: &str) -> Result<String, String> {
    if line.trim().is_empty() {
        return Err(format!("give a command for `sh`, or `{LIFTED}`"));
    }
    let mut shell = internal_script("smithers-notifier", r#"exec /bin/sh -nc -- "$1""#).into_std();
    let checked = shell.arg(line).stdin(Stdio::null()).stderr(Stdio::piped()).output();
    match checked {
        Ok(checked) if !checked.status.success() => {
            Err(String::from_utf8_lossy(&checked.stderr).trim().to_owned())
        }
        _ => Ok(line.to_owned()),
    }
}

/// Tells the user's command what becomes of a run.
pub struct Notifier {
    shared: Arc<Shared>,
    wait_teller: JoinHandle<()>,
}

struct Shared {
    command: NotifyCommand,
    messages: Messages,
    secrets: RunSecrets,
    output: Output,
    waits: Mutex<UntoldWaits>,
    /// The delivery of the last message. `None` once the run is over.
    last: Mutex<Option<Delivery>>,
}

impl Notifier {
    /// `None` if `command` lifts the flag. From here on, the death of this process is told.
    pub fn start(
        command: &str,
        invocation: &Invocation,
        execution: Option<&str>,
        secrets: RunSecrets,
        output: &Output,
    ) -> Result<Option<Self>> {
        if command == LIFTED {
            return Ok(None);
        }
        let failed = "cannot start a shell for `--notify`";
        let command =
            NotifyCommand { line: command.to_owned(), timeout: TIMEOUT, log: output.lasting_log() };
        let messages = Messages::new(invocation, execution, secrets.clone());
        let mut last = Delivery::prepare(&command, secrets.withheld()).context(failed)?;
        last.set_message(&messages.died());

        let shared = Arc::new(Shared {
            command,
            messages,
            secrets,
            output: output.clone(),
            waits: Mutex::default(),
            last: Mutex::new(Some(last)),
        });
        let telling = Arc::clone(&shared);
        let wait_teller = thread::Builder::new().spawn(move || telling.tell_waits());
        Ok(Some(Self { shared, wait_teller: wait_teller.context(failed)? }))
    }

    /// What takes the run's events. It never waits for the command.
    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let shared = Arc::clone(&self.shared);
        move |event| {
            shared.waits.lock().note(event, now());
            if let Event::StepStarted { .. } | Event::WaitStarted { .. } = event {
                shared.update_withheld();
            }
        }
    }

    /// Tells how the run ended.
    pub fn outcome(self, outcome: &Outcome) {
        let message = self.shared.messages.outcome(outcome);
        self.finish(&message);
    }

    /// Tells why nothing was run.
    pub fn refusal(self, reason: &str) {
        let message = self.shared.messages.early_end("refused", super::REFUSED, reason);
        self.finish(&message);
    }

    /// Leaves the message for a process that is about to exit with `code`, waiting for nothing.
    pub fn abandon(&self, code: u8) {
        let message = self.shared.messages.early_end("interrupted", code, super::ABANDONED);
        if let Some(last) = &mut *self.shared.last.lock() {
            last.set_message(&message);
        }
    }

    fn finish(self, message: &str) {
        let Self { shared, wait_teller } = self;
        shared.update_withheld();
        let Some(mut last) = shared.last.lock().take() else { return };
        last.set_message(message);
        wait_teller.thread().unpark();

        // Without a thread, the delivery is dropped, which sends it too.
        let sending = Arc::clone(&shared);
        let Ok(sender) = thread::Builder::new().spawn(move || sending.send(last)) else { return };
        let began = Instant::now();
        while !(sender.is_finished() && wait_teller.is_finished()) {
            if began.elapsed() > EXIT_WAIT {
                let seconds = TIMEOUT.as_secs();
                return shared
                    .report(&format!("is still running; it has {seconds} seconds in all"));
            }
            thread::sleep(POLL);
        }
    }
}

impl Shared {
    /// Sends one message at a time, until the run is over.
    fn tell_waits(&self) {
        while self.last.lock().is_some() {
            self.update_withheld();
            let due = self.waits.lock().take_due(now());
            let Some(due) = due else {
                thread::park_timeout(INTERVAL);
                continue;
            };
            match Delivery::prepare(&self.command, self.secrets.withheld()) {
                Ok(mut delivery) => {
                    delivery.set_message(&self.messages.wait(&due, now()));
                    self.send(delivery);
                }
                Err(error) => self.report(&format!("could not be started: {error}")),
            }
        }
    }

    /// A workflow may name more variables to withhold as it goes.
    fn update_withheld(&self) {
        if let Some(last) = &mut *self.last.lock() {
            last.withhold(self.secrets.withheld());
        }
    }

    fn send(&self, delivery: Delivery) {
        if let Err(failure) = delivery.send(|text| self.secrets.redactor().redact(text)) {
            self.report(&failure);
        }
    }

    fn report(&self, failure: &str) {
        self.output.warn(&format!("the `--notify` command {failure}"));
    }
}
