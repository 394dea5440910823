//! What a run writes to its execution, and reads back on resume. It deals in rows, and knows no node.
//!
//! A run has one [`Session`], whose parts gather writes in its [`CommitQueue`]. The runner cuts a
//! commit from that only between two polls of the workflow. So whatever happens with no `await` in
//! between is on disk together or not at all.

mod fact;
pub(crate) mod facts;
mod inbox;
mod ledger;
mod load;
mod queue;
mod record;
mod session;
mod stored;
pub(crate) mod summary;
mod tasks;

pub use self::fact::Fact;
pub(crate) use self::fact::Facts;
pub(crate) use self::inbox::{NoteReceiver, StateWriter};
pub(crate) use self::ledger::Provenance;
pub(crate) use self::load::{EarlierWork, MemoryOptions, Restart, Start, load};
pub(crate) use self::queue::RowTicket;
pub(crate) use self::record::{Record, encode_result};
pub(crate) use self::session::{Execution, Session};
pub(crate) use self::stored::{
    ArmOutline, ChoiceOutline, IterationRecord, OnceStarts, Outline, RecordedArm, Repeats,
    RunningTime, SeenFiles, Stall, StoredSignal, StoredSignals,
};
pub use self::stored::{LoopEnd, Note};
pub(crate) use self::tasks::NewTask;
