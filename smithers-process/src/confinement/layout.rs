//! The files as one confined process sees them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use super::placeholders::Placeholders;
use super::repository::Repository;
use super::scan::{AGENT_SETTINGS, Scan};
use super::watch::Watch;
use super::{Confinement, blocking, bubblewrap, failed_at, resolve};
use crate::command::Location;
use crate::{Env, ProcessError};

pub(crate) const TEMP_DIR: &str = "/tmp";
/// These are replaced because they hold sockets, which work on a read-only mount too.
const PRIVATE_FOLDERS: [&str; 3] = [TEMP_DIR, "/var/tmp", "/run"];

/// Where credentials are usually kept in the home directory.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".copilot",
    ".docker",
    ".gemini",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pypirc",
    ".ssh",
];

/// The variables that move some of those elsewhere.
const CREDENTIAL_VARIABLES: &[&str] = &[
    "AWS_SHARED_CREDENTIALS_FILE",
    "AZURE_CONFIG_DIR",
    "CLAUDE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "CODEX_HOME",
    "COPILOT_HOME",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
    "NPM_CONFIG_USERCONFIG",
    "PASSWORD_STORE_DIR",
    "npm_config_userconfig",
];

/// The variables that move a folder of the home directory that has some of them.
const FOLDER_VARIABLES: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo/"),
    // It stands for the home directory itself.
    ("GEMINI_CLI_HOME", ""),
    ("XDG_CONFIG_HOME", ".config/"),
    ("XDG_DATA_HOME", ".local/share/"),
];

/// A sandbox that is ready for one process. Call [`finish`](Self::finish) once that is gone.
pub(crate) struct Layout {
    pub bubblewrap: PathBuf,
    /// Those that come before the process's own program.
    pub arguments: Vec<OsString>,
    confinement: Confinement,
    watch: Watch,
    _placeholders: Placeholders,
}

impl Layout {
    pub async fn prepare(
        confinement: &Confinement,
        location: &Location,
        env: &Env,
    ) -> Result<Self, ProcessError> {
        let dir = confinement.follow_links(&location.dir)?;
        confinement.refuse_if_hidden(&dir, &dir)?;
        let planner = Planner {
            repository: Repository::holding(&dir, env).await,
            confinement: confinement.clone(),
            dir,
            program: location.program.clone(),
            env: env.clone(),
            mounts: Mounts::default(),
            placeholders: Placeholders::default(),
        };
        blocking(move || planner.plan()).await
    }

    /// Sets aside what the process has left that would be run outside the sandbox.
    pub async fn finish(self) -> Result<(), ProcessError> {
        blocking(move || {
            let Self { confinement, watch, _placeholders, .. } = self;
            let notices = watch.finish()?;
            confinement.notices.lock().extend(notices);
            Ok(())
        })
        .await
    }
}

struct Planner {
    confinement: Confinement,
    dir: PathBuf,
    program: PathBuf,
    env: Env,
    repository: Option<Repository>,
    mounts: Mounts,
    placeholders: Placeholders,
}

impl Planner {
    /// Each stage only takes away from the one before, once the writable paths are known.
    fn plan(mut self) -> Result<Layout, ProcessError> {
        self.replace_private_folders();
        self.allow_writing();
        let watch = self.guard_settings()?;
        self.guard_record()?;
        self.hide();

        let is_agent_cli = self.confinement.agent_cli.is_some();
        let has_network = self.confinement.has_network || is_agent_cli;
        Ok(Layout {
            bubblewrap: self.confinement.bubblewrap.clone(),
            arguments: bubblewrap::arguments(&self.mounts, &self.dir, has_network, is_agent_cli),
            confinement: self.confinement,
            watch,
            _placeholders: self.placeholders,
        })
    }

    fn replace_private_folders(&mut self) {
        for folder in PRIVATE_FOLDERS.map(Path::new).into_iter().filter(|folder| folder.is_dir()) {
            self.mounts.set(resolve(folder), Access::Private);
        }

        let mut needed = vec![self.dir.clone(), self.program.clone(), "/etc/resolv.conf".into()];
        needed.push(self.confinement.bubblewrap.clone());
        needed.extend(self.homes());
        needed.extend(std::env::split_paths(&self.env.get("PATH").unwrap_or_default()));
        if let Some(repository) = &self.repository {
            needed.push(repository.common_dir.clone());
        }
        if let Some(cli) = &self.confinement.agent_cli {
            needed.extend(cli.read_only.iter().cloned());
        }
        for path in needed.iter().filter(|path| path.is_absolute() && path.exists()) {
            self.bring_back(path);
        }
    }

    /// Makes `path` readable, if it is in a folder that has been replaced.
    fn bring_back(&mut self, path: &Path) {
        if let Some(entry) = self.mounts.private_entry(path)
            && entry.is_symlink()
        {
            self.mounts.set(entry.clone(), Access::Link(resolve(&entry)));
        }
        let path = resolve(path);
        if let Some(entry) = self.mounts.private_entry(&path) {
            // A project in a temporary folder needs its neighbours. Those in `/run` are sockets.
            self.mounts.set(if path.starts_with("/run") { path } else { entry }, Access::Read);
        }
    }

