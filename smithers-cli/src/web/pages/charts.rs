//! Where the time and the money went.

use anyhow::Result;
use maud::{Markup, html};
use smithers_db::inspect::{Attempt, AttemptFilter, Inspection};
use smithers_db::{Page, Seq, Spend};
use smithers_report::figures;

use super::RunQuery;
use super::parts::path;
use crate::clock::{Clock, time_of_day};

const TASKS: usize = 200;
const BARS: u32 = 50;

pub async fn timeline(run: &Inspection, clock: Clock, query: &RunQuery) -> Result<Markup> {
    let page = Page::first(TASKS as u32 + 1).after(query.at.unwrap_or(Seq::MAX));
    let mut attempts = run.attempts(AttemptFilter::default(), page).await?;
    let has_earlier = attempts.len() > TASKS;
    attempts.truncate(TASKS);
    attempts.reverse();
    let Some(Attempt { task: first, .. }) = attempts.first() else {
        return Ok(html! { p.empty { "No step has started." } });
    };
    let since_first = |at| clock.span(first.started_at, at);
    let whole =
        attempts.iter().map(|attempt| since_first(attempt.task.completed_at)).fold(1, i64::max);
    let percent = |span: i64| 100.0 * span as f64 / whole as f64;
    Ok(html! {
        div.card.chart {
            div.line.axis {
                span { "From " (time_of_day(first.started_at)) }
                span.track { @for part in 0..=4 { span { (figures::duration(whole * part / 4)) } } }
                span {}
            }
            @for Attempt { task, node, standing, .. } in &attempts {
                @let start = percent(since_first(Some(task.started_at)));
                @let width = percent(clock.span(task.started_at, task.completed_at));
                a.line id={ "task-" (task.id) } href=(query.step(*node, Some(task.id.seq()))) {
                    (path(if task.path.is_empty() { &task.component_type } else { &task.path }))
                    span.track.ruled {
                        span class={ "bar " (standing) } role="img" aria-label=(standing)
                            style=(format!("left:{start:.2}%;width:{width:.2}%")) {}
                    }
                    span.figure { (clock.lasted(task.started_at, task.completed_at)) }
                }
            }
        }
        p.pager {
            @if has_earlier { a href=(query.at(Some(first.id.seq()))) { "Earlier tasks" } }
            @if query.at.is_some() { a href=(query.at(None)) { "Newest tasks" } }
        }
    })
}

pub async fn cost(run: &Inspection, query: &RunQuery) -> Result<Markup> {
    if run.spend.calls == 0 {
        return Ok(html! { p.empty { "This run has called no agent." } });
    }
    let costs = run.costs(BARS).await?;
    // Without any price, tokens are the best measure there is.
    let is_priced = run.spend.cost_usd > 0.0;
    let size = |spend: &Spend| if is_priced { spend.cost_usd } else { spend.tokens() as f64 };
    let bar = |spend: &Spend, largest: f64| {
        html! {
            span.track {
                span.bar style=(format!("width:{:.2}%", 100.0 * size(spend) / largest)) {}
            }
            span.figure { (figures::tokens(spend.tokens())) " tokens" }
            b.figure { (figures::cost(spend)) }
        }
    };
    let largest_step =
        costs.by_step.iter().map(|(.., spend)| size(spend)).fold(f64::EPSILON, f64::max);
    let largest_iteration =
        costs.by_iteration.iter().map(|(_, spend)| size(spend)).fold(f64::EPSILON, f64::max);
    let of_many = |shown: usize, which| {
        html! { @if shown == BARS as usize { small { " the " (shown) " " (which) } } }
    };
    Ok(html! {
        section.card.chart.costs {
            h2 { "By iteration" (of_many(costs.by_iteration.len(), "last")) }
            @for (iteration, spend) in &costs.by_iteration {
                div.line {
                    span {
                        @if *iteration == 0 { "Outside any loop" }
                        @else { "Iteration " (iteration) }
                    }
                    (bar(spend, largest_iteration))
                }
            }
        }
        section.card.chart.costs {
            h2 { "By step" (of_many(costs.by_step.len(), "dearest")) }
            @for (node, step, spend) in &costs.by_step {
                a.line href=(query.step(*node, None)) { (path(step)) (bar(spend, largest_step)) }
            }
        }
    })
}
