//! Bringing a private index up to date with a directory, and writing it as a tree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, PathBuf};

use anyhow::{Context, Result};
use smithers_db::engine::stable_hash;
use tempfile::TempDir;

use crate::checkpoint::{Checkpoint, LeftOut, Reason};
use crate::git::{Git, items, path_of};
use crate::select::{Selection, is_behind_link, select};
use crate::store::{Store, write_if_different};
use crate::user_repository::{Head, IndexVersion, UserRepository};

/// From this many files on, they go into one pack and not a file each.
const FILES_FOR_A_PACK: usize = 200;

/// How often a file that changes while it is read is tried, before it is left out.
const READS_OF_A_FILE: u32 = 3;

/// Git does not look into a nested repository unless the index has a path in it. This one is put
/// there for one listing. It is never on disk, so the same scan removes it again.
const PLACEHOLDER: &str = ".smithers-placeholder";
const EMPTY_FILE: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

pub(crate) struct Scanner {
    root: PathBuf,
    repository: Option<UserRepository>,
    /// Holds this process's own index, so that no lock of git's can outlast a kill.
    scratch: TempDir,
    /// Where the next process finds a copy of that index.
    shared_index: PathBuf,
    /// The ignore rules from outside the directory. They are read once, so no step can change them.
    excludes: u64,
    ignores_case: bool,
    /// The tree that the index holds, unless the index has changed since that was written.
    tree: Option<String>,
    /// The tree of the newest checkpoint.
    newest: Option<String>,
    /// A tree whose files the next scan must look at, although the index may have lost them.
    continued: Option<String>,
    forced: ForcedFiles,
    /// These stay left out, so that they are not listed again at each scan.
    large_folders: Vec<PathBuf>,
}

/// The files that the user's repository tracks although its rules ignore them.
#[derive(Default)]
struct ForcedFiles {
    paths: BTreeSet<PathBuf>,
    hash: u64,
    /// Of the user's index, when they were listed.
    version: IndexVersion,
    /// Those that the private index is known to have. No listing names the others.
    indexed: BTreeSet<PathBuf>,
}

/// What may differ from the index.
#[derive(Default)]
struct Listing {
    /// Paths that the index has.
    known: Vec<PathBuf>,
    new: Vec<PathBuf>,
    nested_repositories: Vec<PathBuf>,
    unreadable_folders: Vec<PathBuf>,
}

impl Scanner {
    pub async fn open(
        store: &Store,
        root: PathBuf,
        repository: Option<UserRepository>,
    ) -> Result<Self> {
        let (rules, ignores_case) = match &repository {
            Some(repository) => tokio::try_join!(repository.excludes(), repository.ignores_case())?,
            None => (Vec::new(), cfg!(target_os = "macos")),
        };
        let excludes = stable_hash(&String::from_utf8_lossy(&rules));
        write_if_different(&store.excludes_file(excludes), &rules, store.scratch())?;

        let scratch = TempDir::new_in(store.scratch())?;
        let shared_index =
            store.dir().join(format!("indexes/{:016x}", stable_hash(&root.to_string_lossy())));
        // Git replaces an index and never writes into one, so a link is as good as a copy. Without
        // one, every file is read again.
        _ = fs::hard_link(&shared_index, scratch.path().join("index"));
        Ok(Self {
            root,
            repository,
            scratch,
            shared_index,
            excludes,
            ignores_case,
            tree: None,
            newest: None,
            continued: None,
            forced: ForcedFiles::default(),
            large_folders: Vec::new(),
        })
    }

    fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    fn git(&self, store: &Store) -> Result<Git> {
        Ok(store
            .git_with_work_tree(&self.root)?
            .env("GIT_INDEX_FILE", self.index())
            .config("core.excludesFile", store.excludes_file(self.excludes))
            .config("core.ignoreCase", self.ignores_case.to_string()))
    }

    pub async fn scan(&mut self, store: &Store) -> Result<Checkpoint> {
        // A scan that was dropped half-way has had its git killed.
        _ = fs::remove_file(self.index().with_extension("lock"));
        let scanned = self.try_scan(store).await;
        if let Ok(checkpoint) = &scanned {
            self.newest = Some(checkpoint.tree.clone());
            self.continued = None;
        } else {
            // The index may be what is damaged, and starting without one costs only time.
            self.tree = None;
            self.forced.indexed.clear();
            self.continued = self.continued.take().or_else(|| self.newest.clone());
            for file in [self.index(), self.shared_index.clone()] {
                _ = fs::remove_file(file);
            }
        }
        scanned.with_context(|| format!("cannot take a checkpoint of `{}`", self.root.display()))
    }

