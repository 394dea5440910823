//! What the reflogs say of where a worktree's files came from.
//!
//! A branch's history can be believed for as long as `HEAD` has moved only by commands that move the
//! files too, such as a merge or a rebase. `git reset --soft main` is not one: it claims the target's
//! new commits without their files. From then on only the files can tell, which is `base.rs`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::file_diff::range;
use crate::repository::{Branch, Repository};

/// In `HEAD`'s reflog, with a commit's id: the files are now that commit's and the worktree's own.
pub(super) const BASED_ON: &str = "smithers: based on ";
/// In `HEAD`'s reflog: the files are back as they were when `HEAD` was last here.
pub(super) const RESTORED: &str = "smithers: restore";

/// A copy of an older commit is taken for an own one, which only adds its message to the others.
const MOST_COMMITS_COMPARED: &str = "--max-count=1000";

/// The message in the target's reflog for a landing of `branch`.
pub(crate) fn landing_message(branch: &Branch) -> String {
    format!("smithers: merge {branch}")
}

/// The branch that a worktree's change is applied to.
pub(crate) struct Target {
    pub tip: String,
    /// The local branches whose commits, present and past, are others' work.
    pub branches: Vec<Branch>,
}

pub(super) struct History {
    /// The commit that the files were last recorded to be based on.
    pub start: String,
    /// The newest of others' commits whose files the worktree has surely had.
    pub anchor: String,
    /// Others' commits that `HEAD` has been on top of since, with or without their files.
    pub visited: BTreeSet<String>,
    /// The target's tips since the worktree was made, from which files may have been taken.
    pub recent_tips: Vec<String>,
    /// Its tip before that, and what this branch has landed on it.
    pub earlier_tips: Vec<String>,
    /// The branch's own commits but for merges, oldest first.
    pub commits: Vec<OwnCommit>,
    /// Where a step last moved the target itself, by having it checked out in the worktree.
    pub unchecked: Option<UncheckedMove>,
}

pub(super) struct UncheckedMove {
    pub branch: String,
    pub commit: String,
}

#[derive(Clone)]
pub(super) struct OwnCommit {
    pub id: String,
    pub parents: Vec<String>,
    pub tree: String,
    /// The name, the address and the date.
    pub author: [String; 3],
    pub message: String,
}

#[derive(Default)]
struct ReflogEntry {
    reference: String,
    commit: String,
    /// In seconds since the Unix epoch.
    time: u64,
    message: String,
}

impl History {
    /// `landed` is the commit that the worktree's record says it is based on.
    pub async fn read(
        repo: &Repository,
        branch: &Branch,
        head: &str,
        landed: String,
        target: &Target,
    ) -> Result<Self> {
        let (of_head, of_target) = read_reflogs(repo, &target.branches).await?;
        let (start, mut moves) = moves_since_base(of_head, landed);
        let unchecked = unchecked_move(&moves, &of_target);
        moves.push(ReflogEntry { commit: head.to_owned(), ..ReflogEntry::default() });
        let (recent_tips, earlier_tips) = split_tips(repo, branch, of_target);

        let mut others = vec![start.as_str(), target.tip.as_str()];
        others.extend(recent_tips.iter().map(String::as_str));
        let own = match Graph::read(repo, &moves, &others).await {
            Err(_) if repo.resolve(&start).await?.is_none() => bail!(
                "the commit that `{branch}` began from has been pruned, so its own change cannot \
                 be told from what was removed from the history; take what you need from `{}` by \
                 hand, and start again",
                repo.dir.display()
            ),
            own => own?,
        };

        let mut anchor = start.clone();
        let mut visited = BTreeSet::new();
        let mut previous = BTreeSet::from([start.clone()]);
        for entry in &moves {
            let bases = own.bases_of(&entry.commit);
            if bases == previous {
                continue;
            }
            let newest = newest_of(repo, &bases).await?;
            previous = bases;
            match &newest[..] {
                [only] if *only == anchor => {}
                [only]
                    if visited.is_empty()
                        && moves_files(&entry.message)
                        && repo.is_ancestor(&anchor, only).await? =>
                {
                    anchor = only.clone();
                }
                // An orphan has no history to believe.
                [] => _ = visited.insert(anchor.clone()),
                _ => visited.extend(newest),
            }
        }
        let commits = own.commits_of(head);
        Ok(Self { start, anchor, visited, recent_tips, earlier_tips, commits, unchecked })
    }

