//! Noticing what else works in a step's directory, and labelling its change as shared.
//!
//! That may be another step, the workflow's own Rust, or a step of another run. Rust code counts
//! as working in the `<Worktree>` around it, or else in every directory that is not a worktree.
//! A change is labelled before such code begins, in case of a kill. Most of it writes no file, so the
//! label is removed again if nothing in the directory has changed by the time that it has ended.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use smithers_checkpoints::{Change, Checkpoint, OutsideCode, Outsiders, RunMarker};
use smithers_core::engine::Step;
use smithers_core::{Halt, use_context};
use smithers_db::Seq;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::tracker::{Directory, notice_once};
use crate::facts;
use crate::limits::{SHARING_INTERVAL, USER_CODE_WAIT};
use crate::worktree::EnclosingWorktree;

/// The run's steps in one directory.
#[derive(Default)]
pub(super) struct Occupancy {
    /// How many are working there, and how many have begun to in all.
    present: u64,
    entered: u64,
    /// Each of those that are present holds it.
    marker: Weak<RunMarker>,
}

/// The run's work that is under way, by the moment at which it began.
#[derive(Default)]
struct AllWork(Mutex<BTreeMap<Seq, Arc<Work>>>);

/// One call of `change_files`.
struct Work {
    step: Step,
    lineage: Vec<Seq>,
    /// The worktree that its directory is in.
    worktree: Option<PathBuf>,
    state: Mutex<WorkState>,
    code_has_begun: Notify,
}

#[derive(Default)]
struct WorkState {
    has_other_steps: bool,
    outsiders: Outsiders,
    unchecked_code: Option<UncheckedCode>,
    /// `None` until the first checkpoint has been taken, and again after the second.
    change: Option<Change>,
}

/// The code among the outsiders that may yet turn out to have written nothing.
struct UncheckedCode {
    /// None of it wrote before this.
    since: SystemTime,
    /// How often such code has begun.
    starts: u64,
    /// What the outsiders hold without it.
    other_code: Option<OutsideCode>,
}

/// Says, for as long as it lives, that a step is working in a directory.
pub(super) struct Presence<'d> {
    directory: &'d Directory,
    key: Seq,
    work: Arc<Work>,
    entered: u64,
    /// With how much of other runs it had heard of at the start.
    marker: Option<(Arc<RunMarker>, u64)>,
}

impl<'d> Presence<'d> {
    pub fn begin(step: &Step, directory: &'d Directory) -> Self {
        let root = directory.files.root();
        let mut occupancy = directory.occupancy.lock();
        occupancy.present += 1;
        occupancy.entered += 1;
        let entered = occupancy.entered;
        let mut state =
            WorkState { has_other_steps: occupancy.present > 1, ..WorkState::default() };
        let mut meet_other_runs = || {
            let marker = match occupancy.marker.upgrade() {
                Some(marker) => marker,
                None => Arc::new(RunMarker::place(root, step.execution_id())?),
            };
            occupancy.marker = Arc::downgrade(&marker);
            let heard_of = marker.steps_of_others();
            marker.announce_step(&mut state.outsiders)?;
            anyhow::Ok((marker, heard_of))
        };
        let marker = meet_other_runs();
        drop(occupancy);
        if let Err(error) = &marker {
            notice_once(
                step,
                format!("another run in the same directory would not be noticed: {error:#}"),
            );
        }

        let work = Arc::new(Work {
            step: step.clone(),
            lineage: step.lineage(),
            worktree: worktree_of(step).filter(|worktree| root.starts_with(worktree)),
            state: Mutex::new(state),
            code_has_begun: Notify::new(),
        });
        let key = step.new_moment();
        step.run_local::<AllWork>().0.lock().insert(key, Arc::clone(&work));
        step.observe_user_code(on_user_code);
        for code in step.running_user_code() {
            work.meet(&Code::of(&code));
        }
        Self { directory, key, work, entered, marker: marker.ok() }
    }

    /// Stores the change, with the files as the work finds them.
    pub fn open_change(&self, before: Checkpoint) -> Result<(), Halt> {
        let step = &self.work.step;
        let mut state = self.work.state.lock();
        state.change = Some(Change {
            id: step.new_moment(),
            node: step.id(),
            path: step.path(),
            dir: self.directory.files.root().to_owned(),
            before,
            after: None,
            ended: None,
            is_shared: false,
            outsiders: Outsiders::default(),
        });
        self.look_for_others(&mut state);
        state.save(step)
    }

    /// Keeps the stored change's label true while the work goes on.
    pub async fn watch(&self) -> Result<Infallible, Halt> {
        loop {
            if timeout(SHARING_INTERVAL, self.work.code_has_begun.notified()).await.is_ok() {
                sleep(USER_CODE_WAIT).await;
            }
            let began = Instant::now();
            let has_cleared = self.clear_harmless_code().await;
            {
                let mut state = self.work.state.lock();
                if self.look_for_others(&mut state) || has_cleared {
                    state.save(&self.work.step)?;
                }
            }
            // However often code runs, looking takes only a part of the time.
            sleep((began.elapsed() * 4).min(SHARING_INTERVAL)).await;
        }
    }