    async fn try_scan(&mut self, store: &Store) -> Result<Checkpoint> {
        self.refresh_forced_files().await?;
        let (mut listing, head) = tokio::try_join!(self.list(store), self.head())?;
        let mut entered = BTreeSet::new();
        while listing.nested_repositories.iter().any(|nested| !entered.contains(nested)) {
            self.enter(store, &listing.nested_repositories).await?;
            entered.extend(listing.nested_repositories);
            listing = self.list(store).await?;
        }
        let forced = self.forced.paths.difference(&self.forced.indexed);
        listing.new.extend(forced.filter(|path| !is_behind_link(&self.root, path)).cloned());
        let lost = self.lost_files(store).await?;
        if !lost.is_empty() {
            listing.new.retain(|path| !lost.contains(path));
            listing.known.extend(lost);
        }

        let mut selection = select(store, &self.root, listing.known, listing.new)?;
        self.update_index(store, &mut selection).await?;
        self.note_forced_files(&selection);
        self.large_folders.extend(selection.large_folders);

        let mut left_out = selection.left_out;
        let folders = [
            (&self.large_folders, Reason::LargeFolder),
            (&listing.unreadable_folders, Reason::Unreadable),
        ];
        for (paths, reason) in folders {
            left_out.extend(paths.iter().map(|path| LeftOut { path: path.into(), reason }));
        }
        Ok(Checkpoint {
            tree: self.write_tree(store).await?,
            head: head.commit,
            branch: head.branch,
            left_out,
            excludes: self.excludes,
            forced: self.forced.hash,
        })
    }

    pub fn continue_from(&mut self, checkpoint: &Checkpoint) {
        self.continued = Some(checkpoint.tree.clone());
    }

    /// The files of the continued tree that the index lacks. No listing names those that are ignored.
    async fn lost_files(&self, store: &Store) -> Result<BTreeSet<PathBuf>> {
        let Some(tree) = &self.continued else { return Ok(BTreeSet::new()) };
        let args = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=D"];
        let git = self.git(store)?.args(args).args(["--end-of-options", tree, "--"]);
        // It fails if the tree is gone, and then nothing can be compared with that anyway.
        Ok(items(&git.listing().run_allowing(&[0, 128]).await?.stdout).map(path_of).collect())
    }

    async fn head(&self) -> Result<Head> {
        match &self.repository {
            Some(repository) => repository.head().await,
            None => Ok(Head::default()),
        }
    }

    async fn refresh_forced_files(&mut self) -> Result<()> {
        let Some(repository) = &self.repository else { return Ok(()) };
        let version = repository.index_version();
        if version != self.forced.version {
            let paths = repository.forced_files().await?;
            self.forced.hash =
                if paths.is_empty() { 0 } else { stable_hash(&format!("{paths:?}")) };
            self.forced.paths = paths;
            self.forced.version = version;
        }
        Ok(())
    }

    fn note_forced_files(&mut self, selection: &Selection) {
        for path in &selection.removed {
            self.forced.indexed.remove(path);
        }
        let added = selection.added.iter().filter(|file| self.forced.paths.contains(&file.path));
        self.forced.indexed.extend(added.map(|file| file.path.clone()));
    }

    async fn list(&self, store: &Store) -> Result<Listing> {
        let changed = self.git(store)?.args(["diff-files", "-z", "--name-only"]).listing();
        // Without a `.gitignore` that ignores itself, a checkpoint could not tell what it ignored.
        let rules = ["--exclude-standard", "--exclude=!.gitignore"];
        let mut others =
            self.git(store)?.args(["ls-files", "-z", "--others"]).args(rules).args(["--", "."]);
        for folder in &self.large_folders {
            let mut pathspec = std::ffi::OsString::from(":(exclude,literal)");
            pathspec.push(folder);
            others = others.args([pathspec]);
        }
        let (changed, others) =
            tokio::try_join!(changed.run(), others.listing().run_allowing(&[0]))?;

        let mut listing =
            Listing { known: items(&changed).map(path_of).collect(), ..Listing::default() };
        for item in items(&others.stdout) {
            match item.strip_suffix(b"/") {
                Some(folder) => listing.nested_repositories.push(path_of(folder)),
                None => listing.new.push(path_of(item)),
            }
        }
        listing.unreadable_folders =
            others.stderr.split(|byte| *byte == b'\n').filter_map(unreadable_folder).collect();
        Ok(listing)
    }

