//! The state at any point of its history.

use anyhow::{Context, Result};
use maud::{Markup, html};
use serde_json::Value;
use smithers_db::Page;
use smithers_db::inspect::Inspection;

use super::RunQuery;
use super::parts::{diff, excerpt, readable};
use crate::clock::date_and_time;

const MAX_KEYS: usize = 200;

pub async fn history(run: &Inspection, query: &RunQuery) -> Result<Markup> {
    let state = run.db.state();
    let length = state.history_length().await?.cast_signed();
    if length == 0 {
        return Ok(html! { p.empty { "This run has stored no state." } });
    }
    let number = query.at.unwrap_or(length).clamp(1, length);
    let gone = "this run has just been deleted";
    let id = state.nth_transition(number.cast_unsigned() - 1).await?.context(gone)?;
    let change =
        state.history_page(None, Page::first(1).after(id + 1)).await?.pop().context(gone)?;
    let then = state.snapshot_at(id).await?.values;
    let side = |value: &Option<Value>| value.as_ref().map(readable).unwrap_or_default();
    Ok(html! {
        div.card.slider {
            label for="moment" { "Change " b { (number) } " of " (length) }
            input #moment type="range" min="1" max=(length) value=(number)
                data-href=(query.at(None));
            a href=(query.at(None)) { "Latest" }
        }
        div.split.even {
            section.card.padded #change {
                h2 { code { (excerpt(&change.key)) } @match (&change.old_value, &change.new_value) {
                    (None, _) => " was added",
                    (_, None) => " was deleted",
                    _ => " changed",
                } }
                p.quiet {
                    (date_and_time(change.created_at)) " · id " (change.id)
                    @if let Some(trigger) = &change.trigger { " · " (excerpt(trigger)) }
                }
                (diff(&side(&change.old_value), &side(&change.new_value)))
            }
            section.card.padded {
                h2 { "The state after it" }
                dl.keys {
                    @for (key, value) in then.iter().take(MAX_KEYS) {
                        dt.changed[*key == change.key] { code { (excerpt(key)) } }
                        dd { pre.block { (excerpt(&format!("{value:#}"))) } }
                    }
                }
                @if then.len() > MAX_KEYS {
                    p.quiet { "and " (then.len() - MAX_KEYS) " more keys" }
                }
            }
        }
    })
}
