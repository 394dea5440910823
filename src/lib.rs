//! Durable workflows for AI coding agents.

pub mod prelude;

pub use smithers_agents as agents;
pub use smithers_core::*;
pub use smithers_db as db;
pub use smithers_macros::main;
pub use {anyhow, tokio};

#[doc(hidden)]
pub mod __private {
    pub use clap;
    pub use smithers_core::__private::*;
}