    /// Makes the next listing look into these nested repositories.
    async fn enter(&mut self, store: &Store, folders: &[PathBuf]) -> Result<()> {
        let mut entries = Vec::new();
        for folder in folders {
            entries.extend(format!("100644 {EMPTY_FILE}\t").bytes());
            entries.extend(folder.join(PLACEHOLDER).as_os_str().as_encoded_bytes());
            entries.push(0);
        }
        self.tree = None;
        self.git(store)?.args(["update-index", "-z", "--index-info"]).input(entries).run().await?;
        Ok(())
    }

    async fn update_index(&mut self, store: &Store, selection: &mut Selection) -> Result<()> {
        let mut reads = 0;
        loop {
            self.remove(store, &selection.removed).await?;
            let Err(error) = self.add(store, selection).await else { return Ok(()) };
            reads += 1;
            let leaves_out_changed = reads >= READS_OF_A_FILE;
            if !selection.look_again(&self.root, leaves_out_changed) || reads >= 2 * READS_OF_A_FILE
            {
                return Err(error);
            }
            // A git that a shrinking file has crashed leaves this behind.
            _ = fs::remove_file(self.index().with_extension("lock"));
        }
    }

    async fn remove(&mut self, store: &Store, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            self.tree = None;
            let git = self.git(store)?.args(["update-index", "--force-remove", "-z", "--stdin"]);
            git.input_paths(paths).run().await?;
        }
        Ok(())
    }

    async fn add(&mut self, store: &Store, selection: &Selection) -> Result<()> {
        if selection.added.is_empty() {
            return Ok(());
        }
        self.tree = None;
        let mut git = self.git(store)?;
        if selection.added.len() >= FILES_FOR_A_PACK {
            git = git.config("core.bigFileThreshold", "1").config("pack.compression", "1");
        }
        let git = git.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        git.input_paths(selection.added.iter().map(|file| &file.path)).run().await?;
        Ok(())
    }

    async fn write_tree(&mut self, store: &Store) -> Result<String> {
        if let Some(tree) = &self.tree {
            return Ok(tree.clone());
        }
        let tree = self.git(store)?.args(["write-tree"]).line().await?;
        let link = self.scratch.path().join("link");
        // Sharing the index only saves the next process time.
        if fs::hard_link(self.index(), &link).is_ok() {
            _ = fs::rename(&link, &self.shared_index);
            _ = fs::remove_file(&link);
        }
        Ok(self.tree.insert(tree).clone())
    }

    pub async fn forget_ignored_files(&mut self, store: &Store) -> Result<()> {
        if !self.index().exists() {
            return Ok(());
        }
        self.refresh_forced_files().await?;
        let listed = self
            .git(store)?
            .args([
                "ls-files",
                "-z",
                "--cached",
                "--ignored",
                "--exclude-standard",
                "--exclude=!.gitignore",
            ])
            .run()
            .await?;
        let (forced, ignored): (Vec<_>, Vec<_>) =
            items(&listed).map(path_of).partition(|path| self.forced.paths.contains(path));
        self.forced.indexed = forced.into_iter().collect();
        self.remove(store, &ignored).await
    }
}

/// The folder that a line of git's standard error says it could not open.
fn unreadable_folder(line: &[u8]) -> Option<PathBuf> {
    let rest = line.strip_prefix(b"warning: could not open directory '")?;
    let end = rest.windows(3).rposition(|window| window == b"': ")?;
    let (folder, cause) = (path_of(&rest[..end]), &rest[end + 3..]);
    if matches!(cause, b"No such file or directory" | b"Not a directory") {
        return None;
    }
    // The top folder is the empty path, with which every other begins.
    Some(folder.components().filter(|part| *part != Component::CurDir).collect())
}
