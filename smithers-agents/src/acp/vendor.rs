//! What differs from one agent to the next.

use std::time::Duration;

use serde_json::Value;

use super::access::Access;
use super::errors::{ApiError, kind_of};
use super::turn::Turn;
use crate::agent::{Credentials, Failure, Progress, Settings};
use crate::limits::USAGE_POLL_INTERVAL;
use crate::process::{Process, Secrets};
use crate::scratch::Scratch;

/// The fixed facts about one CLI.
#[derive(Debug)]
pub(super) struct Vendor {
    /// Whether Smithers can take its tools away and follow its usage.
    pub is_known: bool,
    /// The settings that it honours, besides those that all do.
    pub honoured: &'static [&'static str],
    pub credentials: Credentials,
    /// The variables whose key it bills even if it has a login, in its order of preference.
    pub preferred_to_login: &'static [&'static str],
    /// Whether `model` and `effort` are set as options of the session, and not by `launch`.
    pub has_session_options: bool,
    /// Whether the title of a shell call is its exact command.
    pub titles_are_commands: bool,
    /// Whether its messages come from [`Dialect::logged_ending`], and not over the protocol.
    pub logs_messages: bool,
    /// The files and folders in which a project sets it up.
    pub project_files: &'static [&'static str],
    /// The names of its files of instructions, as [`Checkout::missing_instructions`] takes them.
    ///
    /// [`Checkout::missing_instructions`]: crate::agent::Checkout::missing_instructions
    pub instruction_files: &'static [&'static [&'static str]],
    pub install_hint: &'static str,
    pub login_hint: &'static str,
    /// Readies the process of one attempt.
    pub launch: fn(&mut Context) -> Launched,
}

pub(super) type Launched = Result<Box<dyn Dialect>, Failure>;

/// What [`Vendor::launch`] works with.
pub(super) struct Context<'a> {
    pub settings: &'a Settings,
    pub access: &'a Access,
    pub secrets: &'a Secrets,
    pub process: &'a mut Process,
    pub scratch: &'a mut Scratch,
    /// The parts of the user's set-up that will not hold.
    pub warnings: &'a mut Vec<String>,
}

/// A vendor's additions to the protocol, for one attempt.
pub(super) trait Dialect: Send {
    /// The session is open. An error ends the attempt before the prompt is sent.
    fn on_session(&mut self, _id: &str, _progress: &mut Progress) -> Result<(), Failure> {
        Ok(())
    }

    /// A prompt is about to be sent.
    fn on_prompt(&mut self, _progress: &mut Progress) {}

    fn on_notification(&mut self, _method: &str, _params: &Value, _progress: &mut Progress) {}

    /// A prompt has been answered with `result`.
    fn on_result(&mut self, _result: &Value, _progress: &mut Progress) {}

    /// Whether the user's own rules deny a command that the CLI asks about all the same.
    fn denies_command(&self, _line: &str) -> bool {
        false
    }

    /// Reads what the CLI has added to its own log.
    fn poll(&mut self, _progress: &mut Progress) {}

    /// Gives `turn`'s verdict on each call that a hook of Smithers' holds back.
    fn answer_hook(&mut self, _turn: &mut Turn, _progress: &mut Progress) {}

    /// How often those two are called.
    fn poll_interval(&self) -> Duration {
        USAGE_POLL_INTERVAL
    }

    /// The final message or the error that the CLI has logged for the latest prompt.
    fn logged_ending(&self) -> Option<Result<String, ApiError>> {
        None
    }

    /// The HTTP status behind an error that comes without one.
    fn error_status(&self) -> Option<u64> {
        None
    }
}

impl Vendor {
    pub fn failure(&self, name: &str, error: &ApiError) -> Failure {
        Failure::reported(kind_of(error), name, &error.message, self.login_hint)
    }
}
