//! Finding the base that a worktree's files really have, where its history cannot tell.
//!
//! The search starts from the last base that is sure. It goes through others' changes that the files
//! may have gained or lost since, and moves the base by each one that they show. So the base only
//! ever moves towards the files, and what is left between the two is the worktree's own change.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;

use super::history::{History, Target};
use crate::commit::listing::{files_of, stage};
use crate::commit::versions::{LINK, SUBMODULE, combine};
use crate::draft::merge_heads;
use crate::file_diff::{FileDiff, Version};
use crate::repository::Repository;
use crate::worktree::EnclosingWorktree;

/// A change of others' that a file may have.
struct Suspect {
    diff: FileDiff,
    /// Whether `HEAD` has been somewhere that suggests it.
    is_visited: bool,
    /// For the loss of a change: the file in the commit where `HEAD` was.
    there: Option<Version>,
}

/// The files in which the real base of the tree `files` differs from [`History::anchor`].
pub(super) async fn corrections(
    repo: &Repository,
    history: &History,
    files: &str,
    tip: &str,
) -> Result<Vec<(PathBuf, Version)>> {
    let suspects = suspects(repo, history).await?;
    let mut corrections = Vec::new();
    if suspects.is_empty() && history.anchor == history.start {
        return Ok(corrections);
    }
    let mut target_files = None;
    for own in FileDiff::between(repo, &history.anchor, files).await? {
        // A merge or a rebase leaves a submodule where it was, which `git add` takes for a change.
        if own.new_mode() == Some(SUBMODULE)
            && files_of(repo, Some(&history.start)).await?.get(&own.path) == own.new.as_ref()
        {
            corrections.push((own.path, own.new));
            continue;
        }
        let Some(suspects) = suspects.get(&own.path) else { continue };
        if target_files.is_none() {
            target_files = Some(files_of(repo, Some(tip)).await?);
        }
        let target = target_files.as_ref().and_then(|files| files.get(&own.path)).cloned();
        let texts = Texts::read(repo, &own, suspects, files).await;
        let mut search = Search { repo, texts, now: &own.new, target: &target };
        let base = search.base(own.old.clone(), suspects).await?;
        // A change that both sides have merges as it is.
        let is_needless =
            history.visited.is_empty() && search.has(&target, &own.old, &base).await?;
        if base != own.old && !is_needless {
            corrections.push((own.path, base));
        }
    }
    Ok(corrections)
}

/// The files of `anchor` with these corrections, as a tree.
pub(super) async fn corrected(
    repo: &Repository,
    anchor: &str,
    corrections: &[(PathBuf, Version)],
) -> Result<String> {
    let (scratch, _folder) = repo.with_scratch_index()?;
    scratch.run(&["read-tree", anchor]).await?;
    stage(&scratch, corrections).await?;
    scratch.run(&["write-tree"]).await
}

/// The commit or tree from which a worktree's own change leads to the tree `files`.
pub(crate) async fn real_base(
    worktree: &EnclosingWorktree,
    repo: &Repository,
    files: &str,
) -> Result<String> {
    let landed = worktree.managed.landed()?;
    let Some(branch) = &worktree.target else { return Ok(landed) };
    let Some(tip) = repo.tip(branch).await? else { return Ok(landed) };
    let merging = merge_heads(repo);
    if !merging.is_empty() {
        // The files already have what is being merged in.
        let args: Vec<_> =
            ["merge-base", &tip, "HEAD"].into_iter().chain(merging.lines()).collect();
        return Ok(repo.run_optional(&args).await?.unwrap_or(landed));
    }
    let Some(head) = repo.resolve("HEAD").await? else { return Ok(landed) };
    let target = Target { tip, branches: vec![branch.clone()] };
    let history = History::read(repo, &worktree.managed.branch, &head, landed, &target).await?;
    let corrections = corrections(repo, &history, files, &target.tip).await?;
    if corrections.is_empty() {
        return Ok(history.anchor);
    }
    corrected(repo, &history.anchor, &corrections).await
}

