//! The permission profile of a step: the user's own, less all that the step's props do not grant.
//!
//! `--sandbox` would be simpler, but it drops the paths that the user's profile denies.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::NAME;
use super::config::{Config, merge};
use crate::agent::{Failure, Settings, record_paths};
use crate::json::{items, text, to_toml};

const PROFILE: &str = "smithers-step";
const READ_ONLY: &str = ":read-only";
const WORKSPACE: &str = ":workspace";
const WORKSPACE_ROOTS: &str = ":workspace_roots";
/// The places that a step may write to, as a profile names them.
const WRITABLE: &[&str] = &[WORKSPACE_ROOTS, ":project_roots", ":tmpdir", ":slash_tmp", "/tmp"];
/// A rule that allows a command lets it out of the sandbox, unless the profile denies some path.
/// Denying this one lets the user's rules load, with those that forbid commands among them.
const ALWAYS_DENIED: &str = "/nonexistent/smithers";

pub(super) struct Permissions {
    /// The built-in profile that it extends. Without one, only `filesystem` grants anything.
    base: Option<&'static str>,
    /// `"read"`, `"write"` or `"deny"` by path. A special path, such as `:workspace_roots`, may
    /// have a table of the same by relative path.
    pub filesystem: Map<String, Value>,
    pub has_network: bool,
    /// Says that the user's configuration grants less or more than the props, if it does.
    pub notice: Option<String>,
}

impl Permissions {
    pub fn new(settings: &Settings, config: &Config) -> Result<Self, Failure> {
        let mut permissions = Self {
            base: Some(WORKSPACE),
            filesystem: Map::new(),
            has_network: false,
            notice: None,
        };
        if !settings.isolated {
            permissions.take_users(settings, config)?;
        }
        let granted = permissions.filesystem.clone();
        permissions.narrow(&config.checkout.dir, settings.read_only);
        let is_narrowed = granted != permissions.filesystem || opens_the_sandbox(&config.merged);
        if is_narrowed && !settings.read_only && !settings.isolated {
            permissions.notice.get_or_insert(format!(
                "{NAME} gets no network and writes only to its directory and the temporary one, \
                 though its configuration permits more"
            ));
        }
        if !settings.read_only {
            permissions.protect_record(settings, &config.checkout.dir);
        }
        permissions.filesystem.insert(ALWAYS_DENIED.into(), "deny".into());
        Ok(permissions)
    }

    /// The overrides that define the profile and choose it.
    pub fn overrides(&self) -> [String; 2] {
        let network = json!({"enabled": self.has_network});
        let mut profile = json!({"filesystem": self.filesystem, "network": network});
        if let Some(base) = self.base {
            profile["extends"] = base.into();
        }
        [
            format!("permissions.{PROFILE}={}", to_toml(&profile)),
            format!("default_permissions=\"{PROFILE}\""),
        ]
    }

    pub fn allows_writing(&self) -> bool {
        self.base == Some(WORKSPACE) || self.filesystem.values().any(|it| has_access(it, "write"))
    }

    /// Whether it keeps commands from reading something.
    pub fn denies_reading(&self) -> bool {
        self.filesystem.iter().any(|(path, entry)| {
            path != ALWAYS_DENIED && (has_access(entry, "deny") || has_access(entry, "none"))
        })
    }

    fn take_users(&mut self, settings: &Settings, config: &Config) -> Result<(), Failure> {
        // Of the two ways to choose, the one in the later file counts.
        let chooser = config.layers.iter().rev().find(|layer| {
            ["default_permissions", "sandbox_mode"].iter().any(|key| layer.table.get(key).is_some())
        });
        let chosen = chooser.map_or(&Value::Null, |layer| &layer.table);
        if let Some(name) = chosen["default_permissions"].as_str() {
            let profile = self.resolve(name, &config.merged["permissions"])?;
            self.take_entries(&profile, settings, config);
        } else if chosen["sandbox_mode"] == "read-only" {
            self.base = Some(READ_ONLY);
        } else {
            let options = &config.merged["sandbox_workspace_write"];
            for (option, path) in
                [("exclude_slash_tmp", ":slash_tmp"), ("exclude_tmpdir_env_var", ":tmpdir")]
            {
                if options[option] == true {
                    self.filesystem.insert(path.into(), "read".into());
                }
            }
        }
        if let Some(layer) = chooser
            && !settings.read_only
            && !self.allows_writing()
        {
            self.notice = Some(format!(
                "{NAME} cannot write, because `{}` makes its sandbox read-only; change that, or \
                 make the step `isolated`",
                layer.path.display()
            ));
        }
        Ok(())
    }

