//! A worker's own folder: its identity, the objects that it has fetched, and its checkouts.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use smithers_agents::Env;
use smithers_agents::process::Supervision;
use smithers_db::engine::{lock_within, stable_hash};
use smithers_git::Git;
use tokio::sync::Mutex;

use crate::limits::FOLDER_WAIT;
use crate::message::{is_random_name, random_name};

pub(super) struct WorkerFolder {
    path: PathBuf,
    /// The worker's name. It outlasts a restart, as the agents' conversations do.
    pub worker: String,
    /// The steps' watchdogs hold it too.
    pub lock: Arc<File>,
    creating: Mutex<()>,
}

impl WorkerFolder {
    pub async fn take(path: Option<PathBuf>, queue: &str) -> Result<Self> {
        let path = match path {
            Some(path) => path,
            None => default_path(queue)?,
        };
        let unusable = || format!("`{}` cannot be used; name another with `--dir`", path.display());
        fs::create_dir_all(&path).with_context(unusable)?;
        let identity = path.join("worker");
        let is_foreign = |entry: fs::DirEntry| entry.file_name() != "lock";
        if !identity.exists() && fs::read_dir(&path)?.flatten().any(is_foreign) {
            bail!("`{}` holds files that are not a worker's; name an empty folder", path.display());
        }
        let mut options = File::options();
        // It lists the processes that the last worker may have left running.
        options.read(true).write(true).create(true).truncate(false);
        let lock = options.open(path.join("lock")).with_context(unusable)?;
        if !lock_within(&lock, FOLDER_WAIT).await.with_context(unusable)? {
            bail!("another worker is using `{}`; give each its own `--dir`", path.display());
        }
        let worker = fs::read_to_string(&identity).ok().filter(|name| is_random_name(name));
        let worker = worker.unwrap_or_else(random_name);
        fs::write(&identity, &worker).with_context(unusable)?;
        remove(path.join("steps")).await;
        let path = path.canonicalize()?;
        Ok(Self { path, worker, lock: Arc::new(lock), creating: Mutex::default() })
    }

    /// The bare repository that keeps what was fetched from `url`.
    pub async fn store(&self, url: &str, supervision: Supervision) -> Result<Git> {
        let path = self.path.join(format!("objects/{:016x}", stable_hash(url)));
        let mut git = Git::new(path, supervision);
        let _guard = self.creating.lock().await;
        if !git.dir.join("objects").exists() {
            fs::create_dir_all(&git.dir)?;
            git.run(&["init", "--quiet", "--bare", "--template="]).await?;
        }
        git.env = git.env.set("GIT_DIR", ".");
        Ok(git)
    }

    /// Makes the empty folder for a checkout.
    pub fn create_checkout(&self, checkout: &str) -> Result<PathBuf> {
        ensure!(is_random_name(checkout), "{checkout:?} cannot name a checkout");
        let path = self.path.join("steps").join(checkout);
        fs::create_dir_all(self.path.join("steps"))?;
        fs::create_dir(&path).context("an earlier turn of the conversation is still running")?;
        Ok(path)
    }
}

fn default_path(queue: &str) -> Result<PathBuf> {
    let data = Env::default().config_dir("XDG_DATA_HOME", ".local/share");
    let data = data.context("HOME is not set; name a folder with `--dir`")?;
    Ok(data.join(format!("smithers/workers/{:016x}", stable_hash(queue))))
}

/// What cannot be removed now is tried again at the next start.
pub(super) async fn remove(path: PathBuf) {
    _ = tokio::task::spawn_blocking(|| fs::remove_dir_all(path)).await;
}
