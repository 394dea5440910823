//! Steps that run coding agents, commands and git in Smithers workflows.
//!
//! | Module | Job |
//! |---|---|
//! | [`Command`], [`Ask`], [`Claude`], [`Codex`] | The steps, which go by the run's [`Agents`] |
//! | [`executor`] | Where one attempt of a step runs |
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
mod ask;
mod claude;
mod codex;
mod command;
mod context;
pub mod executor;
mod facts;
mod id;
mod json;
pub mod limits;
pub mod schema;
mod scratch;
pub mod script;
pub mod secrets;

pub use smithers_context::{
    mark_secret, mark_secret_variable, provide_dir, supervision, use_dir, withhold_variable,
};
#[doc(inline)]
pub use {smithers_git as git, smithers_process as process};

pub use self::agent::{Agent, Failure as AgentFailure, FailureKind as AgentFailureKind, Price};
pub use self::ask::{
    AgentResult, Answer, Ask, Claude, Codex, ConfiguredAgent, NamedConversation, ToolCall, Tools,
    claude, codex, create_conversation,
};
pub use self::claude::ClaudeCode;
pub use self::codex::CodexCli;
pub use self::command::{Command, CommandFailure, CommandLine, CommandResult};
pub use self::context::Agents;
pub use self::process::Env;
pub use self::script::{ScriptedAgent, Turn};
pub use self::secrets::Secrets;