    /// Merges a profile with those that it extends, and takes the built-in one at their root.
    fn resolve(&mut self, name: &str, profiles: &Value) -> Result<Value, Failure> {
        let mut chain: Vec<&str> = Vec::new();
        let mut next = Some(name);
        self.base = None;
        while let Some(name) = next.take() {
            match name {
                READ_ONLY => self.base = Some(READ_ONLY),
                WORKSPACE | ":danger-full-access" => self.base = Some(WORKSPACE),
                _ if chain.contains(&name) || !profiles[name].is_object() => {
                    return Err(Failure::settings(format!(
                        "{NAME} cannot be held to the permission profile `{name}`, which is not \
                         defined in a `config.toml` or extends itself; correct that, or make the \
                         step `isolated`"
                    )));
                }
                _ => {
                    chain.push(name);
                    next = profiles[name]["extends"].as_str();
                }
            }
        }
        let mut merged = Value::Null;
        for &name in chain.iter().rev() {
            merge(&mut merged, &profiles[name]);
        }
        Ok(merged)
    }

    /// Takes a profile's entries, with each ordinary path made absolute. One for a path in the main
    /// checkout is repeated for that path in the worktree.
    fn take_entries(&mut self, profile: &Value, settings: &Settings, config: &Config) {
        let mut entries = Vec::new();
        for (key, entry) in profile["filesystem"].as_object().into_iter().flatten() {
            match absolute(key, settings) {
                Some(path) => entries.extend(entries_at(&path, entry)),
                None => _ = self.filesystem.insert(key.clone(), entry.clone()),
            }
        }
        // The step does not get the profile's other roots, but what is denied in them stays so.
        for (root, is_enabled) in profile["workspace_roots"].as_object().into_iter().flatten() {
            if *is_enabled == true
                && let Some(root) = absolute(root, settings)
                && let Some(entry) = profile["filesystem"].get(WORKSPACE_ROOTS)
            {
                entries.extend(entries_at(&root, entry));
            }
        }
        for (path, access) in entries {
            for path in config.checkout.in_worktree(&path).into_iter().chain([path]) {
                self.filesystem.insert(path.display().to_string(), access.clone());
            }
        }
    }

    /// Turns writing into reading wherever the step may not write.
    fn narrow(&mut self, dir: &Path, read_only: bool) {
        if read_only && self.base.is_some() {
            self.base = Some(READ_ONLY);
        }
        // The nearest entry above the directory may be one that is about to be narrowed.
        let above = self.filesystem.iter().filter(|(key, _)| dir.starts_with(key));
        let nearest = above.max_by_key(|(key, _)| key.len()).map(|(_, access)| access);
        if nearest.or(self.filesystem.get(":root")).is_some_and(|access| *access == "write") {
            self.filesystem.insert(dir.display().to_string(), "write".into());
        }
        for (key, entry) in &mut self.filesystem {
            if read_only || !(WRITABLE.contains(&key.as_str()) || Path::new(key).starts_with(dir)) {
                forbid_writing(entry);
            }
        }
    }

    fn protect_record(&mut self, settings: &Settings, dir: &Path) {
        let temporary = settings.env.get("TMPDIR").map(PathBuf::from);
        let writable = [Some(dir), Some(Path::new("/tmp")), temporary.as_deref()];
        for path in record_paths(settings, dir) {
            if writable.iter().flatten().any(|folder| path.starts_with(folder)) {
                self.filesystem.entry(path.display().to_string()).or_insert("read".into());
            }
        }
    }
}

/// Whether a configuration gives more than a step has, other than through a profile's paths.
fn opens_the_sandbox(config: &Value) -> bool {
    let options = &config["sandbox_workspace_write"];
    let profile = &config["permissions"][text(&config["default_permissions"])];
    config["sandbox_mode"] == "danger-full-access"
        || config["default_permissions"] == ":danger-full-access"
        || options["network_access"] == true
        || !items(&options["writable_roots"]).is_empty()
        || profile["network"]["enabled"] == true
}

/// The path that a profile's key names, unless it is a special one or an option.
fn absolute(key: &str, settings: &Settings) -> Option<PathBuf> {
    match key.strip_prefix('~') {
        Some(rest) => Some(format!("{}{rest}", settings.env.get("HOME")?).into()),
        None => key.starts_with('/').then(|| key.into()),
    }
}

/// An entry is an access, or a table of them by relative path.
fn entries_at(path: &Path, entry: &Value) -> Vec<(PathBuf, Value)> {
    let Some(below) = entry.as_object() else { return vec![(path.to_owned(), entry.clone())] };
    let mut entries = Vec::new();
    for (relative, access) in below {
        entries.push((path.join(relative).components().collect(), access.clone()));
    }
    entries
}

fn has_access(entry: &Value, access: &str) -> bool {
    match entry.as_object() {
        Some(below) => below.values().any(|entry| has_access(entry, access)),
        None => *entry == access,
    }
}

fn forbid_writing(entry: &mut Value) {
    if let Some(below) = entry.as_object_mut() {
        below.values_mut().for_each(forbid_writing);
    } else if *entry == "write" {
        *entry = "read".into();
    }
}
