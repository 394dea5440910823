//! The tree of steps, beside the chosen one.

use anyhow::Result;
use maud::{Markup, html};
use smithers_db::Seq;
use smithers_db::inspect::{DisplayStatus, Inspection, OutlineLimits, OutlineNode};
use smithers_report::{figures, labels, text};

use super::parts::mark;
use super::query::MAX_CHILDREN;
use super::{RunQuery, transcript};
use crate::clock::Clock;

const CHILDREN: u32 = 30;

pub async fn steps(run: &Inspection, clock: Clock, query: &RunQuery) -> Result<Markup> {
    let extent = OutlineLimits { nodes: 300, children: CHILDREN, opened: query.opened() };
    let Some(root) = run.outline(extent).await?.filter(|root| !root.children.is_empty()) else {
        return Ok(html! { p.empty { "No step has started." } });
    };
    let chosen = query.step.unwrap_or_else(|| most_pressing(&root).id);
    let detail = run.step(chosen).await?;
    Ok(html! {
        div.split {
            nav.card.tree aria-label="Steps" {
                (TreeRenderer { clock, query, chosen }.below(&root))
            }
            @match detail {
                Some(detail) => (transcript::step(run, clock, query, &detail).await?),
                None => p.empty { "This run has no such step." },
            }
        }
    })
}

/// The step that a person would look at first.
fn most_pressing(node: &OutlineNode) -> &OutlineNode {
    let urgency = |child: &&OutlineNode| match child.standing {
        DisplayStatus::Failed if node.standing != DisplayStatus::Completed => 3,
        DisplayStatus::Running | DisplayStatus::Interrupted => 2,
        DisplayStatus::Waiting => 1,
        DisplayStatus::Completed | DisplayStatus::Failed => 0,
    };
    node.children.iter().max_by_key(urgency).map_or(node, most_pressing)
}

struct TreeRenderer<'p> {
    clock: Clock,
    query: &'p RunQuery,
    chosen: Seq,
}

impl TreeRenderer<'_> {
    fn below(&self, parent: &OutlineNode) -> Markup {
        let shown = parent.children.len() as u32;
        html! {
            ul {
                @if parent.hidden > 0 && shown < MAX_CHILDREN {
                    li { a.row.more href=(self.query.opening(parent.id, CHILDREN.max(shown * 4))) {
                        "Show " (parent.hidden) " more"
                    } }
                } @else if parent.hidden > 0 {
                    li.row.more { (parent.hidden) " earlier ones are in the timeline" }
                }
                @for node in &parent.children { (self.node(node)) }
            }
        }
    }

    fn node(&self, node: &OutlineNode) -> Markup {
        let (label, inner) = labels::chain(node);
        let label = text::line(&label, 200);
        let row = html! {
            (mark(node.standing))
            span.label title=(label) { (label) }
            @if let Some(cost) = known_cost(node).filter(|cost| *cost > 0.0) {
                span.figure { (figures::dollars(Some(cost))) }
            }
            span.figure.time { (self.clock.lasted(node.started_at, node.ended_at)) }
        };
        let is_open = node.standing != DisplayStatus::Completed
            || self.query.opened().contains_key(&inner.id)
            || holds(node, self.chosen);
        html! {
            li id={ "node-" (node.id) } {
                @if node.children.is_empty() && node.hidden == 0 {
                    a.row href=(self.query.step(node.id, None))
                        aria-current=[(node.id == self.chosen).then_some("true")] { (row) }
                } @else {
                    details open[is_open] { summary.row { (row) } (self.below(inner)) }
                }
            }
        }
    }
}

fn holds(node: &OutlineNode, id: Seq) -> bool {
    node.id == id || node.children.iter().any(|child| holds(child, id))
}

/// What `node` and all below it have cost, if all of that was read.
fn known_cost(node: &OutlineNode) -> Option<f64> {
    let below = node.children.iter().map(known_cost).sum::<Option<f64>>()?;
    (node.hidden == 0).then_some(node.spend.cost_usd + below)
}
