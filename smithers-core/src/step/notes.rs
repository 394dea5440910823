//! The notes that a person sends to steps while they work.
//!
//! A note becomes a fact in the commit that marks its message as read, so a kill neither loses nor
//! repeats it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_db::Seq;
use tokio::sync::Notify;

use super::Step;
use crate::failure::Halt;
use crate::journal::{Note, NoteReceiver, facts};
use crate::schedule::Node;

/// A step's notes. It takes no more once this is dropped, and the sender of a later one is told so.
pub struct Notes {
    step: Step,
    arrival: Arc<Notify>,
}

/// The steps that take notes now, by their ids.
#[derive(Default)]
struct Listeners(Mutex<HashMap<Seq, (Step, Arc<Notify>)>>);

impl Step {
    /// Begins to take notes, first of all those that were sent while no process ran.
    #[doc(hidden)]
    pub async fn notes(&self) -> Notes {
        let notes = Notes { step: self.clone(), arrival: Arc::default() };
        let listener = (self.clone(), Arc::clone(&notes.arrival));
        self.run_local::<Listeners>().0.lock().insert(self.id(), listener);
        self.node.session().inbox.read().await;
        notes
    }
}

impl Notes {
    /// Those that were sent to this step, oldest first.
    pub fn own(&self) -> Result<Vec<Note>, Halt> {
        Ok(self.step.recall(facts::NOTES)?.unwrap_or_default())
    }

    /// Its own and those that are kept for every step, oldest first.
    pub fn all(&self) -> Result<Vec<Note>, Halt> {
        let mut notes = self.own()?;
        notes.extend(self.step.recall_shared(facts::KEPT_NOTES)?.unwrap_or_default());
        notes.sort_by_key(|note| note.id);
        notes.dedup_by_key(|note| note.id);
        Ok(notes)
    }

    /// Resolves when [`own`](Self::own) may have grown.
    pub async fn arrival(&self) {
        self.arrival.notified().await;
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        // Bound to a name, so that its node is dropped after the lock is released.
        let _listener = self.step.run_local::<Listeners>().0.lock().remove(&self.step.id());
    }
}

/// Passes the notes of an execution to its steps.
pub(crate) struct NoteRouter {
    root: Step,
}

impl NoteRouter {
    pub fn new(root: Arc<Node>) -> Self {
        Self { root: Step { node: root } }
    }

    fn listener(&self, step: Seq) -> Option<(Step, Arc<Notify>)> {
        self.root.run_local::<Listeners>().0.lock().get(&step).cloned()
    }

    fn keep(&self, note: Note) -> Result<(), Halt> {
        let mut kept = self.root.recall_shared(facts::KEPT_NOTES)?.unwrap_or_default();
        kept.push(note);
        self.root.remember_shared(facts::KEPT_NOTES, &kept)
    }
}

impl NoteReceiver for NoteRouter {
    fn is_listening(&self, step: Seq) -> bool {
        self.listener(step).is_some()
    }

    fn receive(&self, note: Note, step: Option<Seq>, keep: bool) -> Result<(), String> {
        let unstored = |_| "the note could not be stored".to_owned();
        if let Some(step) = step {
            let Some((step, arrival)) = self.listener(step) else {
                return Err(self.report_late(&note.text));
            };
            let mut notes = step.recall(facts::NOTES).map_err(unstored)?.unwrap_or_default();
            notes.push(note.clone());
            step.node.remember(facts::NOTES, &notes);
            step.notice(format!("it was sent a note: {}", note.text));
            arrival.notify_one();
        }
        if keep {
            self.keep(note).map_err(unstored)?;
        }
        Ok(())
    }

    fn report_late(&self, text: &str) -> String {
        self.root.lasting_notice(format!("a note came too late for any agent to be told: {text}"));
        smithers_db::engine::LATE_NOTE.to_owned()
    }
}
