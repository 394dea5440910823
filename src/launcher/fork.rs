//! `--from STEP`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use smithers_core::engine::names_step;
use smithers_db::{Db, Execution, NodeKind, NodeRow, Seq, new_execution_id};

use super::choose::{idle, listed};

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
            "going on with the unfinished fork of {source} from `{step}`; `--fresh` would fork again"
        );
        return Ok((idle(fork.clone())?.id, notice));
    }

    let source = named.or(latest).context(
        "`--from` needs an earlier run, and this command has none here; name one with `--resume ID`",
    )?;
    let (source, id) = (idle(source)?.id, new_execution_id());
    let steps = db.executions().steps(&source).await?;
    let (before, path) = find(&source, step, &steps)?;
    db.executions().fork(&source, before, &id).await?;
    let notice = format!(
        "forked from {source} just before {path}; state is as it was then, but files are not restored"
    );
    Ok((id, notice))
}

/// Whether `step` is the first node of `source` that `fork` has no copy of.
async fn was_forked_at(db: &Db, fork: &str, source: &str, step: &str) -> Result<bool> {
    let executions = db.executions();
    if executions.get(source).await?.is_none() {
        return Ok(false);
    }
    let (originals, copies) = (executions.steps(source).await?, executions.steps(fork).await?);
    let is_copy =
        |((_, _, a), (_, _, b)): &(&Step, &Step)| (a.id, a.started_at) == (b.id, b.started_at);
    let first_lost = originals.get(originals.iter().zip(&copies).take_while(is_copy).count());
    Ok(find(source, step, &originals).is_ok_and(|step| Some(step.0) == first_lost.map(|s| s.0)))
}

/// The first node of what `name` names, and its path.
fn find<'s>(execution: &str, name: &str, steps: &'s [Step]) -> Result<(Seq, &'s str)> {
    // A run that had to start from the top has each path again, and its last use counts.
    let mut seen = HashSet::new();
    let mut found: Vec<_> = (steps.iter().rev())
        .filter(|(_, path, node)| node.kind != NodeKind::Root && names_step(name, path))
        .filter(|(_, path, _)| seen.insert(path))
        .map(|(id, path, _)| (*id, &**path))
        .collect();
    found.reverse();
    if found.is_empty() {
        let last_pass = steps.rsplit(|(_, _, node)| node.kind == NodeKind::Root).next();
        let mut seen = HashSet::new();
        found.extend(last_pass.into_iter().flatten().flat_map(phases));
        found.retain(|(_, path)| names_step(name, path) && seen.insert(*path));
    }
    if found.is_empty() {
        let mut seen = HashSet::new();
        let bound =
            steps.iter().rev().filter(|(_, path, node)| binds(node, name) && seen.insert(path));
        found.extend(bound.map(|(id, path, _)| (*id, &**path)));
        found.reverse();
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

/// Whether a `let` binds the node's value to `variable`.
fn binds(node: &NodeRow, variable: &str) -> bool {
    node.variables.as_ref().is_some_and(|all| all.split(' ').any(|bound| bound == variable))
}

/// The paths of the phases around a node. They have no rows, and begin its label instead.
fn phases((id, path, node): &Step) -> impl Iterator<Item = (Seq, &str)> {
    let start = path.len() - node.label.len();
    node.label.match_indices('/').map(move |(end, _)| (*id, &path[..start + end]))
}

pub fn no_such_step(execution: &str, name: &str, steps: &[Step]) -> String {
    let steps = steps.iter().rev().filter(|(_, _, node)| node.kind == NodeKind::Step);
    match listed(steps.map(|(_, path, _)| &**path)) {
        none if none.is_empty() => format!("{execution} has started no step, so none is `{name}`"),
        paths => format!("{execution} has started no step `{name}`; it has, newest first:{paths}"),
    }
}
