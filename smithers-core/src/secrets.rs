//! Keeping secrets out of what a run stores and shows.
//!
//! Text that is only for reading, such as a failure or a notice, is redacted. A value that the workflow reads back is
//! not, or a resume would go on with another value than the first process had.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_db::{Entry, NewReport, Question, Waiting};
use smithers_secrets::Redactor;

/// The secrets of one run, to which any part of it may add. Clones share them.
///
/// It begins with those in the process's environment.
#[derive(Clone, Debug)]
pub struct RunSecrets {
    redactor: Arc<Mutex<Redactor>>,
    withheld: Arc<Mutex<BTreeSet<String>>>,
}

impl Default for RunSecrets {
    fn default() -> Self {
        Self { redactor: Arc::new(Mutex::new(Redactor::from_env())), withheld: Arc::default() }
    }
}

impl RunSecrets {
    /// Redacts these too, from now on.
    pub fn add(&self, secrets: &Redactor) {
        self.redactor.lock().extend(secrets);
    }

    /// All that have been added so far.
    pub fn redactor(&self) -> Redactor {
        self.redactor.lock().clone()
    }

    /// Notes variables that the run's processes must not inherit.
    #[doc(hidden)]
    pub fn note_withheld<'v>(&self, variables: impl IntoIterator<Item = &'v str>) {
        self.withheld.lock().extend(variables.into_iter().map(str::to_owned));
    }

    /// Those variables, for a process that is started beside the run.
    #[doc(hidden)]
    pub fn withheld(&self) -> BTreeSet<String> {
        self.withheld.lock().clone()
    }

    /// `value` without them.
    pub(crate) fn redacted<T: Redact>(&self, mut value: T) -> T {
        value.redact(&self.redactor());
        value
    }
}

/// Something that holds text for people to read.
pub(crate) trait Redact {
    fn redact(&mut self, redactor: &Redactor);
}

impl Redact for String {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.redact(self);
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self, redactor: &Redactor) {
        if let Some(value) = self {
            value.redact(redactor);
        }
    }
}

impl Redact for Entry {
    fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::ToolCall { input, .. } => redactor.redact_json(input),
            Self::Prompt { text }
            | Self::Text { text }
            | Self::ToolResult { text, .. }
            | Self::Output { text }
            | Self::Notice { text } => redactor.redact(text),
            // What cannot be redacted must not be stored.
            _ => *self = Self::Notice { text: "an entry of an unknown kind was left out".into() },
        }
    }
}

impl Redact for Waiting {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.redact(&mut self.reason);
        if let Some(Question::Approval { prompt } | Question::Answer { prompt, .. }) =
            &mut self.question
        {
            redactor.redact(prompt);
        }
    }
}

impl Redact for NewReport {
    fn redact(&mut self, redactor: &Redactor) {
        for text in [&mut self.report_type, &mut self.title, &mut self.content] {
            redactor.redact(text);
        }
        if let Some(data) = &mut self.data {
            redactor.redact_json(data);
        }
    }
}
