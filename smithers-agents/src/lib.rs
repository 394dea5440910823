//! Steps that run coding agents, commands and git in Smithers workflows.
//!
//! | Module | Job |
//! |---|---|
//! | [`process`] | Runs one child process and makes sure that it ends |
//! | [`agent`] | The [`Agent`] trait, which [`ClaudeCode`], [`CodexCli`] and [`ScriptedAgent`] implement |
//! | [`git`] | Worktrees, commits and the merge queue |
//! | [`schema`] | Typed answers |
//! | [`script`] | An agent for tests and dry runs |
//! | [`secrets`] | Keeps credentials out of output |
//! | [`limits`] | Every default and limit |

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

pub mod agent;
mod claude;
mod codex;
pub mod git;
mod id;
mod json;
pub mod limits;
pub mod process;
pub mod schema;
mod scratch;
pub mod script;
pub mod secrets;

pub use self::agent::Agent;
pub use self::claude::ClaudeCode;
pub use self::codex::CodexCli;
pub use self::script::ScriptedAgent;
pub use self::secrets::Secrets;
