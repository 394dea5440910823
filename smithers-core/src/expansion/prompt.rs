//! The parts of a prompt that are not plain formatting.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};
use std::path::Path;

use anyhow::{Context, bail};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::Value;

use crate::failure::{Failure, Halt};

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

/// `<Prompt file=… />`, which is a template only if it is given values.
pub fn push_template(
    prompt: &mut String,
    file: &Path,
    values: Vec<(&str, Value)>,
) -> Result<(), Halt> {
    let mut text = read(file);
    if !values.is_empty() {
        text = text.and_then(|source| render(file, &source, &values.into_iter().collect()));
    }
    match text {
        Ok(text) => prompt.push_str(&text),
        Err(error) => {
            return Err(Halt::Failed(Failure::new(format!("{error:#}")).into_setup_fault()));
        }
    }
    Ok(())
}

/// The file's text, the same whichever editor saved it.
fn read(file: &Path) -> anyhow::Result<String> {
    let unreadable = || format!("cannot read the prompt file {} as UTF-8 text", file.display());
    let text = std::fs::read_to_string(file).with_context(unreadable)?;
    if text.contains('\0') {
        bail!("{}: it has NUL bytes, as UTF-16 does; save it as UTF-8", unreadable());
    }
    let text = text.trim_start_matches('\u{feff}').trim_end();
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn render(file: &Path, source: &str, values: &BTreeMap<&str, Value>) -> anyhow::Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    // `{#` is common in shell and Markdown, so comments get delimiters that `read` lets no file have.
    templates.set_syntax(SyntaxConfig::builder().comment_delimiters("\0#", "#\0").build()?);

    let name = file.display().to_string();
    let error = match templates.render_named_str(&name, source, minijinja::value::Serde(values)) {
        Ok(rendered) => return Ok(rendered),
        Err(error) => error,
    };
    // The range may end inside a character, which may be an invisible one.
    let place =
        error.range().and_then(|at| source.get(at.start..source.ceil_char_boundary(at.end)));
    let given: Vec<_> = values.keys().copied().collect();
    bail!(
        "cannot render the prompt file {name}, line {}: {} at `{}`; the values given are: {}",
        error.line().unwrap_or(1),
        error.detail().map_or_else(|| error.kind().to_string(), str::to_owned),
        place.unwrap_or_default().escape_debug(),
        given.join(", "),
    )
}
