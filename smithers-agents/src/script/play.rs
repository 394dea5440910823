//! Acting out a turn.

use std::path::{Component, Path};
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::Timestamp;
use serde_json::{Value, json};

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

    let result = async {
        if can_stop {
            wait(Duration::from_millis(turn.delay_ms), &request.settings, &supervision.stop)
                .await?;
        }
        if request.settings.max_cost_usd.is_some_and(|left| cost_usd > left) {
            return Err(Failure::reported(
                FailureKind::Budget,
                NAME,
                "it reached the cost budget",
                "",
            ));
        }
        change_files(turn, request.settings.dir.as_deref().unwrap_or(Path::new(".")), events)
            .await?;
        let reply = answer(turn)?;
        events.send(Event::Entry(Entry::Text { text: reply.output.clone() })).await;
        Ok(reply)
    };
    Outcome {
        result: result.await,
        spend,
        conversation_id: Some(conversation_id),
        duration: started.elapsed(),
        script_turn: None,
    }
}

async fn wait(delay: Duration, settings: &Settings, stop: &Stop) -> Result<(), Failure> {
    let limit = settings.timeout.min(settings.idle_timeout);
    let (kind, ending) = tokio::select! {
        biased;
        () = stop.requested() => (FailureKind::Stopped, Ending::Stopped),
        () = tokio::time::sleep(delay.min(limit)) => match delay {
            delay if delay <= limit => return Ok(()),
            _ if limit == settings.timeout => (FailureKind::Timeout, Ending::TimedOut(limit)),
            _ => (FailureKind::Idle, Ending::Idle(limit)),
        },
    };
    Err(Failure::new(kind, format!("{NAME} {ending}")))
}

fn answer(turn: &Fields) -> Result<Reply, Failure> {
    if let Some(kind) = turn.fail {
        let failure = Failure::reported(
            kind,
            NAME,
            turn.reply.as_deref().unwrap_or("its script says so"),
            "",
        );
        let resets_at = turn
            .resets_in_ms
            .and_then(|millis| Timestamp::now().checked_add(Duration::from_millis(millis)).ok());
        return Err(Failure { resets_at, ..failure });
    }
    let output =
        turn.reply.clone().or_else(|| turn.data.as_ref().map(Value::to_string)).unwrap_or_default();
    Ok(Reply {
        output,
        structured: turn.data.clone().filter(|data| !data.is_null()),
        turns: 1,
        denied: Vec::new(),
    })
}

enum Change<'a> {
    Write(&'a str),
    Edit(&'a Edit),
    Delete,
}

async fn change_files(
    turn: &Fields,
    dir: &Path,
    events: &mut dyn EventSink,
) -> Result<(), Failure> {
    let mut changes: Vec<_> =
        turn.write.iter().map(|(path, text)| ("Write", path, Change::Write(text))).collect();
    changes.extend(turn.edit.iter().map(|edit| ("Edit", &edit.path, Change::Edit(edit))));
    changes.extend(turn.delete.iter().map(|path| ("Delete", path, Change::Delete)));
    for (index, (tool, path, change)) in changes.into_iter().enumerate() {
        let id = format!("call_{index}");
        events
            .send(Event::Entry(Entry::ToolCall {
                id: id.clone(),
                name: tool.into(),
                input: json!({"file_path": path}),
            }))
            .await;
        apply(&change, dir, Path::new(path)).map_err(|error| {
            Failure::new(
                FailureKind::Other,
                format!("{NAME} could not change `{path}` in `{}`: {error}", dir.display()),
            )
        })?;
        events
            .send(Event::Entry(Entry::ToolResult { id, text: "done".into(), is_error: false }))
            .await;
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
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text))
        }
        Change::Edit(Edit { old, new, .. }) => {
            let text = fs::read_to_string(&path)?;
            if text.contains(new) && (new.contains(old) || !text.contains(old)) {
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
