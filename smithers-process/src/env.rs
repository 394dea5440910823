//! A child's environment.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::process::Command;

/// Changes to the environment that a child inherits. `Debug` shows no values, but serialising does.
///
/// ```
/// use smithers_process::Env;
///
/// let env = Env::from([("RUST_LOG", "debug")]).remove("ANTHROPIC_API_KEY");
/// assert_eq!(env.get("ANTHROPIC_API_KEY"), None);
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Env {
    cleared: bool,
    changes: BTreeMap<String, Option<String>>,
}

impl Env {
    /// Inherits nothing.
    pub fn cleared() -> Self {
        Self { cleared: true, ..Self::default() }
    }

    /// Sets a variable.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.changes.insert(name.into(), Some(value.into()));
        self
    }

    /// Removes a variable.
    pub fn remove(mut self, name: impl Into<String>) -> Self {
        self.changes.insert(name.into(), None);
        self
    }

    /// These changes followed by `later`, which wins where they differ.
    pub fn then(mut self, later: &Self) -> Self {
        self.cleared |= later.cleared;
        self.changes.extend(later.changes.clone());
        self
    }

    /// The value of a variable after these changes, unless it is empty.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = match self.changes.get(name) {
            Some(changed) => changed.clone(),
            None if self.cleared => None,
            None => std::env::var(name).ok(),
        };
        value.filter(|value| !value.is_empty())
    }

    /// The names of the variables that it sets.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name.as_str())
    }

    /// A program's own folder: the one that `variable` names, or else `name` in the home directory.
    #[doc(hidden)]
    pub fn config_dir(&self, variable: &str, name: &str) -> Option<PathBuf> {
        match self.get(variable) {
            Some(dir) => Some(dir.into()),
            None => Some(PathBuf::from(self.get("HOME")?).join(name)),
        }
    }

    pub(crate) fn apply(&self, command: &mut Command) {
        if self.cleared {
            command.env_clear();
        }
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Env {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, variables: I) {
        for (name, value) in variables {
            self.changes.insert(name.into(), Some(value.into()));
        }
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        let mut env = Self::default();
        env.extend(variables);
        env
    }
}

impl<K: Into<String>, V: Into<String>, const N: usize> From<[(K, V); N]> for Env {
    fn from(variables: [(K, V); N]) -> Self {
        Self::from_iter(variables)
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env")
            .field("cleared", &self.cleared)
            .field("changes", &self.changes.keys())
            .finish()
    }
}
