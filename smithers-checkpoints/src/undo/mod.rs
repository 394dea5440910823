//! Taking back what a stopped execution did to the files, in all its directories.

mod guards;
mod record;
mod remake;
mod select;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use smithers_db::engine::{ChangeRow, Hold};
use smithers_db::{Db, Seq};

pub use self::record::Scope;
pub use self::remake::Remake;
pub(crate) use self::select::is_merge;
use crate::diff::Difference;
use crate::history::Change;
use crate::store::Store;
use crate::take_back::TakeBack;
use crate::user_repository::commits_between;
use crate::work_tree::WorkTree;

/// A plan for each directory of an execution, which cannot run while this lives.
pub struct Undo {
    db: Db,
    hold: Hold,
    plans: BTreeMap<PathBuf, TakeBack>,
    /// Changes that a kill cut short, now with the `after` that the plan gave them.
    closed: Vec<Change>,
    /// Its own rows, once they are stored.
    recorded: Vec<Change>,
    purpose: Purpose,
    /// For a fork, the files of each directory that is gone.
    remakes: Vec<(PathBuf, Remake)>,
    /// What the user should know besides.
    pub notes: Notes,
}

enum Purpose {
    TakeBack(Scope),
    /// To reverse the undos that these rows record.
    Return(Vec<Seq>),
}

/// What an [`Undo`] leaves as it is.
#[derive(Default)]
pub struct Notes {
    /// Whether any step of the execution has checkpoints.
    pub has_checkpoints: bool,
    /// The commits that the steps made, each as a short id and a subject.
    pub commits: Vec<String>,
    /// Directories that no longer exist.
    pub missing_dirs: Vec<PathBuf>,
    /// Files that changed after a kill, and so are not put down to the step that it cut short.
    pub changed_after_kill: Vec<PathBuf>,
    /// Files that were written so close to a kill that they may be the user's. They are taken back.
    pub changed_around_kill: Vec<PathBuf>,
    /// The paths of finished agents and commands that have no checkpoints.
    pub unrecorded_steps: Vec<String>,
}

impl Undo {
    async fn new(db: &Db, purpose: Purpose) -> Result<Self> {
        Ok(Self {
            db: db.clone(),
            hold: db.hold().await?,
            plans: BTreeMap::new(),
            closed: Vec::new(),
            recorded: Vec::new(),
            purpose,
            remakes: Vec::new(),
            notes: Notes::default(),
        })
    }

    /// Works out the files without the changes in `scope`. It touches none.
    pub async fn plan(db: &Db, scope: Scope) -> Result<Self> {
        let mut undo = Self::new(db, Purpose::TakeBack(scope)).await?;
        let mut changes = Change::all(db).await?;
        changes.retain(|change| !change.path.is_empty());
        undo.notes.has_checkpoints = !changes.is_empty();
        undo.notes.unrecorded_steps = select::unrecorded_steps(db, scope, &changes).await?;

        let mut directories = by_dir(changes);
        directories.retain(|_, changes| changes.iter().any(|it| scope.is_late_enough(it)));
        if directories.is_empty() {
            return Ok(undo);
        }
        let store = open_store(db).await?;
        let existing = directories.keys().find(|dir| dir.is_dir()).cloned();
        let launched_in = guards::execution(db).await?.launch.map(|launch| launch.dir);
        let repository = launched_in.or(existing);
        for (dir, mut changes) in directories {
            if dir.is_dir() {
                undo.plan_directory(&open_dir(&store, &dir).await?, scope, &mut changes).await?;
                undo.note_commits(&dir, scope, changes.iter()).await;
                continue;
            }
            if scope.leaves_merges {
                undo.remakes.push((dir.clone(), Remake::plan(&store, scope, &changes).await?));
            }
            // Of a removed worktree's commits, only what it landed is on a branch.
            if let Some(repository) = &repository {
                let merges = changes.iter().filter(|change| is_merge(change));
                undo.note_commits(repository, scope, merges).await;
            }
            undo.notes.missing_dirs.push(dir);
        }
        guards::check_plans(db, &undo.plans).await?;
        Ok(undo)
    }

