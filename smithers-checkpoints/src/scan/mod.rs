//! Bringing a private index up to date with a directory, and writing it as a tree.
//!
//! A scan that finds nothing changed starts no git.

mod folders;
mod forced;
mod indexed;
mod listing;
mod select;
mod stamp;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_db::engine::stable_hash;
use tempfile::TempDir;

use self::forced::ForcedFiles;
use self::listing::Cache;
use self::select::{Selection, select};
use crate::checkpoint::{Checkpoint, LeftOut, Reason};
use crate::copied::remove_copied;
use crate::git::{Git, items, path_of};
use crate::permissions::PrivatePaths;
use crate::store::{Store, write_if_different};
use crate::user_repository::{Head, UserRepository};

/// From this many files on, they go into one pack and not a file each.
const FILES_FOR_A_PACK: usize = 200;

/// Git compares each file of a pack with all before it, so a pack takes no more than this.
const MAX_FILES_IN_A_PACK: usize = 10_000;

/// Up to this many paths, syncing each object costs less than the folders that git makes for a batch.
const PATHS_SYNCED_SINGLY: usize = 3;

/// How often a file that changes while it is read is tried, before it is left out.
const READS_OF_A_FILE: u32 = 3;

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
    /// It is there only while it agrees with the index.
    cache: Option<Cache>,
    private_paths: PrivatePaths,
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
            private_paths: PrivatePaths::of(store, &root),
            cache: None,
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

    /// Git for storing the objects of this many changed paths.
    fn storing_git(&self, store: &Store, paths: usize) -> Result<Git> {
        // On macOS one full sync takes longer than any batch.
        if paths <= PATHS_SYNCED_SINGLY && cfg!(target_os = "linux") {
            return Ok(self.git(store)?.config("core.fsyncMethod", "fsync"));
        }
        self.git(store)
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
            self.continued = self.continued.take().or_else(|| self.newest.clone());
            for file in [self.index(), self.shared_index.clone()] {
                _ = fs::remove_file(file);
            }
        }
        scanned.with_context(|| format!("cannot take a checkpoint of `{}`", self.root.display()))
    }

    async fn try_scan(&mut self, store: &Store) -> Result<Checkpoint> {
        self.refresh_forced_files(store).await?;
        let cache = self.cache.take();
        let ((mut cache, mut listing), head) =
            tokio::try_join!(self.list(store, cache), self.head())?;

        remove_copied(&self.root, &mut listing.new);
        let own_files = store.own_files();
        let mut modes = listing.modes;
        let choose = move |cache: &mut Cache, root: &Path| {
            let selection = select(&own_files, root, listing.known, listing.new)?;
            let added = selection.added.iter().map(|file| file.path.clone()).collect();
            anyhow::Ok((cache.record(root, added), selection))
        };
        let (added_modes, mut selection) = cache.with(&self.root, choose).await??;
        modes.extend(added_modes);
        self.private_paths.add(modes)?;
        self.update_index(store, &mut selection).await?;
        let tree = self.write_tree(store, selection.added.len() + selection.removed.len()).await?;

        for path in &selection.removed {
            cache.indexed.remove(path);
        }
        for folder in &selection.large_folders {
            cache.folders.forget(folder);
        }
        cache.left_out = selection.left_out.iter().map(|it| it.path.clone().into()).collect();
        self.cache = Some(cache);
        self.large_folders.extend(selection.large_folders);

        let mut left_out = selection.left_out;
        let folders = [
            (&self.large_folders, Reason::LargeFolder),
            (&listing.unreadable_folders, Reason::Unreadable),
        ];
        for (paths, reason) in folders {
            left_out.extend(paths.iter().map(|path| LeftOut { path: path.into(), reason }));
        }
        left_out.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Checkpoint {
            tree,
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

    /// Frees the memory that makes the next scan quick.
    pub fn drop_cache(&mut self) {
        self.cache = None;
    }

    async fn head(&self) -> Result<Head> {
        match &self.repository {
            Some(repository) => repository.head().await,
            None => Ok(Head::default()),
        }
    }

    async fn refresh_forced_files(&mut self, store: &Store) -> Result<()> {
        let Some(repository) = &self.repository else { return Ok(()) };
        let mut forced = std::mem::take(&mut self.forced);
        forced.refresh(repository, || self.git(store)).await?;
        self.forced = forced;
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
        for files in selection.added.chunks(MAX_FILES_IN_A_PACK) {
            self.tree = None;
            let mut git = self.storing_git(store, files.len())?;
            if files.len() >= FILES_FOR_A_PACK {
                git = git.config("core.bigFileThreshold", "1").config("pack.compression", "1");
            }
            let git = git.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            git.input_paths(files.iter().map(|file| &file.path)).run().await?;
        }
        Ok(())
    }

    /// A step asks next what it changed, so for a few `paths` that is worked out at the same time.
    async fn write_tree(&mut self, store: &Store, paths: usize) -> Result<String> {
        if let Some(tree) = &self.tree {
            return Ok(tree.clone());
        }
        let old = self.newest.as_ref().filter(|_| paths < FILES_FOR_A_PACK);
        let write = self.storing_git(store, paths)?.args(["write-tree"]).line();
        let compare = async { store.diff_index(old?, &self.index()).await.ok() };
        let (tree, differences) = tokio::join!(write, compare);
        let tree = tree?;
        if let (Some(old), Some(differences)) = (old, differences) {
            store.remember_diff(old, &tree, differences);
        }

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
        self.refresh_forced_files(store).await?;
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
        let mut ignored: Vec<_> = items(&listed).map(path_of).collect();
        ignored.retain(|path| !self.forced.contains(path));
        if !ignored.is_empty() {
            self.cache = None;
        }
        self.remove(store, &ignored).await
    }
}
