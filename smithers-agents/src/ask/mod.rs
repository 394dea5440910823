//! Asking an agent, as a step.
//!
//! `course` decides what to do next and does no I/O; `drive` does it, `record` follows one attempt, and `cost` prices it.

mod answer;
mod configured;
mod conversation;
mod cost;
pub(crate) mod course;
mod drive;
mod record;
mod roster;

use std::path::PathBuf;
use std::time::Duration;

use smithers_core::engine::{StepOptions, step};
use smithers_core::{Callback, Failure, Workflow, component};

use self::answer::Reader;
pub use self::answer::{AgentResult, Answer};
pub use self::configured::{ConfiguredAgent, Tools, claude, codex};
pub use self::conversation::{NamedConversation, create_conversation};
use self::drive::Task;
use self::record::Observers;
pub use self::record::ToolCall;
use crate::agent::Price;
use crate::process::Env;

/// The three elements differ only in where their agent comes from.
macro_rules! agent_step {
    ($(#[$doc:meta])* $name:ident($($own_props:tt)*) = $agent:expr) => {
        $(#[$doc])*
        #[component]
        pub fn $name<T: Answer = String>(
            $($own_props)*
            /// The model, if not the vendor's default.
            model: Option<String>,
            /// The only tools it has, all of them approved. Without it, Claude may read and edit files in its directory.
            #[prop(into)]
            allowed_tools: Option<Tools>,
            /// Tools or patterns that it may not use.
            #[prop(into)]
            disallowed_tools: Option<Tools>,
            /// Lets it read and not write.
            read_only: bool,
            /// Turns off every permission check and sandbox.
            dangerously_skip_permissions: bool,
            /// Instructions added to the vendor's own.
            system_prompt: Option<String>,
            /// The most model calls in one attempt.
            max_turns: Option<u32>,
            /// MCP servers, as JSON or as the path of a JSON file.
            mcp_config: Option<String>,
            /// Its directory, which may be relative to [`use_dir`](crate::use_dir).
            dir: Option<PathBuf>,
            /// Changes to its environment.
            #[prop(into)]
            env: Option<Env>,
            /// How long one attempt may take.
            timeout: Option<Duration>,
            /// How long it may print nothing.
            idle_timeout: Option<Duration>,
            /// How often it is tried again after failures that usually pass. Without it, an outage is waited out.
            retries: Option<u32>,
            /// How often it is asked to correct an answer that cannot be used.
            repairs: Option<u32>,
            /// Its rates, which an agent that reports no cost needs under a cost budget.
            price: Option<Price>,
            /// Continues this conversation, instead of starting with a fresh context.
            conversation: Option<NamedConversation>,
            /// Checks the answer. Its error goes back to the agent, to be corrected.
            validate: Option<Callback<T>>,
            /// Receives what the agent says as it works.
            on_progress: Option<Callback<String>>,
            /// Receives each call of a tool.
            on_tool_call: Option<Callback<ToolCall>>,
            /// Receives the result.
            on_finished: Option<Callback<AgentResult<T>>>,
            /// Observes a failure, which goes on up regardless. Its cause is an [`AgentFailure`](crate::AgentFailure).
            on_error: Option<Callback<Failure>>,
            /// The prompt.
            children: String,
        ) -> Workflow<AgentResult<T>> {
            let agent = $agent
                .maybe(model, ConfiguredAgent::model)
                .maybe(allowed_tools, ConfiguredAgent::allowed_tools)
                .maybe(disallowed_tools, ConfiguredAgent::disallowed_tools)
                .maybe(read_only.then_some(()), |agent, ()| agent.read_only())
                .maybe(dangerously_skip_permissions.then_some(()), |agent, ()| {
                    agent.dangerously_skip_permissions()
                })
                .maybe(system_prompt, ConfiguredAgent::system_prompt)
                .maybe(max_turns, ConfiguredAgent::max_turns)
                .maybe(mcp_config, ConfiguredAgent::mcp_config)
                .maybe(dir, ConfiguredAgent::dir)
                .maybe(env, ConfiguredAgent::env)
                .maybe(timeout, ConfiguredAgent::timeout)
                .maybe(idle_timeout, ConfiguredAgent::idle_timeout)
                .maybe(retries, ConfiguredAgent::retries)
                .maybe(repairs, ConfiguredAgent::repairs)
                .maybe(price, ConfiguredAgent::price);
            let observers = Observers { on_progress, on_tool_call };
            let task = Task { agent, prompt: children, conversation, observers };
            step(StepOptions { on_finished, on_error, ..StepOptions::default() }, async move |step| {
                let reader = Reader::new(validate);
                reader.result(drive::run(&step, task, &reader).await?)
            })
        }
    };
}

agent_step! {
    /// Asks an agent that is chosen at run time. The other props apply to each of its alternatives.
    ///
    /// ```
    /// # extern crate smithers_core as smithers;
    /// # use {smithers_agents::*, smithers_core::*};
    /// # fn _f() -> Workflow {
    /// let reviewer = claude().model("opus").or(codex()).read_only();
    /// workflow! {
    ///     let safe = <Ask<bool> agent={reviewer}>"Is the last commit safe to release?"</Ask>;
    ///     if !safe.data {
    ///         <Fail reason="the reviewer objects" />
    ///     }
    /// }
    /// # }
    /// # fn main() {}
    /// ```
    Ask(
        /// Who is asked.
        #[prop(into)]
        agent: ConfiguredAgent,
    ) = agent
}

agent_step! {
    /// Asks Claude Code. `<Claude<T>>` gives a `T` as the result's `data`.
    ///
    /// ```
    /// # extern crate smithers_core as smithers;
    /// # use {smithers_agents::*, smithers_core::*};
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let script = ScriptedAgent::new([Turn::data(["src/lib.rs"])]);
    /// script.play(workflow! {
    ///     let files = <Claude<Vec<String>> allowed_tools={["Read", "Grep"]}>"Which files parse dates?"</Claude>;
    ///     assert_eq!(files.data, ["src/lib.rs"]);
    /// })
    /// .await?;
    /// # Ok(()) }
    /// ```
    Claude() = claude()
}

agent_step! {
    /// Asks Codex. It refuses the props that it cannot honour, which [`CodexCli`](crate::CodexCli) lists.
    Codex() = codex()
}
