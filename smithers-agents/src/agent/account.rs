//! The account that an agent bills, by which steps share a usage limit.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stable_hash;

/// The account that an agent bills. It holds no credential, so it may be stored and printed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Account {
    /// Equal for steps that share a usage limit.
    pub id: String,
    /// A line to show once at start-up, when a credential in the environment is billed in place of
    /// a login.
    pub notice: Option<String>,
}

impl Account {
    /// The account with this id, and no notice.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), notice: None }
    }

    /// The account behind the credential `value`, found in `variable`.
    pub fn from_variable(agent: &str, variable: &str, value: &str) -> Self {
        let notice = format!(
            "{agent} will bill the credential in {variable}, not your login. To withhold it, \
             unset {variable} or remove it in the step's `env`."
        );
        // Enough bits to tell a few keys apart, and too few to confirm a guess at one.
        Self {
            id: format!("{agent}:{variable}:{:06x}", stable_hash(value) >> 40),
            notice: Some(notice),
        }
    }

    /// The account that a CLI is logged in to, whose configuration is in `config_dir`.
    pub fn from_login(agent: &str, config_dir: Option<&Path>) -> Self {
        let config_dir = config_dir.unwrap_or(Path::new("")).display();
        Self::new(format!("{agent}:login:{config_dir}"))
    }
}