/// For each file, the changes to try, in order.
async fn suspects(repo: &Repository, history: &History) -> Result<BTreeMap<PathBuf, Vec<Suspect>>> {
    let mut suspects = BTreeMap::<_, Vec<_>>::new();
    let mut add = |diff: FileDiff, is_visited, there| {
        suspects.entry(diff.path.clone()).or_default().push(Suspect { diff, is_visited, there });
    };
    let anchor = [history.anchor.as_str()];
    let visited: Vec<_> = history.visited.iter().map(String::as_str).collect();
    for commit in &visited {
        let lost = FileDiff::of_commits(repo, &anchor, &[commit]).await?;
        if lost.is_empty() {
            continue;
        }
        // A file that is the same there has lost nothing, though its commits were rewritten.
        let differing = FileDiff::between(repo, &history.anchor, commit).await?;
        let versions: HashMap<_, _> = differing.into_iter().map(|it| (it.path, it.new)).collect();
        for diff in lost.into_iter().rev() {
            if let Some(there) = versions.get(&diff.path) {
                add(diff.reversed(), true, Some(there.clone()));
            }
        }
    }
    for gained in FileDiff::of_commits(repo, &visited, &anchor).await? {
        add(gained, true, None);
    }
    // `git merge --squash`, `git cherry-pick` and `git restore` take files and leave no trace.
    let recent: Vec<_> = history.recent_tips.iter().map(String::as_str).collect();
    let mut known: Vec<_> = history.earlier_tips.iter().map(String::as_str).collect();
    known.push(&history.start);
    for taken in FileDiff::of_commits(repo, &recent, &known).await? {
        add(taken, false, None);
    }
    Ok(suspects)
}

/// The search for one file's base.
struct Search<'a> {
    repo: &'a Repository,
    texts: Texts,
    /// As the worktree has it.
    now: &'a Version,
    target: &'a Version,
}

impl Search<'_> {
    async fn base(&mut self, mut base: Version, suspects: &[Suspect]) -> Result<Version> {
        for Suspect { diff, is_visited, there } in suspects {
            if base == *self.now {
                break;
            }
            let is_exact = diff.new == *self.now && (*is_visited || diff.old == base);
            if !is_exact && !self.texts.shows_any(diff, &base, self.now) {
                continue;
            }
            if let Some(there) = there
                && self.was_never_lost(there, diff).await?
            {
                continue;
            }
            let moved = match merge(self.repo, &diff.old, &base, &diff.new).await? {
                Some(moved) => moved,
                // The earlier changes that this one builds on did not show by themselves.
                None if *is_visited => diff.new.clone(),
                None => continue,
            };
            if moved != base && self.is_shown(&base, &moved, *is_visited).await? {
                base = moved;
            }
        }
        Ok(base)
    }

    /// Whether `there` still has the change that `loss` undoes, from a rewritten commit. If the
    /// worktree lacks that change, it has removed it itself.
    async fn was_never_lost(&self, there: &Version, loss: &FileDiff) -> Result<bool> {
        if loss.new.is_none() {
            return Ok(there.is_some());
        }
        self.has(there, &loss.new, &loss.old).await
    }

    /// Whether to take it that the file has the change from `base` to `moved`.
    async fn is_shown(
        &mut self,
        base: &Version,
        moved: &Version,
        is_visited: bool,
    ) -> Result<bool> {
        if self.has(self.now, base, moved).await? {
            return Ok(true);
        }
        if !is_visited || self.has(self.now, moved, base).await? {
            return Ok(false);
        }
        // The worktree has edited at or beside the change. If all its lines are there, it has it.
        self.texts.load(self.repo, &[base, moved]).await;
        if self.texts.shows_all(base, moved, self.now) {
            return Ok(true);
        }
        // Otherwise the base is what the target is not, so that the merge reports a conflict.
        self.has(self.target, moved, base).await
    }

    /// Whether `file` has all of the change from `old` to `new`, so that merging it does nothing.
    async fn has(&self, file: &Version, old: &Version, new: &Version) -> Result<bool> {
        Ok(merge(self.repo, old, file, new).await?.as_ref() == Some(file))
    }
}

