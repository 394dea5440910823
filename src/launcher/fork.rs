//! `--from STEP`.

use anyhow::{Context, Result};
use smithers_db::engine::{find_step, new_execution_id};
use smithers_db::{Db, Execution};

use super::choose::not_running;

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
    let (before, path) = find_step(&source, step, &steps)?;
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
    let Ok((named, _)) = find_step(source, step, &originals) else { return Ok(false) };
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
