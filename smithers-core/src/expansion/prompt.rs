//! The parts of a prompt that are not plain formatting.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};
use std::path::Path;

use anyhow::Context;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::Value;

use crate::Halt;

pub fn push_formatted(prompt: &mut String, text: Arguments<'_>) -> Result<(), Halt> {
    prompt.write_fmt(text).map_err(|_| Halt::fail("a value in the prompt could not be formatted"))
}

/// `{value:json}`.
pub fn push_json<T: Serialize + ?Sized>(prompt: &mut String, value: &T) -> Result<(), Halt> {
    prompt.push_str(&serde_json::to_string_pretty(value).context(NOT_JSON)?);
    Ok(())
}

const NOT_JSON: &str = "a value in the prompt cannot be written as JSON";

pub fn template_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, Halt> {
    Ok(serde_json::to_value(value).context(NOT_JSON)?)
}

/// `<Prompt file=… />`.
pub fn push_template(
    prompt: &mut String,
    file: &Path,
    values: Vec<(&str, Value)>,
) -> Result<(), Halt> {
    let name = file.display().to_string();
    let source = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read the prompt file {name} as UTF-8 text"))?;
    let source =
        source.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n").replace('\r', "\n");

    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    let values: BTreeMap<_, _> = values.into_iter().collect();
    let rendered = templates.render_named_str(&name, &source, minijinja::value::Serde(&values));
    prompt.push_str(&rendered.map_err(|error| {
        // The range may end inside a character, which may be an invisible one.
        let place = error.range().and_then(|at| source.get(at.start..source.ceil_char_boundary(at.end)));
        let place = place.unwrap_or_default().escape_debug();
        let given: Vec<_> = values.keys().copied().collect();
        Halt::fail(format!(
            "cannot render the prompt file {name}, line {}: {} at `{place}`; the values given are: {}",
            error.line().unwrap_or(1),
            error.detail().map_or_else(|| error.kind().to_string(), str::to_owned),
            given.join(", "),
        ))
    })?);
    Ok(())
}