    /// Takes out of [`Self::commits`] the copies of others' commits, as a rebase or a pick makes them.
    pub async fn forget_copies(&mut self, repo: &Repository) -> Result<()> {
        let mut tips = vec![self.start.as_str()];
        tips.extend(self.recent_tips.iter().map(String::as_str));
        let others = read_commits(repo, &[MOST_COMMITS_COMPARED], &range(&tips, &[])).await?;
        self.commits.retain(|own| {
            !others.iter().any(|other| other.author == own.author && other.message == own.message)
        });
        Ok(())
    }
}

/// A command that moves a branch through `HEAD` writes the same entry to the reflogs of both.
fn unchecked_move(of_head: &[ReflogEntry], of_target: &[ReflogEntry]) -> Option<UncheckedMove> {
    let is_shared = |entry: &&ReflogEntry| {
        of_head.iter().any(|own| {
            own.time == entry.time && own.commit == entry.commit && own.message == entry.message
        })
    };
    // The entry with which a worktree begins has no message.
    let entry = of_target.iter().filter(|entry| !entry.message.is_empty()).rfind(is_shared)?;
    let branch = entry.reference.trim_start_matches("refs/heads/").to_owned();
    Some(UncheckedMove { branch, commit: entry.commit.clone() })
}

/// Whether the command with this reflog message gave the files what it gave the history.
fn moves_files(message: &str) -> bool {
    let commands = ["checkout:", "commit", "merge ", "pull", "rebase", "smithers: commit"];
    commands.iter().any(|command| message.starts_with(command))
        && !message.contains("'ours' strategy")
}

/// The entries of `HEAD` and of `branches`, each oldest first.
async fn read_reflogs(
    repo: &Repository,
    branches: &[Branch],
) -> Result<(Vec<ReflogEntry>, Vec<ReflogEntry>)> {
    let references: Vec<_> = branches.iter().map(Branch::reference).collect();
    let format = "--format=%H %gD %gs";
    let mut args = vec!["log", "--walk-reflogs", "--ignore-missing", "--date=unix", format, "HEAD"];
    args.extend(references.iter().map(String::as_str));
    args.push("--");

    let mut of_head = Vec::new();
    let mut of_branches = Vec::new();
    for line in repo.run(&args).await?.lines().rev() {
        let mut fields = line.splitn(3, ' ');
        let (Some(commit), Some(selector)) = (fields.next(), fields.next()) else { continue };
        let Some((reference, time)) = selector.rsplit_once("@{") else { continue };
        let entry = ReflogEntry {
            reference: reference.to_owned(),
            commit: commit.to_owned(),
            time: time.trim_end_matches('}').parse().unwrap_or_default(),
            message: fields.next().unwrap_or_default().to_owned(),
        };
        if reference == "HEAD" { of_head.push(entry) } else { of_branches.push(entry) }
    }
    Ok((of_head, of_branches))
}

/// The newest base that is on record, and the moves of `HEAD` since then that were not taken back.
fn moves_since_base(entries: Vec<ReflogEntry>, landed: String) -> (String, Vec<ReflogEntry>) {
    let mut moves: Vec<ReflogEntry> = Vec::new();
    for entry in entries {
        if entry.message.starts_with(RESTORED)
            && let Some(last_here) = moves.iter().rposition(|it| it.commit == entry.commit)
        {
            moves.truncate(last_here + 1);
        } else {
            moves.push(entry);
        }
    }
    for (index, entry) in moves.iter().enumerate().rev() {
        // The second is how version 0.1 marks a landing.
        let base = match entry.message.strip_prefix(BASED_ON) {
            Some(base) => base.to_owned(),
            None if entry.message == "smithers: landed" => entry.commit.clone(),
            None => continue,
        };
        return (base, moves.split_off(index));
    }
    (landed, moves)
}

