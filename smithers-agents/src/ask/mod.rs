//! Asking an agent, as a step.
//!
//! | Module | Job |
//! |---|---|
//! | `configured`, `resolve` | Whom the author asks, and who answers in this run |
//! | `retry` | Decides what comes next, with no I/O |
//! | `usage_limits` | The limits that the run has met |
//! | `stored` | Keeps that state in the journal |
//! | `retry_loop` | Does what was decided, until there is an answer or a failure |
//! | `attempt`, `recorder`, `cost` | Make one attempt, record its events, and price it |
//! | `answer` | Turns a reply into the step's result |
//! | `conversation` | One conversation over several steps |
//! | `steering` | Interrupts an attempt for the user's notes, and words them |
//! | `scripted` | What an execution remembers of the script that stands in for its agents |

mod answer;
mod attempt;
mod configured;
mod conversation;
mod cost;
mod recorder;
mod resolve;
mod retry;
mod retry_loop;
mod scripted;
mod steering;
mod stored;
mod usage_limits;

use std::path::PathBuf;
use std::time::Duration;

use smithers_core::engine::{StepOptions, step};
use smithers_core::{Callback, Failure, Workflow, component, use_db};

use self::answer::AnswerReader;
pub use self::answer::{AgentResult, Answer};
pub use self::configured::{Arguments, ConfiguredAgent, Patterns, Tools, claude, codex};
pub(crate) use self::conversation::ConversationRef;
pub use self::conversation::{NamedConversation, create_conversation};
use self::recorder::Observers;
pub use self::recorder::ToolCall;
pub(crate) use self::retry::RetryState;
use self::retry_loop::Task;
use crate::agent::{Price, with_settings};
use crate::process::Env;

/// Defines one of the three elements, which differ only in where their agent comes from.
macro_rules! agent_step {
    (
        { $(#[$element_doc:meta])* $element:ident($($own_props:tt)*) = $agent:expr }
        values {$(
            $(#[doc = $doc:tt])*
            $name:ident($parameter:ty) { prop$(($into:ident))?: $prop:ident, $($field:tt)* }
        )*}
        switches { $($(#[doc = $switch_doc:tt])* $switch:ident)* }
        step {$(
            $(#[doc = $step_doc:tt])*
            $step_name:ident($step_parameter:ty) { prop$(($step_into:ident))?: $step_prop:ident, $($step_field:tt)* }
        )*}
    ) => {
        $(#[$element_doc])*
        #[component]
        pub fn $element<T: Answer = String>(
            $($own_props)*
            $($(#[doc = $doc])* $(#[prop($into)])? $name: Option<$prop>,)*
            $($(#[doc = $switch_doc])* $switch: bool,)*
            $($(#[doc = $step_doc])* $(#[prop($step_into)])? $step_name: Option<$step_prop>,)*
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
            /// Observes a failure, which goes on up regardless. Its cause is an
            /// [`AgentFailure`](crate::AgentFailure).
            on_error: Option<Callback<Failure>>,
            /// The prompt.
            children: String,
        ) -> Workflow<AgentResult<T>> {
            let mut agent = $agent;
            $(if let Some(value) = $name {
                agent = agent.$name(value);
            })*
            $(if $switch {
                agent = agent.$switch();
            })*
            $(if let Some(value) = $step_name {
                agent = agent.$step_name(value);
            })*
            agent.guard_record(use_db().path());
            let observers = Observers { on_progress, on_tool_call };
            let task = Task { agent, prompt: children, conversation, observers };
            let options = StepOptions { on_finished, on_error, ..StepOptions::default() };
            step(options, async move |step| {
                let reader = AnswerReader::new(validate);
                reader.result(retry_loop::run(&step, task, &reader).await?)
            })
        }
    };
}

with_settings!(agent_step! {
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
});

with_settings!(agent_step! {
    /// Asks Claude Code. `<Claude<T>>` gives a `T` as the result's `data`.
    ///
    /// ```
    /// # extern crate smithers_core as smithers;
    /// # use {smithers_agents::*, smithers_core::*};
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let script = ScriptedAgent::new([Turn::data(["src/lib.rs"])]);
    /// script.play(workflow! {
    ///     let files = <Claude<Vec<String>> allowed_tools={["Read", "Grep"]}>
    ///         "Which files parse dates?"
    ///     </Claude>;
    ///     assert_eq!(files.data, ["src/lib.rs"]);
    /// })
    /// .await?;
    /// # Ok(()) }
    /// ```
    Claude() = claude()
});

with_settings!(agent_step! {
    /// Asks Codex. It refuses the props that it cannot honour, which [`CodexCli`](crate::CodexCli)
    /// lists.
    Codex() = codex()
});
