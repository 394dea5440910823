//! From a reply to the step's result.

use std::any::TypeId;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_core::engine::Step;
use smithers_core::{Callback, FailureKind, Halt, Recordable};

use crate::agent::{BoxFuture, Denial, Reply, Usage};
use crate::schema::{AnswerSchema, InvalidAnswer};

/// A type that an agent can answer with. A `String` is its final message as it stands; any other is
/// asked for as JSON.
#[diagnostic::on_unimplemented(
    message = "an agent cannot answer with `{Self}`",
    note = "derive `serde::Serialize`, `serde::Deserialize` and `schemars::JsonSchema` for it"
)]
pub trait Answer: Recordable + JsonSchema + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Recordable + JsonSchema + Send + 'static> Answer for T {}

/// What an agent answered, and what that took over all the step's attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentResult<T = String> {
    /// The answer.
    pub data: T,
    /// Its final message.
    pub output: String,
    /// The vendor that answered, such as `claude`.
    pub agent: String,
    /// Tokens by kind, and cost.
    pub usage: Usage,
    /// The turns that its replies took, as the vendor counts them.
    pub turns: u32,
    /// How long its attempts ran.
    pub duration: Duration,
    /// The vendor's id for the conversation.
    pub conversation_id: Option<String>,
    /// The tool calls that were refused.
    pub denied: Vec<Denial>,
    /// What it did to the files.
    #[serde(default)]
    pub changes: smithers_git::Changes,
}

impl<T> AgentResult<T> {
    /// The tokens that budgets count.
    pub fn tokens(&self) -> u64 {
        self.usage.tokens()
    }

    /// The cost in US dollars, with the estimates for attempts that were killed. `None` if no
    /// attempt has one.
    pub fn cost_usd(&self) -> Option<f64> {
        self.usage.charged_usd()
    }
}

/// An [`AnswerReader`] without its type, so that the rest of the step is compiled once.
pub(super) trait Validator: Sync {
    fn schema(&self) -> Option<&Value>;

    /// Says what is wrong with the reply, or gives `None` if it can be used.
    fn validate<'a>(
        &'a self,
        step: &'a Step,
        reply: &'a Reply,
    ) -> BoxFuture<'a, Result<Option<String>, Halt>>;
}

/// Reads replies as a `T`, and puts them to the author's `validate`.
pub(super) struct AnswerReader<'a, T> {
    /// `None` for text.
    schema: Option<AnswerSchema<T>>,
    validate: Option<Callback<'a, T>>,
}

impl<'a, T: Answer> AnswerReader<'a, T> {
    pub fn new(validate: Option<Callback<'a, T>>) -> Self {
        let is_text = TypeId::of::<T>() == TypeId::of::<String>();
        let schema = if is_text { None } else { Some(AnswerSchema::new()) };
        Self { schema, validate }
    }

    fn read(&self, reply: &Reply) -> Result<T, InvalidAnswer> {
        match &self.schema {
            Some(schema) => schema.read(reply),
            None => T::deserialize(reply.output.as_str().into_deserializer())
                .map_err(|error: serde::de::value::Error| InvalidAnswer(error.to_string())),
        }
    }

    pub fn result(&self, accepted: AgentResult<Reply>) -> Result<AgentResult<T>, Halt> {
        let AgentResult {
            data,
            output,
            agent,
            usage,
            turns,
            duration,
            conversation_id,
            denied,
            changes,
        } = accepted;
        let data = self.read(&data)?;
        Ok(AgentResult {
            data,
            output,
            agent,
            usage,
            turns,
            duration,
            conversation_id,
            denied,
            changes,
        })
    }
}

impl<T: Answer> Validator for AnswerReader<'_, T> {
    fn schema(&self) -> Option<&Value> {
        self.schema.as_ref().map(AnswerSchema::json)
    }

    fn validate<'a>(
        &'a self,
        step: &'a Step,
        reply: &'a Reply,
    ) -> BoxFuture<'a, Result<Option<String>, Halt>> {
        Box::pin(async move {
            let data = match self.read(reply) {
                Ok(data) => data,
                Err(InvalidAnswer(fault)) => return Ok(Some(fault)),
            };
            let Some(validate) = &self.validate else { return Ok(None) };
            // Store the reply first. It is paid for, and the author's code may take long or crash.
            step.sync().await?;
            match step.call(validate, data).await {
                Err(Halt::Failed(failure)) if *failure.kind() == FailureKind::Error => {
                    Ok(Some(failure.message().to_owned()))
                }
                Err(halt) => Err(halt),
                Ok(()) => Ok(None),
            }
        })
    }
}
