//! Acting out a turn.

use std::path::{Component, Path};
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::Timestamp;
use serde_json::json;

use super::turn::{Edit, Fields, Turn};
use crate::agent::{
    Entry, Event, EventSink, Failure, FailureKind, Outcome, Reply, Request, Settings, Usage,
};
use crate::id;
use crate::process::{Ending, Stop, Supervision};

const NAME: &str = "the scripted agent";

pub(super) async fn play(
    Turn(turn): &Turn,
    request: &Request,
    supervision: &Supervision,
    events: &mut dyn EventSink,
) -> Outcome {
    let started = Instant::now();
    // An instant turn is over before a budget that its own usage reaches could stop it.
    let can_stop = turn.delay_ms > 0 || supervision.stop.is_requested();
    let conversation_id = request.conversation.id().map_or_else(id::uuid, str::to_owned);
    events.send(Event::Conversation(conversation_id.clone())).await;

    let Fields { input_tokens, output_tokens, cost_usd, .. } = *turn;
    let usage = Usage { input_tokens, output_tokens, cost_usd: Some(cost_usd), ..Usage::default() };
    let spend = request.conversation.meter().seen(usage);
    events.send(Event::Usage(spend)).await;

    let result = act(turn, &request.settings, can_stop, &supervision.stop, events).await;
    Outcome::new(result)
        .with_spend(spend)
        .with_conversation(conversation_id)
        .with_duration(started.elapsed())
}

async fn act(
    turn: &Fields,
    settings: &Settings,
    can_stop: bool,
    stop: &Stop,
    events: &mut dyn EventSink,
) -> Result<Reply, Failure> {
    if can_stop {
        wait(Duration::from_millis(turn.delay_ms), settings, stop).await?;
    }
    if settings.max_cost_usd.is_some_and(|left| turn.cost_usd > left) {
        return Err(Failure::reported(FailureKind::Budget, NAME, "it reached the cost budget", ""));
    }
    write_files(turn, settings.dir.as_deref().unwrap_or(Path::new(".")), events).await?;
    let reply = answer(turn)?;
    events.send(Event::Entry(Entry::Text { text: reply.output.clone() })).await;
    Ok(reply)
}

/// Lets `delay` pass, unless a stop or a timeout comes first.
async fn wait(delay: Duration, settings: &Settings, stop: &Stop) -> Result<(), Failure> {
    let failure = |kind, ending: Ending| Failure::new(kind, format!("{NAME} {ending}"));
    let limit = settings.timeout.min(settings.idle_timeout);
    tokio::select! {
        biased;
        () = stop.requested() => return Err(failure(FailureKind::Stopped, Ending::Stopped)),
        () = tokio::time::sleep(delay.min(limit)) => {}
    }
    if delay <= limit {
        Ok(())
    } else if limit == settings.timeout {
        Err(failure(FailureKind::Timeout, Ending::TimedOut(limit)))
    } else {
        Err(failure(FailureKind::Idle, Ending::Idle(limit)))
    }
}

fn answer(turn: &Fields) -> Result<Reply, Failure> {
    if let Some(kind) = turn.fail {
        let cause = turn.reply.as_deref().unwrap_or("its script says so");
        let mut failure = Failure::reported(kind, NAME, cause, "");
        if let Some(millis) = turn.resets_in_ms {
            failure.resets_at = Timestamp::now().checked_add(Duration::from_millis(millis)).ok();
        }
        return Err(failure);
    }
    let mut reply = match (&turn.reply, &turn.data) {
        (Some(text), _) => Reply::new(text),
        (None, Some(data)) => Reply::new(data.to_string()),
        (None, None) => Reply::new(""),
    };
    reply.structured = turn.data.clone().filter(|data| !data.is_null());
    Ok(reply)
}

enum Change<'a> {
    Write(&'a str),
    Edit(&'a Edit),
    Delete,
}

async fn write_files(turn: &Fields, dir: &Path, events: &mut dyn EventSink) -> Result<(), Failure> {
    let mut changes: Vec<_> =
        turn.write.iter().map(|(path, text)| ("Write", path, Change::Write(text))).collect();
    changes.extend(turn.edit.iter().map(|edit| ("Edit", &edit.path, Change::Edit(edit))));
    changes.extend(turn.delete.iter().map(|path| ("Delete", path, Change::Delete)));
    for (index, (tool, path, change)) in changes.into_iter().enumerate() {
        let id = format!("call_{index}");
        let input = json!({"file_path": path});
        let call = Entry::ToolCall { id: id.clone(), name: tool.into(), input };
        events.send(Event::Entry(call)).await;
        if let Err(error) = apply(&change, dir, Path::new(path)) {
            let message =
                format!("{NAME} could not change `{path}` in `{}`: {error}", dir.display());
            return Err(Failure::new(FailureKind::Other, message));
        }
        let result = Entry::ToolResult { id, text: "done".into(), is_error: false };
        events.send(Event::Entry(result)).await;
    }
    Ok(())
}

/// Each change does nothing if it has been made, because an interrupted turn is played again.
fn apply(change: &Change, dir: &Path, path: &Path) -> io::Result<()> {
    if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(io::Error::other("a script's paths must stay inside the agent's directory"));
    }
    let path = dir.canonicalize()?.join(path);
    match change {
        Change::Write(text) => {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            fs::write(&path, text)
        }
        Change::Edit(Edit { old, new, .. }) => {
            let text = fs::read_to_string(&path)?;
            let is_made = text.contains(new) && (new.contains(old) || !text.contains(old));
            if is_made {
                Ok(())
            } else if text.contains(old) {
                fs::write(&path, text.replacen(old, new, 1))
            } else {
                Err(io::Error::other(format!("it does not contain {old:?}")))
            }
        }
        Change::Delete if path.symlink_metadata().is_ok() => fs::remove_file(&path),
        Change::Delete => Ok(()),
    }
}
