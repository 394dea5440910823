//! Every fact that this crate stores. Their names and the JSON of their types are part of the
//! database's format.

use std::collections::BTreeSet;

use smithers_core::engine::Fact;

/// The variables that the execution has been told to withhold.
pub const WITHHELD_VARIABLES: Fact<BTreeSet<String>> = Fact::new("withheld variables");

/// The variables that the execution has marked as secret. Their values are never stored.
pub const SECRET_VARIABLES: Fact<BTreeSet<String>> = Fact::new("secret variables");
