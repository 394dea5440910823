//! `show`: a run's tree, totals and waits. What needs attention comes last, next to the prompt.

use std::io;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use smithers_db::engine::detached_log;
use smithers_db::inspect::{DisplayStatus, Inspection, OutlineLimits, OutlineNode};
use smithers_db::{Question, Status};
use smithers_report::figures::count;
use smithers_report::style::{ALERT, BAD, BOLD, DIM, PLAIN};
use smithers_report::{figures, input, labels, shell, text};

use super::{Console, RunArg};
use crate::clock::{Clock, date_and_time};
use crate::runs;
use crate::terminal::{self, Out};

pub const MAX_WAITS: usize = 10;

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    run: RunArg,
    /// Show every step, not only the unfinished, the failed and the newest
    #[arg(short, long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let run = console.inspect(&self.run).await?;
        let (nodes, children) = if self.all { (u32::MAX, u32::MAX) } else { (50, 12) };
        let tree =
            run.outline(OutlineLimits { nodes, children, opened: Default::default() }).await?;
        let out = &mut console.out;
        let clock = console.clock;
        if self.json {
            let mut json = runs::to_json(&run);
            json["tree"] = json!(tree);
            return Ok(out.json(&json)?);
        }
        if let Some(root) = tree.filter(|root| !root.children.is_empty()) {
            print_children(out, &root, 0, clock)?;
            out.line(PLAIN, "")?;
        }
        Ok(print_standing(out, &run, clock, if self.all { usize::MAX } else { MAX_WAITS })?)
    }
}

/// How the run stands, up to `waits` of what it waits for, and how to go on.
pub fn print_standing(
    out: &mut Out,
    run: &Inspection,
    clock: Clock,
    waits: usize,
) -> io::Result<()> {
    print_summary(out, run, clock)?;
    print_waits(out, run, clock, waits)?;
    if runs::can_resume(&run.execution) {
        out.put(DIM, &format!("\n{} ", runs::advice(&run.execution)))?;
        out.line(PLAIN, &format!("smithers resume {}", runs::target(&run.db)))?;
    }
    Ok(())
}

fn print_children(
    out: &mut Out,
    parent: &OutlineNode,
    depth: usize,
    clock: Clock,
) -> io::Result<()> {
    let indent = "  ".repeat(depth);
    if parent.hidden > 0 && !parent.children.is_empty() {
        out.line(DIM, &format!("{indent}… {} more", parent.hidden))?;
    }
    for node in &parent.children {
        let mut notes = format!("  {}", clock.lasted(node.started_at, node.ended_at));
        let (label, node) = labels::chain(node);
        if node.spend.calls > 0 {
            notes += &format!("  {}", figures::cost(&node.spend).replace("unknown", "unpriced"));
        }
        if node.hidden > 0 && node.children.is_empty() {
            notes += &format!("  ({} inside)", node.hidden);
        }
        let room = out.columns.saturating_sub(indent.len() + 2 + notes.len());
        let label = text::line(&label, room.max(12));
        let (style, mark) = terminal::mark(node.standing);
        out.put(PLAIN, &indent)?.put(style, mark)?.put(PLAIN, " ")?;
        out.put(if node.is_step { BOLD } else { PLAIN }, &label)?.line(DIM, &notes)?;
        // A failure goes up through every container, and is told where it began.
        if let Some(error) = &node.error
            && node.children.iter().all(|child| child.standing != DisplayStatus::Failed)
        {
            let error = text::line(error, out.columns.saturating_sub(indent.len() + 2));
            out.line(BAD, &format!("{indent}  {error}"))?;
        }
        print_children(out, node, depth + 1, clock)?;
    }
    Ok(())
}

fn print_summary(out: &mut Out, run: &Inspection, clock: Clock) -> io::Result<()> {
    let Inspection { execution, spend, .. } = run;
    let name = format!("{} {} ", runs::workflow(execution), execution.id);
    let style = terminal::status_style(execution.status);
    out.put(BOLD, &name)?.line(style, &execution.status.to_string())?;

    let mut times = format!("  started {}", date_and_time(execution.started_at));
    if !run.is_live() {
        times += &format!(", last active {}", clock.ago(run.last_active));
    }
    if let Some(original) = &execution.forked_from {
        times += &format!(", forked from {original}");
    }
    out.line(DIM, &times)?;
    let log = run.db.path().map(|database| detached_log(database, &execution.id));
    if let Some(log) = log.filter(|log| log.exists()) {
        out.line(DIM, &format!("  its output is in {}", shell::quote(log)))?;
    }

    let mut totals = vec![runs::elapsed(run, clock), count(run.steps, "step")];
    totals.extend(runs::caught(run));
    if run.iteration > 0 {
        totals.push(format!("iteration {}", run.iteration));
    }
    if spend.calls > 0 {
        let tokens = format!("{} tokens", figures::tokens(spend.tokens()));
        totals.extend([count(spend.calls, "agent call"), tokens, figures::cost(spend)]);
    }
    out.line(PLAIN, &format!("  {}", totals.join(" · ")))?;
    match (&execution.reason, execution.status) {
        (Some(reason), _) => out.block("  ", style, reason),
        (None, Status::Interrupted) => out.line(style, "  its process was killed, or crashed"),
        (None, _) => Ok(()),
    }
}

fn print_waits(out: &mut Out, run: &Inspection, clock: Clock, limit: usize) -> io::Result<()> {
    let mut waits: Vec<_> = run.waits.iter().collect();
    waits.sort_by_key(|wait| wait.waiting.question.is_none());
    for wait in waits.iter().take(limit) {
        let text = labels::waiting(&wait.waiting, clock.now().as_millisecond());
        out.put(ALERT, "\n◆ ")?.put(BOLD, &text::line(&wait.path, usize::MAX))?;
        out.line(DIM, &format!("  for {}", clock.lasted(wait.since, None)))?;
        out.block("  ", ALERT, &text)?;
        match (&wait.queued_answer, &wait.waiting.question) {
            (Some(answer), _) => out.line(DIM, &format!("  answered, not yet read: {answer}"))?,
            (None, Some(question)) => {
                let target = runs::target(&run.db);
                out.block("  ", PLAIN, &shell::how_to_answer(question, wait.request, &target))?;
                if let Question::Answer { schema, .. } = question
                    && !input::wants_text(schema)
                {
                    out.line(DIM, &format!("  VALUE must fit {schema}"))?;
                }
            }
            (None, None) => {}
        }
    }
    match waits.len().saturating_sub(limit) {
        0 => Ok(()),
        more => out.line(DIM, &format!("\n… and {more} more; `--all` shows them")),
    }
}