    fn allow_writing(&mut self) {
        let mut paths = vec![self.dir.clone()];
        paths.extend(self.confinement.writable.iter().cloned());
        if let Some(cli) = &self.confinement.agent_cli {
            paths.extend(cli.writable.iter().map(|path| resolve(path)));
        }
        for path in paths {
            self.mounts.set(path, Access::Write);
        }
    }

    /// Keeps the process from writing anything that git or an agent would later run outside.
    fn guard_settings(&mut self) -> Result<Watch, ProcessError> {
        let mut guarded: Vec<_> = AGENT_SETTINGS.iter().map(|name| self.dir.join(name)).collect();
        let mut scan = Scan::new(self.dir.clone());
        // Another repository that the author has opened can be worked on, but not committed to.
        for folder in self.confinement.writable.iter().filter(|folder| **folder != self.dir) {
            self.mounts.make_read_only(&folder.join(".git"));
        }
        if let Some(repository) = &self.repository {
            self.mounts.make_read_only(&repository.common_dir);
            scan.git_folders = repository.writable_paths();
            for path in &scan.git_folders {
                self.mounts.set(path.clone(), Access::Write);
            }
            repository.create_guarded_paths(&mut self.placeholders)?;
            guarded.extend(repository.guarded_paths());
        }
        if let Some(cli) = &self.confinement.agent_cli {
            if let Some(name) = cli.live_settings {
                self.placeholders.ignored_folder(&self.dir.join(name))?;
            }
            for path in &cli.read_only {
                self.mounts.make_read_only(path);
            }
        }

        for path in guarded {
            let is_in_reach = self.mounts.is_writable(&resolve(path.parent().unwrap_or(&path)));
            if self.dir.starts_with(resolve(&path)) {
                continue;
            }
            if self.mounts.make_read_only(&path) {
                scan.skipped.push(resolve(&path));
            }
            // No mount keeps a file from being made, or a link from being replaced.
            if is_in_reach && (path.is_symlink() || !path.exists()) {
                scan.also.push(path);
            }
        }
        let found = scan.run();
        for path in &found {
            // Their folders stay free to move, as the watch knows each by its inode.
            let path = resolve(path);
            if self.mounts.is_writable(&path) && !self.mounts.is_writable_root(&path) {
                self.mounts.set(path, Access::Read);
            }
        }
        Watch::begin(scan, &found, self.confinement.watch_folder().as_deref())
    }

    /// Guards the database, and the files and folders beside it that are named after it.
    fn guard_record(&mut self) -> Result<(), ProcessError> {
        let Some(database) = &self.confinement.database else { return Ok(()) };
        let (Some(folder), Some(name)) = (database.parent(), database.file_name()) else {
            return Ok(());
        };
        for entry in fs::read_dir(folder).map_err(|cause| failed_at(folder, &cause))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(name.as_encoded_bytes()) {
                self.mounts.make_read_only(&entry.path());
            }
        }
        Ok(())
    }

    fn hide(&mut self) {
        let mut credentials = BTreeSet::new();
        for home in self.homes() {
            credentials.extend(CREDENTIALS.iter().map(|name| resolve(&home.join(name))));
        }
        for env in [&self.env, &Env::default()] {
            for value in CREDENTIAL_VARIABLES.iter().filter_map(|name| env.get(name)) {
                credentials.extend(std::env::split_paths(&value).map(|path| resolve(&path)));
            }
            for (variable, usual) in FOLDER_VARIABLES {
                let Some(folder) = env.get(variable) else { continue };
                for name in CREDENTIALS.iter().filter_map(|name| name.strip_prefix(usual)) {
                    credentials.insert(resolve(&Path::new(&folder).join(name)));
                }
            }
        }
        let cli = self.confinement.agent_cli.clone().unwrap_or_default();
        let opened = self.confinement.writable.iter().chain(&cli.writable).chain(&cli.read_only);
        for path in opened.chain([&self.dir]) {
            credentials.remove(&resolve(path));
        }
        for path in credentials {
            self.mounts.hide(path);
        }

        let mut hidden = self.confinement.hidden_paths(&self.dir);
        if let Some(repository) = &self.repository {
            // A worktree has copies of the main checkout's files, ignored ones among them.
            for path in hidden.clone() {
                let copies = repository.counterparts(&path, &self.confinement.root);
                hidden.extend(copies.into_iter().filter(|copy| !self.dir.starts_with(copy)));
            }
        }
        for path in hidden {
            self.mounts.forget_below(&path);
            self.mounts.hide(path);
        }
    }

    /// The process's home directory, and this program's if that is another.
    fn homes(&self) -> Vec<PathBuf> {
        let homes = [self.env.get("HOME"), Env::default().get("HOME")];
        homes.into_iter().flatten().map(PathBuf::from).collect()
    }
}
