//! The list of runs.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;
use smithers_db::{Db, Page, Status};
use smithers_report::{figures, text};

use super::parts::badge;
use super::{RunQuery, frame};
use crate::clock::{Clock, date_and_time};
use crate::runs;

const PAGE: usize = 50;

#[derive(Deserialize)]
pub struct ListQuery {
    after: Option<i64>,
}

pub async fn list(db: &Db, clock: Clock, query: &ListQuery) -> Result<Markup> {
    let page = Page::first(PAGE as u32 + 1).after(query.after.unwrap_or(i64::MAX));
    let list = runs::list(db, page).await?;
    let body = html! {
        h1 { "Runs" }
        @if list.is_empty() {
            p.empty { "No runs yet. They appear here as soon as a workflow starts." }
        } @else {
            div.card { table.runs {
                thead { tr {
                    th { "Run" } th { "Status" } th.wide { "Note" } th.number { "Started" }
                    th.number { "Time" } th.number { "Steps" } th.number { "Cost" }
                } }
                tbody {
                    @for run in list.iter().take(PAGE) {
                        @let execution = &run.execution;
                        @let asks = runs::questions(run).next().is_some();
                        tr id={ "run-" (execution.number) } {
                            td { a href=(RunQuery::of(&execution.id).href()) {
                                b { (runs::workflow(execution)) } " " code { (execution.id) }
                            } }
                            td {
                                @if asks && execution.status == Status::Running {
                                    (badge("waiting"))
                                }
                                @else { (badge(execution.status)) }
                            }
                            td.wide.asks[asks] { (text::line(&runs::headline(run, clock), 200)) }
                            td.number title=(date_and_time(execution.started_at)) {
                                (clock.ago(execution.started_at))
                            }
                            td.number { (runs::elapsed(run, clock)) }
                            td.number { (run.steps) }
                            td.number { (figures::cost(&run.spend)) }
                        }
                    }
                }
            } }
        }
        @if list.len() > PAGE {
            p.pager { a href={ "./?after=" (list[PAGE - 1].execution.number) } { "Older runs" } }
        }
    };
    Ok(frame("Runs", &body))
}
