//! The ways in which a node can end without a value.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::json;
use smithers_secrets::Redactor;

use crate::secrets::Redact;

/// Why a step or a container failed. It is recorded, so it is the same after a resume.
///
/// `on_error` receives one and `<Try>` gives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Failure(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Details {
    message: String,
    kind: FailureKind,
    path: Option<String>,
    location: Option<String>,
    cause: Option<(String, Value)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    setup: bool,
}

/// What sort of failure it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// A step or a callback returned an error, or `<Fail>` was reached.
    Error,
    /// Code panicked.
    Panic,
    /// A `<Ralph>` hit its limit.
    Limit {
        /// How many iterations it ran.
        iterations: u32,
    },
    /// More than one branch of a `<Parallel>` failed.
    Several(Vec<Failure>),
}

/// An error that keeps its type through the journal. See [`Failure::cause`].
pub trait Cause: fmt::Display + Serialize + DeserializeOwned {
    /// Tells this type from others in the journal, so it must never change.
    const NAME: &'static str;
}

impl Failure {
    /// A failure with only a message.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(FailureKind::Error, message.into())
    }

    /// A failure from which [`cause`](Self::cause) can take `cause` again.
    pub fn caused_by<C: Cause>(cause: &C) -> Self {
        let mut failure = Self::new(cause.to_string());
        failure.0.cause = json::encode(cause).ok().map(|value| (C::NAME.to_owned(), value));
        failure
    }

    /// Marks it as a fault of set-up, such as a missing program, which no later step can mend.
    #[must_use]
    pub fn into_setup_fault(mut self) -> Self {
        self.0.setup = true;
        self
    }

    pub(crate) fn of_kind(kind: FailureKind, message: String) -> Self {
        Self(Box::new(Details {
            message,
            kind,
            path: None,
            location: None,
            cause: None,
            setup: false,
        }))
    }

    pub(crate) fn panic(message: &str) -> Self {
        Self::of_kind(FailureKind::Panic, format!("panicked: {message}"))
    }

    /// `None` if there are none.
    pub(crate) fn several(failures: Vec<Failure>) -> Option<Self> {
        let mut all: Vec<_> = failures.iter().flat_map(Self::all).cloned().collect();
        if all.len() <= 1 {
            return all.pop();
        }
        // A resume does not learn of them in the order in which they happened.
        all.sort_by(|a, b| a.path().cmp(&b.path()));
        let lines: Vec<_> = all.iter().map(|failure| format!("- {failure}")).collect();
        let message = format!("{} branches failed:\n{}", all.len(), lines.join("\n"));
        Some(Self::of_kind(FailureKind::Several(all), message))
    }

    /// What went wrong, without the path.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What sort of failure it was.
    pub fn kind(&self) -> &FailureKind {
        &self.0.kind
    }

    /// The path of the node that failed first, such as `Ralph/#2/Claude`.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// Where that node is written, as `file:line`.
    pub fn location(&self) -> Option<&str> {
        self.0.location.as_deref()
    }

    /// The typed cause, if it is a `C`.
    pub fn cause<C: Cause>(&self) -> Option<C> {
        let (_, value) = self.0.cause.as_ref().filter(|(name, _)| name == C::NAME)?;
        json::decode(value).ok()
    }

    /// The failure of each branch if several failed, else this one alone.
    pub fn all(&self) -> &[Failure] {
        match &self.0.kind {
            FailureKind::Several(failures) => failures,
            _ => std::slice::from_ref(self),
        }
    }

    /// Whether nothing went wrong but that loops hit their limits.
    pub fn is_limit(&self) -> bool {
        self.all().iter().all(|failure| matches!(failure.kind(), FailureKind::Limit { .. }))
    }

    /// Whether it is a fault of set-up, or one of its several failures is.
    pub fn is_setup_fault(&self) -> bool {
        self.all().iter().any(|failure| failure.0.setup)
    }

    /// Says where the failure happened, unless it already does.
    pub(crate) fn locate(&mut self, place: impl FnOnce() -> (String, Option<String>)) {
        if self.0.path.is_none() {
            let (path, location) = place();
            (self.0.path, self.0.location) = (Some(path), location);
        }
    }

    /// Adds a line to the message. Of several failures the last gets it too, since only those are
    /// kept when more are joined to them.
    pub(crate) fn add_line(&mut self, line: &str) {
        self.0.message += &format!("\n{line}");
        if let FailureKind::Several(failures) = &mut self.0.kind
            && let Some(last) = failures.last_mut()
        {
            last.add_line(line);
        }
    }

    /// Adds what went wrong while this failure was being handled.
    pub(crate) fn also(mut self, what: &str, other: &Failure) -> Self {
        self.0.message = format!("{}\n{what} failed too: {}", self.0.message, other.message());
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) if !path.is_empty() => write!(f, "{path}: {}", self.message()),
            _ => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Failure {}

impl Redact for Failure {
    fn redact(&mut self, redactor: &Redactor) {
        let Details { message, kind, path, cause, .. } = &mut *self.0;
        redactor.redact(message);
        path.redact(redactor);
        if let Some((_, value)) = cause {
            redactor.redact_json(value);
        }
        if let FailureKind::Several(failures) = kind {
            for failure in failures {
                failure.redact(redactor);
            }
        }
    }
}

/// Why a node gave no value. Any error converts into one with `?`.
#[derive(Clone, Debug)]
pub enum Halt {
    /// It failed.
    Failed(Failure),
    /// A `<Break>` was reached, with or without a value.
    Break(Option<Value>),
    /// A `<Continue>` was reached.
    Continue,
    /// The run is being stopped. The node stays open, so that a resume takes it up again.
    Interrupted,
}

impl Halt {
    /// A failure with only a message.
    pub fn fail(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(message))
    }

    /// For code that deals in errors only. A run that is being stopped stays so.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Failed(failure) => failure.into(),
            Self::Interrupted => RunInterrupted.into(),
            Self::Break(_) | Self::Continue => anyhow::anyhow!("a loop was left from a callback"),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        let error = error.into();
        if error.is::<RunInterrupted>() {
            Self::Interrupted
        } else {
            Self::Failed(from_error(&error))
        }
    }
}

/// [`Halt::Interrupted`] as an error. It must not come back as a failure, which `<Try>` would catch.
#[derive(Debug, thiserror::Error)]
#[error("the run was interrupted")]
struct RunInterrupted;

/// Keeps a `Failure` that was passed on with `?`, and any context that was added to it.
fn from_error(error: &anyhow::Error) -> Failure {
    let message = format!("{error:#}");
    match error.downcast_ref::<Failure>().cloned() {
        Some(mut failure) if failure.to_string() != message => {
            failure.0.message = message;
            failure
        }
        Some(failure) => failure,
        None => Failure::new(message),
    }
}