    /// Drops from the outsiders the code that has ended with no file changed. Says whether it did.
    async fn clear_harmless_code(&self) -> bool {
        let work = &self.work;
        let now = SystemTime::now();
        let (since, starts) = {
            let state = work.state.lock();
            // Many steps in one directory would each walk it, and stay shared all the same.
            let is_alone =
                !state.has_other_steps && self.directory.occupancy.lock().entered == self.entered;
            match &state.unchecked_code {
                Some(code) if is_alone => (code.since, code.starts),
                _ => return false,
            }
        };
        if work.step.running_user_code().iter().any(|node| work.is_outsider(&Code::of(node))) {
            return false;
        }
        let may_have_written = self.directory.files.may_have_changed_since(since).await;

        let mut state = work.state.lock();
        match state.unchecked_code.take() {
            Some(code) if !may_have_written && code.starts == starts => {
                state.outsiders.code = code.other_code;
                return true;
            }
            // More has begun meanwhile.
            Some(code) if !may_have_written => {
                state.unchecked_code = Some(UncheckedCode { since: now, ..code });
            }
            _ => {}
        }
        false
    }

    pub async fn close_change(self, after: Option<Checkpoint>) -> Result<(), Halt> {
        self.clear_harmless_code().await;
        let step = &self.work.step;
        let mut state = self.work.state.lock();
        if let Some(change) = &mut state.change {
            change.ended = after.is_some().then(|| step.new_moment());
            change.after = after;
        }
        self.look_for_others(&mut state);
        state.save(step)?;
        state.change = None;
        Ok(())
    }

    /// Says whether it found news.
    fn look_for_others(&self, state: &mut WorkState) -> bool {
        let known = (state.has_other_steps, state.outsiders.has_other_run);
        state.has_other_steps |= self.directory.occupancy.lock().entered != self.entered;
        if let Some((marker, heard_of)) = &self.marker {
            marker.note_others_since(*heard_of, &mut state.outsiders);
        }
        known != (state.has_other_steps, state.outsiders.has_other_run)
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.directory.occupancy.lock().present -= 1;
        self.work.step.run_local::<AllWork>().0.lock().remove(&self.key);
    }
}

/// A node whose Rust code is running.
struct Code<'s> {
    node: &'s Step,
    lineage: Vec<Seq>,
    worktree: Option<PathBuf>,
}

impl<'s> Code<'s> {
    fn of(node: &'s Step) -> Self {
        Self { node, lineage: node.lineage(), worktree: worktree_of(node) }
    }
}

fn worktree_of(node: &Step) -> Option<PathBuf> {
    node.enter(use_context::<EnclosingWorktree>).map(|worktree| worktree.managed.path.clone())
}

fn on_user_code(node: &Step) {
    let under_way: Vec<_> = node.run_local::<AllWork>().0.lock().values().cloned().collect();
    if !under_way.is_empty() {
        let code = Code::of(node);
        for work in under_way {
            work.meet(&code);
        }
    }
}

impl Work {
    fn is_outsider(&self, code: &Code<'_>) -> bool {
        // What a step's own callbacks write is its work.
        code.node.id() != self.step.id() && code.worktree == self.worktree
    }

    /// Notes code that is about to begin, or that runs as the work begins.
    fn meet(&self, code: &Code<'_>) {
        if !self.is_outsider(code) {
            return;
        }
        let id = code.node.id();
        let shared_ancestor = self.lineage.iter().find(|above| code.lineage.contains(above));
        let within = shared_ancestor.copied().unwrap_or_default();

        let mut state = self.state.lock();
        let other_code = state.outsiders.code.as_ref();
        let is_news = other_code.is_none_or(|known| within < known.within || id < known.oldest);
        if let Some(unchecked) = &mut state.unchecked_code {
            unchecked.starts += 1;
        } else if is_news {
            let other_code = state.outsiders.code.clone();
            state.unchecked_code =
                Some(UncheckedCode { since: SystemTime::now(), starts: 1, other_code });
        }
        self.code_has_begun.notify_one();
        if !is_news {
            return;
        }

        let known = state.outsiders.code.get_or_insert_with(|| OutsideCode {
            within: Seq::MAX,
            farthest: String::new(),
            oldest: Seq::MAX,
            oldest_path: String::new(),
        });
        if within < known.within {
            known.within = within;
            known.farthest = code.node.path();
        }
        if id < known.oldest {
            known.oldest = id;
            known.oldest_path = code.node.path();
        }
        // The step itself fails for the same cause, when it stores the change's end.
        _ = state.save(&self.step);
    }
}

impl WorkState {
    fn save(&mut self, step: &Step) -> Result<(), Halt> {
        let Some(change) = &mut self.change else { return Ok(()) };
        change.is_shared = self.has_other_steps || !self.outsiders.is_empty();
        change.outsiders = self.outsiders.clone();
        save(step, change)
    }
}

/// Stores `change` as a row, and among its step's own.
pub(super) fn save(step: &Step, change: &Change) -> Result<(), Halt> {
    step.save_change(change.to_row()?);
    let mut changes = step.recall(facts::CHANGES)?.unwrap_or_default();
    match changes.iter_mut().find(|earlier| earlier.id == change.id) {
        Some(earlier) => *earlier = change.clone(),
        None => changes.push(change.clone()),
    }
    step.remember(facts::CHANGES.in_place(), &changes)
}