/// Gives [`History::recent_tips`] and [`History::earlier_tips`].
fn split_tips(
    repo: &Repository,
    branch: &Branch,
    entries: Vec<ReflogEntry>,
) -> (Vec<String>, Vec<String>) {
    // Git writes this file once, when it makes the worktree.
    let made = repo.git_dir.join("commondir").metadata().and_then(|file| file.modified());
    let made = made.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let made = made.unwrap_or_default().as_secs();

    let mut recent = Vec::new();
    let mut earlier = Vec::new();
    let mut last_before = None;
    for entry in entries {
        if entry.time < made {
            last_before = Some(entry.commit);
        } else if entry.message == landing_message(branch) {
            earlier.push(entry.commit);
        } else {
            recent.push(entry.commit);
        }
    }
    earlier.extend(last_before);
    (recent, earlier)
}

/// Those of `commits` that no other of them has in its history.
async fn newest_of(repo: &Repository, commits: &BTreeSet<String>) -> Result<Vec<String>> {
    if commits.len() < 2 {
        return Ok(commits.iter().cloned().collect());
    }
    let mut args = vec!["merge-base", "--independent"];
    args.extend(commits.iter().map(String::as_str));
    Ok(repo.run(&args).await?.lines().map(str::to_owned).collect())
}

/// The commits of `range`, with parents before their children.
async fn read_commits(repo: &Repository, options: &[&str], range: &str) -> Result<Vec<OwnCommit>> {
    let format = "--format=%H%n%P%n%T%n%an%n%ae%n%aI%n%B";
    let args = [&["log", "--stdin", "--topo-order", "--reverse", "-z", format], options].concat();
    let mut commits = Vec::new();
    for record in repo.run_with_stdin(&args, range).await?.split_terminator('\0') {
        let fields: Vec<_> = record.splitn(7, '\n').collect();
        let [id, parents, tree, name, address, date, message] = fields[..] else {
            bail!("git listed something unexpected");
        };
        commits.push(OwnCommit {
            id: id.to_owned(),
            parents: parents.split_whitespace().map(str::to_owned).collect(),
            tree: tree.to_owned(),
            author: [name, address, date].map(str::to_owned),
            message: message.trim().to_owned(),
        });
    }
    Ok(commits)
}

/// The commits that `HEAD` has had and the target never has.
struct Graph {
    /// Parents come before their children.
    commits: Vec<OwnCommit>,
    positions: HashMap<String, usize>,
}

impl Graph {
    async fn read(repo: &Repository, moves: &[ReflogEntry], others: &[&str]) -> Result<Self> {
        let tips: Vec<_> = moves.iter().map(|entry| entry.commit.as_str()).collect();
        let commits = read_commits(repo, &[], &range(&tips, others)).await?;
        let ids = commits.iter().map(|commit| commit.id.clone());
        Ok(Self { positions: ids.zip(0..).collect(), commits })
    }

    /// `tip`, the own commits in its history, and the parents of those.
    fn reach<'g>(&'g self, tip: &'g str) -> HashSet<&'g str> {
        let mut seen = HashSet::new();
        let mut open = vec![tip];
        while let Some(id) = open.pop() {
            if seen.insert(id)
                && let Some(&position) = self.positions.get(id)
            {
                open.extend(self.commits[position].parents.iter().map(String::as_str));
            }
        }
        seen
    }

    /// Others' commits that the own ones of `tip` are directly on top of.
    fn bases_of(&self, tip: &str) -> BTreeSet<String> {
        let others = self.reach(tip).into_iter().filter(|id| !self.positions.contains_key(*id));
        others.map(str::to_owned).collect()
    }

    fn commits_of(&self, tip: &str) -> Vec<OwnCommit> {
        let reached = self.reach(tip);
        let is_listed = |it: &&OwnCommit| reached.contains(it.id.as_str()) && it.parents.len() < 2;
        self.commits.iter().filter(is_listed).cloned().collect()
    }
}
