//! The tree of steps, beside the chosen one.

use anyhow::Result;
use maud::{Markup, html};
use smithers_db::inspect::{DisplayStatus, Inspection, OutlineLimits, OutlineNode};
use smithers_db::{Seq, display};

use super::parts::mark;
use super::place::MAX_CHILDREN;
use super::{Place, transcript};
use crate::clock::Clock;
use crate::labels;

const CHILDREN: u32 = 30;

pub async fn steps(run: &Inspection, clock: Clock, place: &Place) -> Result<Markup> {
    let extent = OutlineLimits { nodes: 300, children: CHILDREN, opened: place.opened() };
    let Some(root) = run.outline(extent).await?.filter(|root| !root.children.is_empty()) else {
        return Ok(html! { p.empty { "No step has started." } });
    };
    let chosen = place.step.unwrap_or_else(|| most_pressing(&root).id);
    let detail = run.step(chosen).await?;
    Ok(html! {
        div.split {
            nav.card.tree aria-label="Steps" { (Tree { clock, place, chosen }.below(&root)) }
            @match detail {
                Some(detail) => (transcript::step(run, clock, place, &detail).await?),
                None => p.empty { "This run has no such step." },
            }
        }
    })
}

/// The step that a person would look at first.
fn most_pressing(branch: &OutlineNode) -> &OutlineNode {
    let urgency = |child: &&OutlineNode| match child.standing {
        DisplayStatus::Failed if branch.standing != DisplayStatus::Completed => 3,
        DisplayStatus::Running | DisplayStatus::Interrupted => 2,
        DisplayStatus::Waiting => 1,
        DisplayStatus::Completed | DisplayStatus::Failed => 0,
    };
    branch.children.iter().max_by_key(urgency).map_or(branch, most_pressing)
}

struct Tree<'p> {
    clock: Clock,
    place: &'p Place,
    chosen: Seq,
}

impl Tree<'_> {
    fn below(&self, parent: &OutlineNode) -> Markup {
        let shown = parent.children.len() as u32;
        html! {
            ul {
                @if parent.hidden > 0 && shown < MAX_CHILDREN {
                    li { a.row.more href=(self.place.opening(parent.id, CHILDREN.max(shown * 4))) {
                        "Show " (parent.hidden) " more"
                    } }
                } @else if parent.hidden > 0 {
                    li.row.more { (parent.hidden) " earlier ones are in the timeline" }
                }
                @for branch in &parent.children { (self.branch(branch)) }
            }
        }
    }

    fn branch(&self, branch: &OutlineNode) -> Markup {
        let (label, inner) = labels::chain(branch);
        let label = display::line(&label, 200);
        let row = html! {
            (mark(branch.standing))
            span.label title=(label) { (label) }
            @if let Some(cost) = known_cost(branch).filter(|cost| *cost > 0.0) {
                span.figure { (display::dollars(Some(cost))) }
            }
            span.figure.time { (self.clock.lasted(branch.started_at, branch.ended_at)) }
        };
        let is_open = branch.standing != DisplayStatus::Completed
            || self.place.opened().contains_key(&inner.id)
            || holds(branch, self.chosen);
        html! {
            li id={ "node-" (branch.id) } {
                @if branch.children.is_empty() && branch.hidden == 0 {
                    a.row href=(self.place.step(branch.id, None))
                        aria-current=[(branch.id == self.chosen).then_some("true")] { (row) }
                } @else {
                    details open[is_open] { summary.row { (row) } (self.below(inner)) }
                }
            }
        }
    }
}

fn holds(branch: &OutlineNode, node: Seq) -> bool {
    branch.id == node || branch.children.iter().any(|child| holds(child, node))
}

/// What `branch` and all below it have cost, if all of that was read.
fn known_cost(branch: &OutlineNode) -> Option<f64> {
    let below = branch.children.iter().map(known_cost).sum::<Option<f64>>()?;
    (branch.hidden == 0).then_some(branch.spend.cost_usd + below)
}
