//! One turn of a script.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::agent::FailureKind;

/// What the scripted agent does for one request: it reports its usage, waits, changes files, then
/// answers or fails.
///
/// | Field in a file | Method | Meaning |
/// |---|---|---|
/// | `reply`, `data` | `reply`, `data` | The answer, as text or as JSON |
/// | `fail` | `fail` | A [`FailureKind`] in snake case; `reply` is then its message |
/// | `resets_in_ms` | `usage_limit` | When a usage limit ends |
/// | `step`, `prompt_contains` | `for_step`, `for_prompt` | Which requests it is for |
/// | `times`, `repeat` | `times`, `repeat` | How often it is used; once by default |
/// | `write` | `write` | `{path: text}`; every path is inside the agent's directory |
/// | `edit`, `delete` | `edit`, `delete` | `[{path, old, new}]` and `[path]` |
/// | `delay_ms` | `delay` | How long it takes |
/// | `input_tokens`, `output_tokens`, `cost_usd` | `tokens`, `cost` | Its spend; none by default |
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Turn(pub(super) Fields);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Fields {
    step: Option<String>,
    prompt_contains: Option<String>,
    times: Option<u32>,
    repeat: bool,
    pub reply: Option<String>,
    #[serde(deserialize_with = "even_if_null")]
    pub data: Option<Value>,
    pub fail: Option<FailureKind>,
    pub resets_in_ms: Option<u64>,
    pub write: BTreeMap<String, String>,
    pub edit: Vec<Edit>,
    pub delete: Vec<String>,
    pub delay_ms: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    pub path: String,
    pub old: String,
    pub new: String,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl<'de> Deserialize<'de> for Turn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TurnVisitor)
    }
}

/// Checks a turn before the parser moves on, so that an error gets the turn's own line.
struct TurnVisitor;

impl<'de> Visitor<'de> for TurnVisitor {
    type Value = Turn;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a turn, such as {"reply": "Done."}"#)
    }

    fn visit_map<M: MapAccess<'de>>(self, fields: M) -> Result<Turn, M::Error> {
        let turn = Fields::deserialize(MapAccessDeserializer::new(fields))?;
        match turn.fault() {
            Some(fault) => Err(M::Error::custom(format!("a turn {fault}"))),
            None => Ok(Turn(turn)),
        }
    }
}

impl Fields {
    /// What is wrong with a turn from a file, as the rest of a sentence.
    fn fault(&self) -> Option<&'static str> {
        if self.reply.is_none() && self.data.is_none() && self.fail.is_none() {
            Some("needs `reply`, `data` or `fail`")
        } else if self.data.is_some() && self.fail.is_some() {
            Some("cannot have both `data` and `fail`")
        } else if self.times.is_some() && self.repeat {
            Some("cannot have both `times` and `repeat`")
        } else if self.resets_in_ms.is_some() && self.fail != Some(FailureKind::UsageLimit) {
            Some("has `resets_in_ms` but no usage limit")
        } else if self.cost_usd < 0.0 {
            Some("cannot have a negative `cost_usd`")
        } else {
            None
        }
    }
}

impl Turn {
    /// Answers with text.
    pub fn reply(text: impl Into<String>) -> Self {
        Self(Fields { reply: Some(text.into()), ..Fields::default() })
    }

    /// Answers with a typed value. One that cannot be written as JSON makes the turn fail.
    pub fn data(value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(data) => Self(Fields { data: Some(data), ..Fields::default() }),
            Err(error) => Self::fail(FailureKind::Other)
                .message(format!("the turn's data is not JSON: {error}")),
        }
    }

    /// Fails.
    pub fn fail(kind: FailureKind) -> Self {
        Self(Fields { fail: Some(kind), ..Fields::default() })
    }

    /// Fails with a usage limit that resets after this long.
    pub fn usage_limit(resets_in: Duration) -> Self {
        Self(Fields {
            resets_in_ms: Some(millis(resets_in)),
            ..Self::fail(FailureKind::UsageLimit).0
        })
    }

    /// Sets the message of a failure, or the text that goes with data.
    pub fn message(self, text: impl Into<String>) -> Self {
        Self(Fields { reply: Some(text.into()), ..self.0 })
    }

    /// Keeps the turn for the step of this name.
    pub fn for_step(self, name: impl Into<String>) -> Self {
        Self(Fields { step: Some(name.into()), ..self.0 })
    }

    /// Keeps the turn for a prompt that contains this text.
    pub fn for_prompt(self, text: impl Into<String>) -> Self {
        Self(Fields { prompt_contains: Some(text.into()), ..self.0 })
    }

    /// Uses the turn this many times.
    pub fn times(self, times: u32) -> Self {
        Self(Fields { times: Some(times), repeat: false, ..self.0 })
    }

    /// Uses the turn as often as it is needed.
    pub fn repeat(self) -> Self {
        Self(Fields { repeat: true, ..self.0 })
    }

    /// Writes a file, creating its folders.
    pub fn write(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.write.insert(path.into(), text.into());
        self
    }

    /// Replaces the first `old` in a file with `new`, after any writes.
    pub fn edit(
        mut self,
        path: impl Into<String>,
        old: impl Into<String>,
        new: impl Into<String>,
    ) -> Self {
        self.0.edit.push(Edit { path: path.into(), old: old.into(), new: new.into() });
        self
    }

    /// Deletes a file, after any edits.
    pub fn delete(mut self, path: impl Into<String>) -> Self {
        self.0.delete.push(path.into());
        self
    }

    /// Takes this long, during which it can be stopped or time out.
    pub fn delay(self, delay: Duration) -> Self {
        Self(Fields { delay_ms: millis(delay), ..self.0 })
    }

    /// Uses tokens.
    pub fn tokens(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self(Fields { input_tokens, output_tokens, ..self.0 })
    }

    /// Costs this many US dollars.
    pub fn cost(self, cost_usd: f64) -> Self {
        Self(Fields { cost_usd, ..self.0 })
    }

    pub(super) fn fits(&self, step: Option<&str>, prompt: &str) -> bool {
        let fits_step = self.0.step.is_none() || self.0.step.as_deref() == step;
        let fits_prompt = self.0.prompt_contains.as_ref().is_none_or(|text| prompt.contains(text));
        fits_step && fits_prompt
    }

    /// Whether it is kept for certain requests.
    pub(super) fn is_selective(&self) -> bool {
        self.0.step.is_some() || self.0.prompt_contains.is_some()
    }

    pub(super) fn has_uses_left(&self, uses: u32) -> bool {
        self.0.repeat || uses < self.0.times.unwrap_or(1)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
