//! Confining a process with bubblewrap.
//!
//! | Module | Job |
//! |---|---|
//! | `bubblewrap` | Finds and tries the program, and words its arguments |
//! | `named` | Checks the paths that the author names |
//! | `mounts` | What a process may do with each path |
//! | `layout` | Decides that for one process |
//! | `repository` | The parts of git's folders that a commit needs, and those that name programs |
//! | `placeholders` | Stands in for guarded files that do not exist, as only those that do can be mounted |
//! | `scan`, `watch` | Find the settings that programs would obey outside, and set new ones aside |

mod bubblewrap;
mod layout;
mod mounts;
mod named;
mod placeholders;
mod repository;
mod scan;
mod watch;

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::layout::{Layout, TEMP_DIR};
use self::repository::Repository;
pub use self::scan::AGENT_SETTINGS;
use crate::{Env, ProcessError};

/// What a confined process may reach, besides its directory and a temporary one.
///
/// A `<Sandbox>` puts one in the [`Supervision`](crate::Supervision) of the steps below it, and
/// every process that is started with that is confined.
#[derive(Clone, Debug)]
pub struct Confinement {
    bubblewrap: PathBuf,
    /// The directory in which the sandbox was entered.
    root: PathBuf,
    writable: Vec<PathBuf>,
    /// A relative path is hidden in the directory of each process.
    hidden: Vec<PathBuf>,
    has_network: bool,
    /// The run's database.
    database: Option<PathBuf>,
    agent_cli: Option<AgentCli>,
    notices: Arc<Mutex<Vec<String>>>,
}

/// What a `<Sandbox>` asks for. Paths may be relative to `dir`, or begin with `~`.
#[doc(hidden)]
#[derive(Debug)]
pub struct ConfinementRequest {
    pub dir: PathBuf,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub has_network: bool,
    pub database: Option<PathBuf>,
}

/// What an agent's CLI needs that its shell must not have. The CLI also has the network.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct AgentCli {
    /// Its own folders, with its login and its conversations.
    pub writable: Vec<PathBuf>,
    /// Files that it only reads, even if they are in those folders.
    pub read_only: Vec<PathBuf>,
    /// The folder in its directory whose settings it reads again while it runs.
    pub live_settings: Option<&'static str>,
}

/// The words that confine a program which an agent's CLI runs.
#[doc(hidden)]
#[derive(Debug)]
pub struct ShellPrefix {
    pub start: Vec<String>,
    /// Between `start` and `end`, this flag and a path, given twice, make a hidden path readable.
    pub reveal: &'static str,
    pub end: Vec<String>,
}

impl Confinement {
    /// Fails unless this machine can enforce `request`, and `request` stays within `outer`.
    #[doc(hidden)]
    pub async fn new(
        request: ConfinementRequest,
        outer: Option<&Self>,
    ) -> Result<Self, ProcessError> {
        let mut confinement = match outer {
            Some(outer) => Self { writable: Vec::new(), ..outer.clone() },
            None => Self {
                bubblewrap: bubblewrap::find().await?,
                root: resolve(&request.dir),
                writable: Vec::new(),
                hidden: Vec::new(),
                has_network: request.has_network,
                database: request.database.as_deref().map(resolve),
                agent_cli: None,
                notices: Arc::default(),
            },
        };
        if request.has_network && !confinement.has_network {
            return Err(widens("the network"));
        }
        confinement.has_network = request.has_network;

        for path in &request.hidden {
            let path = expand_home(path)?;
            let notice = named::check_hidden(&path, &request.dir, &confinement.root).await?;
            confinement.notices.lock().extend(notice);
            confinement.hidden.push(request.dir.join(&path));
            confinement.hidden.push(path);
        }
        for name in &request.writable {
            let path = confinement.follow_links(&request.dir.join(expand_home(name)?))?;
            confinement.refuse_if_hidden(&path, &request.dir)?;
            if let Some(outer) = outer {
                let dir = resolve(&request.dir);
                if !outer.writable.iter().chain([&dir]).any(|wider| path.starts_with(wider)) {
                    return Err(widens(&format!("writing to `{}`", path.display())));
                }
            }
            if !path.exists() {
                named::create_writable(name, &path)?;
            }
            confinement.writable.push(path);
        }
        confinement.finish_abandoned_watches().await?;
        Ok(confinement)
    }

    /// Whether a confined process may use the network.
    pub fn has_network(&self) -> bool {
        self.has_network
    }

