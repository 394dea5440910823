//! A run's page: its totals, what needs a person, and the tabs.

use anyhow::Result;
use maud::{Markup, html};
use smithers_db::inspect::{Inspection, OpenWait};
use smithers_db::{Db, Question, Spend};
use smithers_report::{figures, input, labels};

use super::parts::{badge, excerpt, path};
use super::query::Tab;
use super::{RunQuery, charts, frame, state, tree};
use crate::clock::{Clock, date_and_time};
use crate::runs;

const MAX_WAITS: usize = 10;
const MAX_REPORTS: usize = 200;

pub async fn run(db: &Db, clock: Clock, query: &RunQuery) -> Result<Markup> {
    let run = runs::inspect(db, Some(&query.id)).await?;
    let execution = &run.execution;
    let content = match query.tab {
        Tab::Steps => tree::steps(&run, clock, query).await?,
        Tab::Timeline => charts::timeline(&run, clock, query).await?,
        Tab::State => state::history(&run, query).await?,
        Tab::Cost => charts::cost(&run, query).await?,
        Tab::Reports => reports(&run).await?,
    };
    let mut waits: Vec<_> = run.waits.iter().collect();
    waits.sort_by_key(|wait| (wait.waiting.question.is_none(), wait.queued_answer.is_some()));
    let tabs = [
        (Tab::Steps, "Steps"),
        (Tab::Timeline, "Timeline"),
        (Tab::State, "State"),
        (Tab::Cost, "Cost"),
        (Tab::Reports, "Reports"),
    ];
    let body = html! {
        (heading(&run, clock))
        div #attention {
            @if execution.reason.is_some() || runs::can_resume(execution) {
                section #ending class={ "notice " (execution.status) } {
                    @if let Some(reason) = &execution.reason { pre { (excerpt(reason)) } }
                    @if runs::can_resume(execution) {
                        p {
                            (runs::advice(execution)) " "
                            code { "smithers resume " (runs::target(&run.db)) }
                        }
                    }
                }
            }
            @for wait in waits.iter().take(MAX_WAITS) { (waiting(&run, wait, clock, query)) }
            @if waits.len() > MAX_WAITS {
                p.quiet { "and " (waits.len() - MAX_WAITS) " more waits" }
            }
        }
        nav.tabs aria-label="Views of this run" {
            @for (tab, name) in tabs {
                a href=(query.tab(tab)) aria-current=[(tab == query.tab).then_some("page")] {
                    (name)
                }
            }
        }
        (content)
    };
    let sign = if runs::questions(&run).next().is_some() { "◆ " } else { "" };
    Ok(frame(&format!("{sign}{} {}", runs::workflow(execution), execution.status), &body))
}

fn heading(run: &Inspection, clock: Clock) -> Markup {
    let Inspection { execution, spend, .. } = run;
    // Calls without a price are counted beside the figure, unless there are no others.
    let is_mixed = spend.unpriced_calls > 0 && spend.unpriced_calls < spend.calls;
    let priced = if is_mixed { Spend { unpriced_calls: 0, ..*spend } } else { *spend };
    html! {
        div.heading {
            div.title {
                h1 { (runs::workflow(execution)) " " span #status { (badge(execution.status)) } }
                p.quiet {
                    code { (execution.id) } " · started " (date_and_time(execution.started_at))
                    @if let Some(original) = &execution.forked_from {
                        " · forked from " a href=(RunQuery::of(original).href()) { (original) }
                    }
                }
            }
            dl.totals {
                div { dt { "Time" } dd { (runs::elapsed(run, clock)) } }
                div { dt { "Steps" } dd #steps { (run.steps) } }
                div { dt { "Agent calls" } dd { (spend.calls) } }
                div { dt { "Tokens" } dd { (figures::tokens(spend.tokens())) } }
                div { dt { "Cost" } dd {
                    (figures::cost(&priced))
                    @if is_mixed { small { " + " (spend.unpriced_calls) " unpriced" } }
                } }
            }
            @if !execution.status.is_final() {
                form method="post" action="act"
                    data-confirm="Cancel this run? It cannot be resumed afterwards." {
                    input type="hidden" name="run" value=(execution.id);
                    button.danger name="verb" value="cancel" { "Cancel run" }
                }
            }
        }
    }
}

fn waiting(run: &Inspection, wait: &OpenWait, clock: Clock, query: &RunQuery) -> Markup {
    let summary = labels::waiting(&wait.waiting, clock.now().as_millisecond());
    let question = wait.waiting.question.as_ref();
    let summary = question.and(summary.split(':').next()).unwrap_or(&summary);
    html! {
        section.notice.waiting id={ "wait-" (wait.request) } {
            p.about {
                b { (summary) }
                a href=(query.step(wait.step, None)) { (path(&wait.path)) }
                span.quiet { "for " (clock.lasted(wait.since, None)) }
            }
            @if let Some(question) = question {
                p.question { (excerpt(question.prompt())) }
                form method="post" action="act" {
                    input type="hidden" name="run" value=(run.execution.id);
                    input type="hidden" name="request" value=(wait.request);
                    (controls(question))
                }
            }
            @if let Some(answer) = &wait.queued_answer {
                p.quiet { "Answered, and not yet read by the run: " code { (answer.to_string()) } }
            }
        }
    }
}

/// A text area, unlike an input, does not submit its form on Enter: a note must not approve.
fn controls(question: &Question) -> Markup {
    match question {
        Question::Approval { .. } => html! {
            textarea name="text" rows="1" aria-label="Note" placeholder="Add a note (optional)" {}
            button.primary name="verb" value="approve" { "Approve" }
            button name="verb" value="deny" { "Deny" }
        },
        Question::Answer { schema, .. } => html! {
            @let is_text = input::wants_text(schema);
            textarea name="text" rows="1" required aria-label="Answer"
                placeholder=(if is_text { "Your answer" } else { "Your answer, as JSON" }) {}
            button.primary name="verb" value="answer" { "Answer" }
            @if !is_text {
                details { summary { "Its schema" } pre { (excerpt(&format!("{schema:#}"))) } }
            }
        },
    }
}

async fn reports(run: &Inspection) -> Result<Markup> {
    let reports = run.db.vcs().reports().await?;
    Ok(html! {
        @if reports.is_empty() { p.empty { "This run has left no reports." } }
        @for report in reports.iter().rev().take(MAX_REPORTS) {
            article.card.padded id={ "report-" (report.id) } {
                h2 { (badge(report.severity)) " " (excerpt(&report.title)) }
                p.quiet { (excerpt(&report.report_type)) " · " (date_and_time(report.created_at)) }
                p.prose { (excerpt(&report.content)) }
                @if let Some(data) = &report.data { pre.block { (excerpt(&format!("{data:#}"))) } }
            }
        }
        @if reports.len() > MAX_REPORTS {
            p.quiet { code { "smithers reports" } " prints the older ones too." }
        }
    })
}
