//! Keeping credentials out of output, and out of processes that have no use for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use smithers_secrets::{Redactor, SecretTooShort};

use crate::{ConfiguredCredentials, Credentials, Env};

/// Values to redact from the output of processes, and variables that they must not inherit. Cheap
/// to clone.
///
/// ```
/// let mut secrets = smithers_process::Secrets::default();
/// secrets.add("hunter2\"hunter2")?;
/// let json = r#"{"password":"hunter2\"hunter2"}"#;
/// assert_eq!(secrets.redact(json), r#"{"password":"[redacted]"}"#);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    redactor: Redactor,
    withheld: Arc<BTreeSet<String>>,
}

impl Secrets {
    /// Redacts each variable of this process whose name ends like a credential's, and withholds
    /// those that [`credentials!`](crate::credentials) declares or an agent's configuration names.
    /// [`Secrets::default`] does neither.
    pub fn from_env() -> Self {
        let mut secrets = Self { redactor: Redactor::from_env(), ..Self::default() };
        for credentials in Credentials::declared() {
            secrets.add_credentials(&credentials, &Env::default());
        }
        for variable in ConfiguredCredentials::variables() {
            secrets.add_credentials(&[&variable], &Env::default());
        }
        secrets
    }

    /// Marks a value as secret. White space around it does not count.
    pub fn add(&mut self, value: &str) -> Result<(), SecretTooShort> {
        self.redactor.add(value)
    }

    /// Withholds `variables` from processes, and redacts the values that they have under `env`,
    /// unless those are short or plain words.
    pub fn add_credentials(&mut self, variables: &[&str], env: &Env) {
        for &variable in variables {
            Arc::make_mut(&mut self.withheld).insert(variable.to_owned());
            if let Some(value) = env.get(variable) {
                self.redactor.add_credential(&value);
            }
        }
    }

    /// Redacts what `env` gives to variables that are withheld, or whose names end like a
    /// credential's.
    #[doc(hidden)]
    pub fn add_env(&mut self, env: &Env) {
        for name in env.names() {
            let value = env.get(name).unwrap_or_default();
            if self.withheld.contains(name) {
                self.redactor.add_credential(&value);
            } else {
                self.redactor.add_variable(name, &value);
            }
        }
    }

    /// Redacts the secrets of `other` too.
    #[doc(hidden)]
    pub fn extend(&mut self, other: &Redactor) {
        self.redactor.extend(other);
    }

    /// The variables that a [`Process`](crate::Process) does not inherit unless it asks for them.
    pub fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.withheld.iter().map(String::as_str)
    }

    /// Withholds the same variables and redacts nothing, for output that is parsed.
    #[doc(hidden)]
    pub fn without_redaction(&self) -> Self {
        Self { redactor: Redactor::default(), withheld: Arc::clone(&self.withheld) }
    }

    #[doc(hidden)]
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// `text` with every secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.redactor.redact(&mut text);
        text
    }
}