    async fn plan_directory(
        &mut self,
        files: &WorkTree,
        scope: Scope,
        changes: &mut [Change],
    ) -> Result<()> {
        let closed = select::close_cut_short(&self.db, &mut self.hold, files, changes).await?;
        if closed.changes.iter().any(|change| scope.includes(change)) {
            self.notes.changed_around_kill.extend(closed.doubtful);
        }
        self.closed.extend(closed.changes.into_iter().filter(|change| scope.includes(change)));
        self.notes.changed_after_kill.extend(closed.changed_later);
        select::refuse_shared(files.store(), scope, changes).await?;
        let mut diffs = select::diffs(files.store(), scope, changes).await?;
        // Otherwise what an earlier, narrower undo did would look like the user's own edits.
        let newest = changes.last().map_or(scope.since, |change| change.id);
        for (earlier, row) in record::undos(&self.db).await? {
            let has_finished = row.ended.is_some();
            if has_finished && scope.covers(earlier) && row.dir == files.root() && row.id > newest {
                diffs.push(record::diff(files.store(), &row).await?);
            }
        }
        self.add(files, &diffs).await?;
        self.refuse_other_branch(files.root(), scope, changes)
    }

    /// A fork asks no question, so it must not change the files of a branch that the run never saw.
    fn refuse_other_branch(&self, dir: &Path, scope: Scope, changes: &[Change]) -> Result<()> {
        let plan = self
            .plans
            .get(dir)
            .filter(|plan| scope.leaves_merges && !plan.differences().is_empty());
        let (Some(plan), Some(last)) = (plan, changes.last()) else { return Ok(()) };
        let left_on = &last.after.as_ref().unwrap_or(&last.before).branch;
        ensure!(
            plan.present().branch == *left_on,
            "`{}` is no longer on `{}`, where the run left it; switch back",
            dir.display(),
            left_on.as_deref().unwrap_or("a detached HEAD").trim_start_matches("refs/heads/")
        );
        Ok(())
    }

    async fn add(&mut self, files: &WorkTree, diffs: &[Vec<Difference>]) -> Result<()> {
        if diffs.iter().any(|diff| !diff.is_empty()) {
            self.plans.insert(files.root().to_owned(), files.plan_take_back(diffs).await?);
        }
        Ok(())
    }

    async fn note_commits(
        &mut self,
        repository: &Path,
        scope: Scope,
        changes: impl Iterator<Item = &Change>,
    ) {
        for change in changes.filter(|change| scope.is_late_enough(change)) {
            let from = change.before.head.as_deref();
            let to = change.after.as_ref().and_then(|after| after.head.as_deref());
            let Some(to) = to.filter(|to| Some(*to) != from) else { continue };
            let mut commits = commits_between(repository, from, to).await;
            if is_merge(change) {
                // Those before the newest are what it caught up with.
                commits.truncate(1);
            }
            for commit in commits.into_iter().rev() {
                if !self.notes.commits.contains(&commit) {
                    self.notes.commits.push(commit);
                }
            }
        }
    }

    /// Works out the files as the undo with this id found them, with what was edited since.
    pub async fn plan_return(db: &Db, id: Seq) -> Result<Self> {
        let mut undo = Self::new(db, Purpose::Return(Vec::new())).await?;
        let mut rows: Vec<_> = record::undos(db).await?.into_iter().map(|(_, row)| row).collect();
        rows.retain(|row| row.id >= id);
        ensure!(
            rows.first().is_some_and(|row| row.id == id),
            "run {} has no undo {id}: its files have been returned already, or the number is wrong",
            db.execution_id()
        );
        undo.purpose = Purpose::Return(rows.iter().map(|row| row.id).collect());
        undo.notes.has_checkpoints = true;

        let store = open_store(db).await?;
        for (dir, rows) in by_dir(rows) {
            if !dir.is_dir() {
                undo.notes.missing_dirs.push(dir);
                continue;
            }
            let mut diffs = Vec::new();
            for row in &rows {
                diffs.push(record::diff(&store, row).await?);
            }
            undo.add(&open_dir(&store, &dir).await?, &diffs).await?;
        }
        guards::check_plans(db, &undo.plans).await?;
        Ok(undo)
    }

