//! The variables that hold the keys of the agents in this program.

use std::ops::Deref;

/// The names of the variables that hold an agent's keys. Make one with
/// [`credentials!`](crate::credentials).
#[derive(Clone, Copy, Debug, Default)]
pub struct Credentials(&'static [&'static str]);

inventory::collect!(Credentials);

impl Credentials {
    #[doc(hidden)]
    pub const fn __new(variables: &'static [&'static str]) -> Self {
        Self(variables)
    }

    /// All that the program declares, whether or not their agents have been made yet.
    pub(crate) fn declared() -> impl Iterator<Item = Self> {
        inventory::iter::<Self>.into_iter().copied()
    }
}

impl Deref for Credentials {
    type Target = [&'static str];

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

/// Looks up the names of key variables that the user has chosen in an agent's own configuration.
/// Like [`Credentials`], these are collected when the program is linked.
#[doc(hidden)]
pub struct ConfiguredCredentials(pub fn() -> Vec<String>);

inventory::collect!(ConfiguredCredentials);

impl ConfiguredCredentials {
    pub(crate) fn variables() -> Vec<String> {
        inventory::iter::<Self>.into_iter().flat_map(|Self(look_up)| look_up()).collect()
    }
}

/// Declares the variables that hold an agent's keys, and gives them as [`Credentials`].
///
/// The names are collected when the program is linked. So every run redacts and withholds them from
/// its start, even if the agent is first made after a command has run.
///
/// ```
/// use smithers_process::{Credentials, Secrets, credentials};
///
/// fn keys() -> Credentials {
///     credentials!["ACME_API_KEY"]
/// }
///
/// assert!(Secrets::from_env().withheld_variables().any(|name| name == "ACME_API_KEY"));
/// ```
#[macro_export]
macro_rules! credentials {
    ($($variable:expr),* $(,)?) => {{
        const DECLARED_CREDENTIALS: $crate::Credentials =
            $crate::Credentials::__new(&[$($variable),*]);
        $crate::__inventory::submit!(DECLARED_CREDENTIALS);
        DECLARED_CREDENTIALS
    }};
}
