//! Codex's configuration files, as far as a step must know them.
//!
//! The CLI loads them itself. They are read here because its overrides replace a value whole,
//! where a step must narrow it or add to it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{NAME, home};
use crate::agent::{Checkout, Failure, Settings, read_text};
use crate::json::text;

pub(super) const PROFILE_SUFFIX: &str = ".config.toml";
const SYSTEM_FILE: &str = "/etc/codex/config.toml";
const PROJECT_FILE: &str = ".codex/config.toml";

pub(super) struct Config {
    pub checkout: Checkout,
    /// Those that exist, each overriding the ones before it.
    pub layers: Vec<Layer>,
    /// All the layers as one.
    pub merged: Value,
    /// Whether the user trusts the project. If not, Codex ignores its `.codex` folders.
    pub is_trusted: bool,
}

pub(super) struct Layer {
    pub path: PathBuf,
    pub source: Source,
    pub table: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    System,
    User,
    /// The one that `args` names.
    Profile,
    Project,
    /// The project's, in a file that the worktree lacks and the CLI therefore does not read.
    MainCheckout,
}

impl Config {
    pub fn load(settings: &Settings) -> Result<Self, Failure> {
        let mut config = Self {
            checkout: Checkout::of(settings),
            layers: Vec::new(),
            merged: Value::Null,
            is_trusted: false,
        };
        config.add(SYSTEM_FILE.into(), Source::System)?;
        if let Some(home) = home(settings) {
            config.add(home.join("config.toml"), Source::User)?;
            if let Some(profile) = profile_in(&settings.args) {
                config.add(home.join(format!("{profile}{PROFILE_SUFFIX}")), Source::Profile)?;
            }
        }
        if settings.isolated {
            return Ok(config);
        }
        let folders: Vec<PathBuf> = config.checkout.folders().into_iter().map(Into::into).collect();
        for folder in folders {
            config.is_trusted = config.trusts(&folder);
            if !config.is_trusted {
                continue;
            }
            let path = folder.join(PROJECT_FILE);
            match config.checkout.only_in_main(&path) {
                Some(counterpart) => config.add(counterpart, Source::MainCheckout)?,
                None => config.add(path, Source::Project)?,
            }
        }
        Ok(config)
    }

    fn add(&mut self, path: PathBuf, source: Source) -> Result<(), Failure> {
        let Some(contents) = read_text(&path)? else { return Ok(()) };
        let table: Value = toml::from_str(&contents).map_err(|error: toml::de::Error| {
            // The error's own text quotes the line, which may hold a key.
            let start = error.span().map_or(0, |span| span.start);
            let line = contents.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
            Failure::settings(format!(
                "`{}` is not valid TOML at line {line}: {}; correct it, as {NAME} cannot start \
                 otherwise",
                path.display(),
                error.message()
            ))
        })?;
        merge(&mut self.merged, &table);
        self.layers.push(Layer { path, source, table });
        Ok(())
    }

    /// The first entry among the folder's, its checkout's and its main checkout's decides.
    fn trusts(&self, folder: &Path) -> bool {
        let checkout = &self.checkout;
        for path in [folder, &checkout.root].into_iter().chain(checkout.main.as_deref()) {
            for layer in self.layers.iter().rev().filter(|layer| !layer.is_the_projects()) {
                let project = &layer.table["projects"][path.to_string_lossy().as_ref()];
                if let Some(level) = project["trust_level"].as_str() {
                    return level == "trusted";
                }
            }
        }
        false
    }

    /// The layer whose value of `key` counts.
    pub fn layer_with(&self, key: &str) -> Option<&Layer> {
        self.layers.iter().rev().find(|layer| layer.table.get(key).is_some())
    }

    /// The chosen provider's table, which is null for one that is built in.
    pub fn provider(&self) -> &Value {
        &self.merged["model_providers"][text(&self.merged["model_provider"])]
    }

    /// The variables from which the chosen provider takes credentials.
    pub fn provider_variables(&self) -> Vec<String> {
        let provider = self.provider();
        let mut variables = Vec::from_iter(provider["env_key"].as_str());
        let headers = provider["env_http_headers"].as_object().into_iter().flatten();
        let headers = headers.map(|(_, variable)| text(variable));
        variables.extend(headers.filter(|name| crate::secrets::names_a_credential(name)));
        variables.into_iter().map(str::to_owned).collect()
    }
}

impl Layer {
    fn is_the_projects(&self) -> bool {
        matches!(self.source, Source::Project | Source::MainCheckout)
    }
}

/// The profile that `--profile` or `-p` names.
pub(super) fn profile_in(args: &[String]) -> Option<&str> {
    for (index, arg) in args.iter().enumerate() {
        if arg == "--profile" || arg == "-p" {
            return args.get(index + 1).map(String::as_str);
        }
        if let Some(name) = arg.strip_prefix("--profile=").or_else(|| arg.strip_prefix("-p")) {
            return Some(name.trim_start_matches('='));
        }
    }
    None
}

/// Tables are merged key by key, and any other value is replaced.
pub(super) fn merge(base: &mut Value, later: &Value) {
    match (base, later) {
        (Value::Object(base), Value::Object(later)) => {
            for (key, value) in later {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, later) => *base = later.clone(),
    }
}
