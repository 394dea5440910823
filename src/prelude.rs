//! Everything that a workflow usually needs: `use smithers::prelude::*;`.

pub use std::time::Duration;

pub use anyhow;
pub use smithers_agents::git::{
    CannotLand, CheckFailed, Commit, Conflict, Diff, HookFailed, Merge, PullRequest,
    PullRequestResult, Worktree, needs_repair,
};
pub use smithers_agents::{
    AgentFailure, AgentFailureKind, AgentResult, Agents, Ask, Claude, Codex, Command,
    CommandFailure, CommandResult, ConfiguredAgent, Env, NamedConversation, Price, Sandbox,
    ScriptedAgent, ToolCall, Turn, acp, claude, codex, copilot, create_conversation, gemini,
    mark_secret, mark_secret_variable, opencode, provide_dir, use_dir, withhold_variable,
};
pub use smithers_core::{
    Action, Approval, Callback, Children, Condition, Decision, Failure, FailureKind, Human, Memo,
    Orchestration, ReadSignal, Recordable, Signal, Sleep, SmithersProvider, StopCondition, Store,
    Task, Try, Using, Wait, Workflow, WriteSignal, batch, component, create_effect, create_memo,
    create_persisted, create_persisted_store, create_remembered, create_signal, create_store,
    create_transient, on_cleanup, on_mount, provide_context, untrack, use_context, use_db,
    use_ralph, workflow,
};
pub use smithers_core::{Break, Continue, Fail, Parallel, Phase, Ralph, Sequence, Stop};
pub use smithers_db::{Db, NewReport, Severity, Status};
