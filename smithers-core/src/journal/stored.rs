//! The types that the engine's facts and rows hold. Their JSON is part of the database's format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::engine::NodeRow;
use smithers_db::{Millis, Seq};

/// One child of a list, as much of it as a resume needs to recognise it after an edit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub tag: String,
    pub name: Option<String>,
    /// Of its source.
    pub hash: u64,
}

/// An `if` or a `match`, for the same purpose.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChoiceOutline {
    /// A hash of the expression that a `match` looks at, or 0.
    pub scrutinee: u64,
    pub arms: Vec<ArmOutline>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ArmOutline {
    /// A hash of its condition or pattern.
    pub head: u64,
    pub children: Vec<Outline>,
}

/// The arm that a region took. Its row's detail holds this as `index/count/head`.
#[derive(Clone, Copy)]
pub(crate) struct RecordedArm {
    pub index: usize,
    /// How many arms the region had.
    pub count: usize,
    pub head: u64,
}

impl RecordedArm {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/');
        let index = parts.next()?.parse().ok()?;
        let count = parts.next()?.parse().ok()?;
        let head = parts.next()?.parse().ok()?;
        Some(Self { index, count, head })
    }
}

impl fmt::Display for RecordedArm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.index, self.count, self.head)
    }
}

/// The keys that the iterable of a `for` has had more than once.
pub(crate) type Repeats = BTreeMap<Arc<str>, Repeat>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Repeat {
    /// How often the key was in the last listing.
    pub listed: u32,
    /// The number of its last occurrence there.
    pub last: u32,
}

/// What an iteration passes to the next. It is its row's detail, since a resume reads back only
/// the newest iteration.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IterationRecord {
    #[serde(skip)]
    pub number: u32,
    /// Iterations begun in the whole execution.
    pub total: u64,
    /// Granted beyond `max_iterations`.
    #[serde(skip_serializing_if = "is_zero")]
    pub extra: u32,
    /// The last iteration that was allowed as this one began, for `smithers watch`.
    pub limit: u32,
    /// Whether an earlier iteration mounted a `<Break>` that the loop's own body does not show.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_break: bool,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl IterationRecord {
    pub fn of(row: &NodeRow) -> serde_json::Result<Self> {
        let stored = serde_json::from_str(row.detail.as_deref().unwrap_or_default())?;
        Ok(Self { number: row.position, ..stored })
    }
}

/// What `stall_after` knows of a loop's newest iteration.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stall {
    /// How many iterations in a row before it changed nothing.
    pub count: u32,
    /// By a hash of each directory's path.
    pub directories: BTreeMap<u64, SeenFiles>,
    /// Whether a step of the iteration had no checkpoints, and so may have changed any file.
    pub has_unknown_changes: bool,
}

/// Hashes of what one directory held.
#[derive(Serialize, Deserialize)]
pub(crate) struct SeenFiles {
    /// When an earlier iteration last looked, or else when this one first did.
    pub first: u64,
    /// When this one last looked, if it has.
    pub last: Option<u64>,
}

/// Why a `<Ralph>` ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoopEnd {
    /// The loop.
    pub path: String,
    /// Completes "the loop …", as in `hit its limit of 5 iterations`.
    pub reason: String,
}

/// How often a `once` step has started. A run that starts from the top has new nodes, so this is all
/// that tells it what an earlier pass may have done.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OnceStarts {
    /// The root of the pass that started it last.
    pub root: Option<Seq>,
    /// Its path then.
    pub path: String,
    pub under_root: u32,
    /// The most starts in any pass before that one.
    pub earlier: u32,
}

/// How long a budget's part of the tree has run.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RunningTime {
    pub earlier: Millis,
    /// Only format 1 has this: the wall time since which the clock had been running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_since: Option<Millis>,
}

/// The signals that one body created.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredSignals {
    /// Tells the build of the program that created them from any other.
    pub build: String,
    /// By the variables of their `let`, in order of creation.
    pub groups: BTreeMap<String, Vec<StoredSignal>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredSignal {
    /// What its changes are stored under.
    pub key: String,
    /// Where in the source it was created.
    pub created: String,
    pub type_name: String,
    /// `None` if it cannot be stored.
    pub initial: Option<Value>,
    /// Whether an edit has taken it out. It is kept, since that edit may be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
}

/// What a person has told a step that was at work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// That of its message. A later note has a higher one.
    pub id: i64,
    /// The person's words.
    pub text: String,
}
