//! Changing a run, live or not. Each function gives a sentence on what really happened.

use std::mem::discriminant;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use smithers_db::engine::{LATE_NOTE, StepPath, listed};
use smithers_db::inspect::{Inspection, OpenWait};
use smithers_db::{Db, Error, Execution, Message, Question, Receipt, Seq, Status};
use smithers_report::labels::abbreviated;
use smithers_report::{input, text};
use tokio::time::{Instant, sleep};

use crate::clock::date_and_time;
use crate::runs;

const POLL: Duration = Duration::from_millis(10);
/// How long a live run gets to read a message.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a cancelled run gets to end its agents.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);

/// What a person says to a question.
pub enum Reply {
    Decision { approved: bool, note: Option<String> },
    Answer(String),
}

/// How a change reached its run.
enum Delivery<T> {
    Live,
    Stored(T),
}

pub async fn cancel(db: &Db) -> Result<String> {
    let id = db.execution_id();
    let executions = db.executions();
    let store = || executions.cancel(id, "cancelled by an operator");
    match deliver(db, Message::Cancel, store).await? {
        Delivery::Stored(true) => Ok(format!("Cancelled {id}, which was not running.")),
        Delivery::Stored(false) => bail!("run {id} has already ended: it is {}", status(db).await?),
        Delivery::Live => {
            let deadline = Instant::now() + CANCEL_TIMEOUT;
            while status(db).await? == Status::Running && Instant::now() < deadline {
                sleep(POLL).await;
            }
            match status(db).await? {
                Status::Cancelled => Ok(format!("Cancelled {id}.")),
                Status::Running => Ok(format!("Run {id} has heard, and is still ending its work.")),
                other => bail!("run {id} ended as {other} before it could be cancelled"),
            }
        }
    }
}

pub async fn set_state(db: &Db, key: &str, value: Value) -> Result<String> {
    let state = db.state();
    let old = state.get::<Value>(key).await?;
    let brief = |value: &Value| text::line(&value.to_string(), 60);
    let was = old.as_ref().map_or("a new key".into(), |old| format!("was {}", brief(old)));
    let change = format!("Set {key} to {} ({was})", brief(&value));
    let message = Message::SetState { key: key.into(), value: value.clone() };
    let store = || state.set_with_trigger(key, &value, "operator");
    Ok(match deliver(db, message, store).await? {
        Delivery::Live => format!("{change}; the run has it."),
        Delivery::Stored(()) if status(db).await?.is_final() => {
            format!("{change}; the run is over.")
        }
        Delivery::Stored(()) if old.is_some_and(|old| differ_in_kind(&old, &value)) => format!(
            "{change}. That is another kind of value: unless the workflow's type allows it, a \
             resume will fail until it is set again."
        ),
        Delivery::Stored(()) => format!("{change}; steps that start after a resume will see it."),
    })
}

fn differ_in_kind(old: &Value, new: &Value) -> bool {
    !old.is_null() && !new.is_null() && discriminant(old) != discriminant(new)
}

pub async fn reply(run: &Inspection, request: Option<Seq>, reply: Reply) -> Result<String> {
    let (wait, question) = choose(run, request, &reply)?;
    ensure!(
        !wait.has_expired(),
        "the time to answer {} ran out at {}, so this was not sent",
        abbreviated(&wait.path),
        date_and_time(Timestamp::from_millisecond(wait.waiting.until.unwrap_or_default())?),
    );
    let (done, value) = match (reply, question) {
        (Reply::Decision { approved, note }, _) => (
            if approved { "Approved" } else { "Denied" },
            json!({"approved": approved, "note": note}),
        ),
        (Reply::Answer(text), Question::Answer { schema, .. }) => {
            let value = input::parse_answer(&text, schema)?;
            // A run checks an answer against its type, but may not read this one for hours.
            if let Err(fault) = smithers_report::schema::check(&value, schema, schema) {
                bail!("the answer does not fit, and the question is still open: {fault}");
            }
            ("Answered", value)
        }
        (Reply::Answer(text), _) => ("Answered", text.into()),
    };
    let request = wait.request;
    let path = abbreviated(&wait.path);
    let inbox = run.db.inbox();
    let message = Message::Answer { request, value: value.clone() };
    let store = || inbox.leave_answer(request, value.clone());
    Ok(match deliver(&run.db, message, store).await? {
        Delivery::Live => format!("{done} {path}."),
        Delivery::Stored(()) => format!(
            "{done} {path}{}. The run is not running, and will read this after \
             `smithers resume {}`.",
            if wait.queued_answer.is_some() { ", in place of the earlier answer" } else { "" },
            runs::target(&run.db),
        ),
    })
}

/// The question that `reply` is for. It never guesses between several.
fn choose<'r>(
    run: &'r Inspection,
    request: Option<Seq>,
    reply: &Reply,
) -> Result<(&'r OpenWait, &'r Question)> {
    let is_decision = matches!(reply, Reply::Decision { .. });
    let (fitting, others): (Vec<_>, Vec<_>) = runs::questions(run)
        .filter(|(wait, _)| request.is_none_or(|request| request == wait.request))
        .partition(|(_, question)| matches!(question, Question::Approval { .. }) == is_decision);
    let Execution { id, status, .. } = &run.execution;
    match (&fitting[..], others.is_empty(), request) {
        ([only], ..) => Ok(*only),
        ([], true, Some(request)) => {
            bail!("request {request} of run {id} is not waiting for anyone; the run is {status}")
        }
        ([], true, None) => bail!("run {id} is not waiting for anyone; it is {status}"),
        ([], false, _) if is_decision => bail!("run {id} wants an answer; use `smithers answer`"),
        ([], false, _) => bail!("run {id} wants approval; use `smithers approve` or `deny`"),
        (several, ..) => {
            let lines = several.iter().map(|(wait, question)| {
                let prompt = text::line(question.prompt(), 60);
                format!("\n  --request {}  {}: {prompt}", wait.request, abbreviated(&wait.path))
            });
            bail!("run {id} asks several things; choose one:{}", lines.collect::<String>())
        }
    }
}