/// The file with both sides' changes to `base`. `None` if they conflict.
pub(super) async fn merge(
    repo: &Repository,
    base: &Version,
    ours: &Version,
    theirs: &Version,
) -> Result<Option<Version>> {
    if ours == base || ours == theirs {
        return Ok(Some(theirs.clone()));
    }
    if theirs == base {
        return Ok(Some(ours.clone()));
    }
    let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs) else { return Ok(None) };
    Ok(combine(repo, base, ours, theirs).await?.map(Some))
}

/// How often each line occurs in some versions of a file. That rules most changes out without the
/// processes that a merge takes.
struct Texts {
    /// By the id of the content.
    counts: HashMap<String, HashMap<String, usize>>,
    /// What comes before each content in git's output. No file can hold the id of its own tree.
    separator: String,
}

impl Texts {
    async fn read(repo: &Repository, own: &FileDiff, suspects: &[Suspect], tree: &str) -> Self {
        let mut texts = Self { counts: HashMap::new(), separator: format!("{tree}:") };
        let diffs = suspects.iter().map(|suspect| &suspect.diff).chain([own]);
        let versions: Vec<_> = diffs.flat_map(|diff| [&diff.old, &diff.new]).collect();
        texts.load(repo, &versions).await;
        texts
    }

    async fn load(&mut self, repo: &Repository, versions: &[&Version]) {
        let mut ids = String::new();
        for entry in versions.iter().copied().flatten() {
            if ![LINK, SUBMODULE].contains(&entry.mode) && !self.counts.contains_key(&entry.id) {
                self.counts.insert(entry.id.clone(), HashMap::new());
                ids += &format!("{}\n", entry.id);
            }
        }
        if ids.is_empty() {
            return;
        }
        let batch = format!("--batch={}%(objectname)", self.separator);
        // Files that are too large to read are compared only as wholes.
        let Ok(output) = repo.run_with_stdin(&["cat-file", &batch], &ids).await else { return };
        // Git ends each content with a line break, of which the last has been trimmed.
        for part in format!("\n{output}").split(&format!("\n{}", self.separator)) {
            let mut lines = part.lines();
            let Some(counts) = lines.next().and_then(|id| self.counts.get_mut(id)) else {
                continue;
            };
            for line in lines {
                *counts.entry(line.to_owned()).or_default() += 1;
            }
        }
    }

    fn of(&self, version: &Version) -> Option<&HashMap<String, usize>> {
        self.counts.get(&version.as_ref()?.id)
    }

    fn count(&self, version: &Version, line: &str) -> usize {
        self.of(version).and_then(|counts| counts.get(line)).copied().unwrap_or_default()
    }

    /// The lines that `more` has more often than `fewer`.
    fn surplus<'t>(&'t self, more: &Version, fewer: &'t Version) -> impl Iterator<Item = &'t str> {
        let lines = self.of(more).into_iter().flatten();
        lines.filter(|(line, count)| **count > self.count(fewer, line)).map(|(line, _)| &line[..])
    }

    /// Whether `now` has gained a line that `diff` adds, or lost one that it removes.
    fn shows_any(&self, diff: &FileDiff, base: &Version, now: &Version) -> bool {
        let mut added = self.surplus(&diff.new, &diff.old);
        let mut removed = self.surplus(&diff.old, &diff.new);
        added.any(|line| self.count(now, line) > self.count(base, line))
            || removed.any(|line| self.count(now, line) < self.count(base, line))
    }

    /// Whether `now` has every line that `moved` adds, of which there are some, and none that it
    /// removes.
    fn shows_all(&self, base: &Version, moved: &Version, now: &Version) -> bool {
        let added: Vec<_> = self.surplus(moved, base).collect();
        !added.is_empty()
            && added.iter().all(|line| self.count(now, line) >= self.count(moved, line))
            && self
                .surplus(base, moved)
                .all(|line| self.count(now, line) <= self.count(moved, line))
    }
}
