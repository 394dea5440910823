//! `--from STEP`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use smithers_db::engine::{NodeKind, NodeRow, StepPath, new_execution_id};
use smithers_db::{Db, Execution, Seq};

use super::choose::{listed, not_running};

/// A node with its id and its path.
type Step = (Seq, String, NodeRow);

/// The id of a fork from just before `step`, and what to tell the user.
///
/// It forks the execution that was `named`, or else the `latest` of this command. If that is
/// itself an unfinished fork from this step, the command is being repeated and goes on with it.
pub async fn at(
    db: &Db,
    step: &str,
    named: Option<Execution>,
    latest: Option<Execution>,
    fresh: bool,
) -> Result<(String, String)> {
    if let Some(fork) = latest.as_ref().filter(|latest| !fresh && !latest.status.is_final())
        && let Some(source) = &fork.forked_from
        && named.as_ref().is_none_or(|named| named.id == *source || named.id == fork.id)
        && was_forked_at(db, &fork.id, source, step).await?
    {
        let notice = format!(
            "going on with the unfinished fork of {source} from `{step}`; `--fresh` would fork \
             again"
        );
        return Ok((not_running(fork.clone())?.id, notice));
    }

    let source = named.or(latest).context(
        "`--from` needs an earlier run, and this command has none here; name one with \
         `--resume ID`",
    )?;
    let source = not_running(source)?.id;
    let id = new_execution_id();
    let steps = db.executions().steps(&source).await?;
    let (before, path) = find(&source, step, &steps)?;
    db.executions().fork(&source, before, &id).await?;
    let notice = format!(
        "forked from {source} just before {path}; state is as it was then, but files are not \
         restored"
    );
    Ok((id, notice))
}

/// Whether `step` is the first node of `source` that `fork` has no copy of.
async fn was_forked_at(db: &Db, fork: &str, source: &str, step: &str) -> Result<bool> {
    let executions = db.executions();
    if executions.get(source).await?.is_none() {
        return Ok(false);
    }
    let originals = executions.steps(source).await?;
    let copies = executions.steps(fork).await?;
    let Ok((named, _)) = find(source, step, &originals) else { return Ok(false) };
    for (index, (id, _, original)) in originals.iter().enumerate() {
        let was_copied = copies.get(index).is_some_and(|(_, _, copy)| {
            copy.id == original.id && copy.started_at == original.started_at
        });
        if !was_copied {
            return Ok(*id == named);
        }
    }
    Ok(false)
}

/// The id of the first node of what `name` names, and its path.
///
/// `name` is looked for among the paths of nodes, then of phases, then among `let` variables.
fn find<'s>(execution: &str, name: &str, steps: &'s [Step]) -> Result<(Seq, &'s str)> {
    let mut found = newest_where(steps, |path, node| {
        node.kind != NodeKind::Root && StepPath::new(path).matches(name)
    });
    if found.is_empty() {
        found = phases_named(name, steps);
    }
    if found.is_empty() {
        found = newest_where(steps, |_, node| binds(node, name));
    }
    match (found.iter().find(|(_, path)| *path == name), &found[..]) {
        (Some(step), _) | (None, [step]) => Ok(*step),
        (None, []) => bail!(no_such_step(execution, name, steps)),
        (None, _) => {
            let paths = listed(found.iter().map(|(_, path)| *path));
            bail!("`{name}` names {} steps of {execution}; give one of:{paths}", found.len())
        }
    }
}

/// The nodes that `is_wanted`, oldest first. An execution that started from the top again has a
/// path more than once, and then only its newest node counts.
fn newest_where(steps: &[Step], is_wanted: impl Fn(&str, &NodeRow) -> bool) -> Vec<(Seq, &str)> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (id, path, node) in steps.iter().rev() {
        if is_wanted(path, node) && seen.insert(path) {
            found.push((*id, path.as_str()));
        }
    }
    found.reverse();
    found
}

/// Whether a `let` binds the node's value to `variable`.
fn binds(node: &NodeRow, variable: &str) -> bool {
    node.variables.as_ref().is_some_and(|all| all.split(' ').any(|bound| bound == variable))
}

/// The phases below the newest root that `name` names, each with the id of its first child.
///
/// A phase has no row. The labels of its children begin with its own instead.
fn phases_named<'s>(name: &str, steps: &'s [Step]) -> Vec<(Seq, &'s str)> {
    let newest_root = steps.iter().rposition(|(_, _, node)| node.kind == NodeKind::Root);
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (id, path, node) in &steps[newest_root.unwrap_or(0)..] {
        let label_start = path.len().saturating_sub(node.label.len());
        let mut phases: Vec<_> = StepPath::new(&node.label).segments().collect();
        phases.pop();
        for phase in phases {
            let phase_path = &path[..label_start + phase.path.as_str().len()];
            if StepPath::new(phase_path).matches(name) && seen.insert(phase_path) {
                found.push((*id, phase_path));
            }
        }
    }
    found
}

pub fn no_such_step(execution: &str, name: &str, steps: &[Step]) -> String {
    let steps = steps.iter().rev().filter(|(_, _, node)| node.kind == NodeKind::Step);
    match listed(steps.map(|(_, path, _)| &**path)) {
        none if none.is_empty() => format!("{execution} has started no step, so none is `{name}`"),
        paths => format!("{execution} has started no step `{name}`; it has, newest first:{paths}"),
    }
}