    /// Each directory that would change, and how. `old` is what is there now.
    pub fn differences(&self) -> impl Iterator<Item = (&Path, &[Difference])> {
        let all = self.plans.iter().map(|(dir, plan)| (dir.as_path(), plan.differences()));
        all.filter(|(_, differences)| !differences.is_empty())
    }

    /// How many files would change.
    pub fn file_count(&self) -> u64 {
        self.differences().map(|(_, differences)| differences.len() as u64).sum()
    }

    /// Stores the present, and gives the id with which [`plan_return`](Self::plan_return) comes back
    /// to it. From then on the execution cannot be resumed. Call it before [`apply`](Self::apply).
    ///
    /// An undo that repeats the last one, as after a kill, has that one's id.
    pub async fn record(&mut self) -> Result<Option<Seq>> {
        let Purpose::TakeBack(scope) = self.purpose else { return Ok(None) };
        for (dir, plan) in self.plans.iter().filter(|(_, plan)| !plan.differences().is_empty()) {
            self.recorded.push(record::undo_row(self.hold.new_moment(), scope, dir, plan));
        }
        if !self.recorded.is_empty() {
            let rows = self.recorded.iter().chain(&self.closed).map(Change::to_row);
            self.hold.save(rows.collect::<Result<_>>()?).await?;
        }
        let undos = record::undos(&self.db).await?;
        let repeats = undos.iter().rev().take_while(|(earlier, _)| *earlier == scope);
        Ok(repeats.last().map(|(_, row)| row.id))
    }

    /// Changes the files, one directory after another.
    pub async fn apply(&mut self) -> Result<()> {
        for (dir, plan) in std::mem::take(&mut self.plans) {
            plan.apply().await?;
            if let Some(row) = self.recorded.iter_mut().find(|row| row.dir == dir) {
                row.ended = Some(row.id);
                self.hold.save(vec![row.to_row()?]).await?;
            }
        }
        if let Purpose::Return(ids) = &self.purpose {
            self.hold.delete(ids.clone()).await?;
        }
        Ok(())
    }

    /// The rows from which a fork at the moment `before` makes its removed worktrees again.
    pub fn rows_for_fork(&self, before: Seq) -> Result<Vec<ChangeRow>> {
        let numbered = (before + 1..).zip(&self.remakes);
        numbered.map(|(id, (dir, remake))| remake.to_row(id, dir)).collect()
    }

    /// The id of an undo that took back changes which a fork with this scope counts on.
    pub async fn undermining(db: &Db, fork: Scope) -> Result<Option<Seq>> {
        let mut kept = Change::all(db).await?;
        kept.retain(|change| {
            let is_idle = change.after.as_ref().is_some_and(|it| it.tree == change.before.tree);
            !is_idle && !fork.includes(change)
        });
        for (scope, row) in record::undos(db).await? {
            if kept.iter().any(|it| it.id < row.id && it.dir == row.dir && scope.includes(it)) {
                return db.standing_undo().await.map_err(Into::into);
            }
        }
        Ok(None)
    }
}

fn by_dir(changes: Vec<Change>) -> BTreeMap<PathBuf, Vec<Change>> {
    let mut directories = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        directories.entry(change.dir.clone()).or_default().push(change);
    }
    directories
}

async fn open_store(db: &Db) -> Result<Store> {
    let database = db.path().context("a run in memory keeps no checkpoints")?;
    guards::refuse_copy(database, &guards::execution(db).await?)?;
    Store::existing(database)?.with_context(|| {
        let dir = Store::dir_of(database);
        format!("the checkpoints in `{}` are gone, so no file can be taken back", dir.display())
    })
}

async fn open_dir(store: &Store, dir: &Path) -> Result<WorkTree> {
    let files = store.work_tree(dir).await?;
    ensure!(
        files.root() == dir,
        "`{}` had checkpoints of its own, and is now part of `{}`; no file was touched",
        dir.display(),
        files.root().display()
    );
    Ok(files)
}
