//! What one run knows of the directories that its steps work in.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smithers_checkpoints::{Checkpoint, Reason, Store, WorkTree};
use smithers_core::engine::Step;
use smithers_core::{use_context, use_db};

use crate::limits::MAX_FILES_IN_A_NOTICE;

/// For how long one step's last checkpoint can stand for the next one's first.
const RECENT: Duration = Duration::from_millis(50);

/// After this many checkpoints of a directory have failed in a row, no more are tried.
const MAX_FAILURES: u32 = 2;

/// In a run's context, this turns checkpoints off.
#[derive(Clone)]
pub struct NoCheckpoints;

pub(crate) struct Tracker {
    /// `None` if checkpoints are off, or the store cannot be opened.
    store: Option<Store>,
    /// By their top folders.
    directories: Mutex<HashMap<PathBuf, Arc<Directory>>>,
}

/// The trackers of a run, by the path of their database. A `<SmithersProvider>` brings a second.
#[derive(Default)]
struct Trackers(Mutex<HashMap<Option<PathBuf>, Arc<Tracker>>>);

impl Tracker {
    pub fn of(step: &Step) -> Arc<Self> {
        let database = use_db().path().map(Path::to_owned);
        let trackers = step.run_local::<Trackers>();
        let mut trackers = trackers.0.lock();
        let tracker = trackers.entry(database).or_insert_with(|| {
            Arc::new(Self { store: open_store(step), directories: Mutex::default() })
        });
        Arc::clone(tracker)
    }

    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// `None` if work in `dir` gets no checkpoints. The user has then been told why, if need be.
    pub async fn directory(&self, step: &Step, dir: &Path) -> Option<Arc<Directory>> {
        // The step itself says so if its directory is missing.
        let store = self.store.as_ref().filter(|_| dir.is_dir())?;
        let files =
            store.work_tree(dir).await.inspect_err(|error| notice_failure(step, error)).ok()?;
        let mut directories = self.directories.lock();
        let directory = directories.entry(files.root().to_owned());
        Some(Arc::clone(
            directory.or_insert_with(|| Arc::new(Directory { files, state: Mutex::default() })),
        ))
    }
}

fn open_store(step: &Step) -> Option<Store> {
    if use_context::<NoCheckpoints>().is_some() {
        return None;
    }
    let store = Store::of(&use_db());
    store.inspect_err(|error| notice_failure(step, error)).ok()
}

pub(crate) struct Directory {
    pub files: WorkTree,
    state: Mutex<DirectoryState>,
}

#[derive(Default)]
struct DirectoryState {
    /// How many steps are working here, and how many have begun to in all.
    present: u64,
    entered: u64,
    newest: Option<Newest>,
    failures: u32,
}

struct Newest {
    checkpoint: Checkpoint,
    taken_at: Instant,
    user_code_runs: u64,
}

/// How new a checkpoint must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Freshness {
    /// Its scan begins now.
    New,
    /// The one that another step has just ended with will do, if no code of the user's has run since.
    Recent,
}

/// Says, for as long as it lives, that a step is working in a directory.
pub(crate) struct Presence<'d> {
    directory: &'d Directory,
    found_others: bool,
    entered: u64,
}

impl Directory {
    pub fn enter(&self) -> Presence<'_> {
        let mut state = self.state.lock();
        state.present += 1;
        state.entered += 1;
        Presence { directory: self, found_others: state.present > 1, entered: state.entered }
    }

    /// `None` if it cannot be taken. The user has then been told why.
    pub async fn checkpoint(&self, step: &Step, freshness: Freshness) -> Option<Checkpoint> {
        let user_code_runs = step.user_code_runs();
        {
            let mut state = self.state.lock();
            if state.failures >= MAX_FAILURES {
                return None;
            }
            // It is good for one step, since that may change the files.
            let newest = state
                .newest
                .take()
                .filter(|_| freshness == Freshness::Recent && state.present == 1);
            if let Some(newest) = newest
                && newest.user_code_runs == user_code_runs
                && newest.taken_at.elapsed() < RECENT
            {
                return Some(newest.checkpoint);
            }
        }

        let checkpoint = match self.files.checkpoint().await {
            Ok(checkpoint) => checkpoint,
            Err(error) => {
                self.state.lock().failures += 1;
                notice_failure(step, &error);
                return None;
            }
        };
        let mut left_out = checkpoint.left_out.iter().filter(|it| it.reason != Reason::Own);
        for left_out in left_out.by_ref().take(MAX_FILES_IN_A_NOTICE) {
            let path = self.files.root().join(&left_out.path);
            notice_once(
                step,
                format!(
                    "checkpoints leave out `{}`, as {}; changes to it are not shown or taken back",
                    path.display(),
                    left_out.reason
                ),
            );
        }
        if left_out.next().is_some() {
            let dir = self.files.root().display();
            notice_once(step, format!("checkpoints leave out more in `{dir}`, for such reasons"));
        }
        let mut state = self.state.lock();
        state.failures = 0;
        if freshness == Freshness::New && state.present <= 1 {
            state.newest = Some(Newest {
                checkpoint: checkpoint.clone(),
                taken_at: Instant::now(),
                user_code_runs,
            });
        }
        Some(checkpoint)
    }
}

impl Presence<'_> {
    /// Whether another step has worked in the directory at any time since this one began to.
    pub fn is_shared(&self) -> bool {
        self.found_others || self.directory.state.lock().entered != self.entered
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.directory.state.lock().present -= 1;
    }
}

pub(super) fn notice_failure(step: &Step, error: &anyhow::Error) {
    notice_once(
        step,
        format!("changes to files are not recorded, and cannot be taken back: {error:#}"),
    );
}

#[derive(Default)]
struct GivenNotices(Mutex<HashSet<String>>);

fn notice_once(step: &Step, text: String) {
    if step.run_local::<GivenNotices>().0.lock().insert(text.clone()) {
        step.lasting_notice(text);
    }
}