/// Interrupts the agent that `step` names, or the only one, to tell it `text`.
pub async fn note(run: &Inspection, step: Option<&str>, text: &str, keep: bool) -> Result<String> {
    let agents = agents_for_note(run, text).await?;
    let agent = if agents.is_empty() && step.is_none() && keep {
        None
    } else {
        Some(choose_agent(&run.execution.id, &agents, step)?)
    };
    send_note(run, agent, text, keep).await
}

/// The same for the agent step with this node. With none, it is kept for every later agent.
pub async fn note_to(
    run: &Inspection,
    node: Option<Seq>,
    text: &str,
    keep: bool,
) -> Result<String> {
    let agents = agents_for_note(run, text).await?;
    let agent = agents.iter().find(|(other, _)| Some(*other) == node);
    ensure!(agent.is_some() || node.is_none(), LATE_NOTE);
    send_note(run, agent, text, keep || node.is_none()).await
}

async fn agents_for_note(run: &Inspection, text: &str) -> Result<Vec<(Seq, String)>> {
    ensure!(!text.trim().is_empty(), "the note is empty; say what the agent should do");
    let Execution { id, status, .. } = &run.execution;
    ensure!(!status.is_final(), "the note came too late: run {id} is {status}; no agent was told");
    Ok(run.open_agent_steps().await?)
}

async fn send_note(
    run: &Inspection,
    agent: Option<&(Seq, String)>,
    text: &str,
    keep: bool,
) -> Result<String> {
    let id = &run.execution.id;
    let step = agent.map(|(node, _)| *node);
    let store = || async {
        let execution = run.db.executions().get(id).await?;
        if execution.is_some_and(|execution| execution.status.is_final()) {
            return Err(Error::Refused(LATE_NOTE.into()));
        }
        run.db.inbox().leave_note(step, text.into(), keep).await
    };
    let whom = match agent {
        Some((_, path)) if keep => format!("{} and every later agent", abbreviated(path)),
        Some((_, path)) => abbreviated(path),
        None => "every later agent".into(),
    };
    Ok(match deliver(&run.db, Message::Note { step, text: text.into(), keep }, store).await? {
        Delivery::Live => format!("The run has the note for {whom}."),
        Delivery::Stored(()) => format!(
            "Left the note for {whom}. The run is not running, and will read it after \
             `smithers resume {}`.",
            runs::target(&run.db),
        ),
    })
}

/// The agent step that `name` names, or the only one. It never guesses between several.
fn choose_agent<'a>(
    run: &str,
    agents: &'a [(Seq, String)],
    name: Option<&str>,
) -> Result<&'a (Seq, String)> {
    ensure!(
        !agents.is_empty(),
        "no agent of run {run} is at work, so none was told; `--keep`, without `--step`, leaves \
         the note for the later ones"
    );
    let paths = |agents: &[&(Seq, String)]| listed(agents.iter().map(|(_, path)| path.as_str()));
    let all: Vec<_> = agents.iter().collect();
    let mut named = all.clone();
    if let Some(name) = name {
        named.retain(|(_, path)| path == name);
        if named.is_empty() {
            named = agents.iter().filter(|(_, path)| StepPath::new(path).matches(name)).collect();
        }
        if named.is_empty() {
            named = agents.iter().filter(|(_, path)| path.contains(name)).collect();
        }
        ensure!(
            !named.is_empty(),
            "no agent `{name}` of run {run} is at work, so none was told; these are:{}",
            paths(&all)
        );
    }
    match named[..] {
        [only] => Ok(only),
        _ => bail!("run {run} has several agents at work; give `--step` one of:{}", paths(&named)),
    }
}

/// Makes a change with `store` if the run has no owner, and else sends the owner `message`.
async fn deliver<T, F: Future<Output = smithers_db::Result<T>>>(
    db: &Db,
    message: Message,
    store: impl Fn() -> F,
) -> Result<Delivery<T>> {
    let deadline = Instant::now() + READ_TIMEOUT;
    loop {
        let pid = match store().await {
            Err(Error::Owned { pid, .. }) => pid,
            stored => return Ok(Delivery::Stored(stored?)),
        };
        let id = db.execution_id();
        let inbox = db.inbox();
        let sent = inbox.send(message.clone()).await?;
        loop {
            match inbox.outcome(sent).await? {
                Receipt::Handled => return Ok(Delivery::Live),
                Receipt::Refused(why) => bail!("run {id} refused: {why}"),
                Receipt::Pending if Instant::now() >= deadline => bail!(
                    "run {id} (process {pid}) has not read its inbox for {} s, so it may be \
                     suspended; the message stays there, and takes effect if the run goes on",
                    READ_TIMEOUT.as_secs()
                ),
                Receipt::Pending => sleep(POLL).await,
            }
            // An owner that ended without reading it leaves the change to `store`.
            if status(db).await? != Status::Running && inbox.withdraw(sent).await == Ok(true) {
                break;
            }
        }
    }
}

async fn status(db: &Db) -> Result<Status> {
    Ok(runs::find(db, Some(db.execution_id())).await?.status)
}