    /// What the user should be told of, since the last call.
    #[doc(hidden)]
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut *self.notices.lock())
    }

    /// The confinement of an agent's CLI, which must confine its shell further.
    #[doc(hidden)]
    pub fn for_agent_cli(&self, cli: AgentCli) -> Self {
        Self { agent_cli: Some(cli), ..self.clone() }
    }

    /// Fails unless an agent's CLI can make a sandbox of its own inside this one.
    #[doc(hidden)]
    pub async fn check_nesting(&self) -> Result<(), ProcessError> {
        bubblewrap::check_nesting(&self.bubblewrap).await
    }

    /// Whether the author has opened `path` to every process.
    #[doc(hidden)]
    pub fn is_writable(&self, path: &Path) -> bool {
        let path = resolve(path);
        self.writable.iter().any(|writable| path.starts_with(writable))
    }

    /// What a process may write to besides `dir` and the temporary folder. The sandbox keeps parts
    /// of these read-only.
    #[doc(hidden)]
    pub async fn other_writable_paths(&self, dir: &Path, env: &Env) -> Vec<PathBuf> {
        let mut paths = self.writable.clone();
        if let Some(repository) = Repository::holding(dir, env).await {
            paths.extend(repository.writable_paths());
        }
        paths
    }

    /// The words before a program that an agent's CLI runs, which take away the CLI's network and
    /// the `hidden` paths. The `readable` ones within those stay, and so does what the author has
    /// made writable.
    #[doc(hidden)]
    pub fn shell_prefix(&self, hidden: &[PathBuf], readable: &[PathBuf]) -> ShellPrefix {
        let arguments =
            bubblewrap::narrowing_arguments(self.has_network, hidden, readable, &self.writable);
        let mut start = vec![self.bubblewrap.display().to_string()];
        start.extend(arguments.iter().map(|argument| argument.to_string_lossy().into_owned()));
        let mounts_end = start.iter().position(|word| word == bubblewrap::SEAL || word == "--");
        let end = start.split_off(mounts_end.unwrap_or(start.len()));
        ShellPrefix { start, reveal: bubblewrap::READ, end }
    }

    /// `path` without links. It refuses a link that leads out of a folder in which an earlier step
    /// may have made it.
    fn follow_links(&self, path: &Path) -> Result<PathBuf, ProcessError> {
        for link in path.ancestors().filter(|ancestor| ancestor.is_symlink()) {
            let folder = resolve(link.parent().unwrap_or(link));
            let is_top = |top: &&Path| *top == self.root || top.join(".git").exists();
            if let Some(top) = folder.ancestors().find(is_top)
                && !resolve(link).starts_with(top)
            {
                return Err(ProcessError::Sandbox(format!(
                    "`{}` is a link that leads out of `{}`, so the sandbox will not make it \
                     writable; name the folder that it leads to, if you trust it",
                    link.display(),
                    top.display()
                )));
            }
        }
        Ok(resolve(path))
    }

    fn hidden_paths(&self, dir: &Path) -> Vec<PathBuf> {
        self.hidden.iter().map(|path| resolve(&dir.join(path))).collect()
    }

    fn refuse_if_hidden(&self, path: &Path, dir: &Path) -> Result<(), ProcessError> {
        match self.hidden_paths(dir).iter().find(|hidden| path.starts_with(hidden)) {
            Some(hidden) => Err(ProcessError::Sandbox(format!(
                "`{}` cannot be written to, as the sandbox hides `{}`; hide less",
                path.display(),
                hidden.display()
            ))),
            None => Ok(()),
        }
    }

    /// Where the watches of running processes are recorded.
    fn watch_folder(&self) -> Option<PathBuf> {
        Some(self.database.as_ref()?.with_added_extension("locks").join("sandbox"))
    }

    async fn finish_abandoned_watches(&self) -> Result<(), ProcessError> {
        let Some(folder) = self.watch_folder() else { return Ok(()) };
        let notices = blocking(move || watch::finish_abandoned(&folder)).await?;
        self.notices.lock().extend(notices);
        Ok(())
    }
}

fn widens(what: &str) -> ProcessError {
    ProcessError::Sandbox(format!(
        "this `<Sandbox>` allows {what}, which the one around it does not; \
         allow it there too, or remove it here"
    ))
}

fn failed_at(path: &Path, cause: &io::Error) -> ProcessError {
    ProcessError::Sandbox(format!("the sandbox cannot use `{}`: {cause}", path.display()))
}

fn expand_home(path: &Path) -> Result<PathBuf, ProcessError> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    match Env::default().get("HOME") {
        Some(home) => Ok(Path::new(&home).join(rest)),
        None => Err(ProcessError::Sandbox(format!(
            "HOME is not set, so `{}` names nothing; write the whole path",
            path.display()
        ))),
    }
}

/// `path` without links or `..`, whether or not all of it exists.
fn resolve(path: &Path) -> PathBuf {
    if let Ok(path) = path.canonicalize() {
        return path;
    }
    let mut components = path.components();
    let last = components.next_back();
    match last {
        Some(Component::Normal(name)) => resolve(components.as_path()).join(name),
        Some(Component::ParentDir) => {
            let mut folder = resolve(components.as_path());
            folder.pop();
            folder
        }
        _ => path.to_owned(),
    }
}

/// Does work on files without holding up the runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ProcessError> + Send + 'static,
) -> Result<T, ProcessError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| ProcessError::io("bwrap")(error.into()))?
}
