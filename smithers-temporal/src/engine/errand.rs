//! One activity, from the snapshot to the clearing up. Each stage is on disk before the next has any effect.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use smithers_agents::executor::{AttemptId, Job};
use smithers_agents::git::Git;
use smithers_agents::git::transfer::{Applied, Snapshot, WorkTree};
use smithers_agents::process::{Stop, Supervision};
use smithers_core::Halt;
use smithers_core::engine::Step;
use tokio::time::Instant;

use super::credentials::public_url;
use super::relay::Cursor;
use super::{Fleet, facts};
use crate::depot::{Depot, Shelf};
use crate::limits::{FIRST_PATIENCE, MAX_LABEL_BYTES, UNCLAIMED_NOTICE, UNCLAIMED_REMINDER};
use crate::message::{Ending, Order, Report, Ticket, Work, own_queue, random_name};
use crate::patience::Patience;
use crate::server::{Activity, End, Sighting};

/// Where a conversation lives. It follows the vendor's id, so it is stored wherever that is.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Holder {
    worker: String,
    /// Agents remember paths, so every turn gets a checkout of this name.
    place: String,
}

impl Holder {
    pub fn append_to(&self, id: &mut String) {
        *id += &format!("@{}/{}", self.worker, self.place);
    }

    pub fn strip_from(id: &mut String) -> Option<Self> {
        let (own, rest) = id.rsplit_once('@')?;
        let (worker, place) = rest.split_once('/')?;
        let holder = Self { worker: worker.into(), place: place.into() };
        id.truncate(own.len());
        Some(holder)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Verdict {
    /// The worker reported. Its changes are in the step's directory, unless `unapplied` says why not.
    Done {
        ending: Ending,
        holder: Holder,
        unapplied: Option<String>,
    },
    /// It gave no result, and changed nothing here. Another try may work.
    Lost(String),
    /// The conversation's worker did not take it.
    Unclaimed,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    attempt: AttemptId,
    losses: u32,
    /// Tells a command that was edited before a resume from the one that is running.
    work: u64,
    /// Random, as two databases may have the same execution, path and attempt.
    parcel: String,
    activity: String,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Named,
    Sent(Snapshot),
    Started(Snapshot),
    Ended(Verdict),
}

/// How many workers this attempt had lost before a resume.
pub(super) fn losses(job: &Job<'_>) -> Result<u32, Halt> {
    let record = job.step.recall(facts::RECORD)?.filter(|record| record.attempt == job.id);
    Ok(record.map_or(0, |record| record.losses))
}

impl Record {
    async fn advance(&mut self, stage: Stage, step: &Step) -> Result<()> {
        self.stage = stage;
        step.remember(facts::RECORD, self).map_err(Halt::into_error)?;
        step.sync().await.map_err(Halt::into_error)
    }
}

pub(super) struct Errand<'a> {
    pub fleet: &'a Fleet,
    pub work: &'a Work,
    pub dir: Option<&'a Path>,
    pub holder: Option<Holder>,
    pub losses: u32,
}

impl Errand<'_> {
    pub async fn run(&self, job: &mut Job<'_>) -> Verdict {
        let (step, Supervision { stop, secrets, .. }) = (job.step, job.supervision);
        let say = |text: String| step.notice(secrets.redact(&text));
        let patience = Patience { limit: self.fleet.patience, stop, say: &say };
        let verdict = self.see_through(job, patience).await;
        verdict.unwrap_or_else(|error| Verdict::Failed(secrets.redact(&error.to_string())))
    }

    async fn see_through(&self, job: &mut Job<'_>, patience: Patience<'_>) -> Result<Verdict> {
        let (step, server) = (job.step, &self.fleet.server);
        // Git is never stopped half-way on purpose.
        let supervision = job.supervision.clone().with_stop(Stop::default());
        let git = Git::new(self.dir.unwrap_or(Path::new(".")).into(), supervision);
        let (tree, inside) = WorkTree::open(git).await?;
        let url = self.url(tree.git()).await?;
        let public = public_url(&url);
        if job.supervision.secrets.redact(&public) != public {
            bail!("the git remote's URL holds a secret, which workers would get; use another URL");
        }
        let depot_of = |record: &Record| Depot {
            git: tree.git().clone(),
            url: url.clone(),
            parcel: record.parcel.clone(),
        };

        let fresh = self.new_record(job)?;
        let key = |record: &Record| (record.attempt.clone(), record.losses, record.work);
        let mut record = match step.recall(facts::RECORD).map_err(Halt::into_error)? {
            Some(record) if key(&record) == key(&fresh) => record,
            // An outage ended the last attempt before its result was seen, and that is paid for.
            Some(record @ Record { stage: Stage::Started(_), .. }) if record.work == fresh.work => {
                Record { attempt: fresh.attempt, losses: fresh.losses, ..record }
            }
            earlier => {
                if let Some(earlier) = earlier.filter(|it| !matches!(it.stage, Stage::Ended(_))) {
                    patience.insist(|| server.cancel(&earlier.activity)).await?;
                    clear(&depot_of(&earlier), step).await;
                }
                let mut record = fresh;
                record.advance(Stage::Named, step).await?;
                record
            }
        };
        let depot = depot_of(&record);
        loop {
            let next = match &record.stage {
                Stage::Named => Stage::Sent(self.send(&tree, &inside, &depot, patience).await?),
                Stage::Sent(base) => {
                    let activity = Activity {
                        id: &record.activity,
                        queue: &self.queue(),
                        ticket: Ticket { url: public.clone(), parcel: depot.parcel.clone() },
                        lost_after: self.fleet.lost_after,
                        claim_within: self.holder.as_ref().map(|_| self.fleet.lost_after),
                    };
                    if let Err(error) = patience.insist(|| server.start(&activity)).await {
                        // Should it have started after all, its worker finds no order.
                        clear(&depot, step).await;
                        return Err(error);
                    }
                    Stage::Started(base.clone())
                }
                Stage::Started(base) => {
                    let end = self.follow(&record.activity, &depot, patience, job).await?;
                    Stage::Ended(self.collect(end, base, &tree, &depot, patience, job).await?)
                }
                Stage::Ended(verdict) => {
                    clear(&depot, step).await;
                    return Ok(verdict.clone());
                }
            };
            record.advance(next, step).await?;
        }
    }

    fn new_record(&self, job: &Job<'_>) -> Result<Record> {
        let work = smithers_db::stable_hash(&match self.work {
            // An agent's request changes with what is left of a budget, and its work is paid for.
            Work::Agent { name, .. } => name.clone(),
            Work::Command(process) => serde_json::to_string(process)?,
        });
        let (attempt, parcel) = (job.id.clone(), random_name());
        let label = format!("{}/{}", attempt.execution, job.step.path());
        let label = &label[..label.floor_char_boundary(MAX_LABEL_BYTES)];
        let activity = format!("{label}/{}/{parcel}", attempt.number);
        Ok(Record { attempt, losses: self.losses, work, parcel, activity, stage: Stage::Named })
    }

    fn queue(&self) -> String {
        let queue = &self.fleet.queue;
        self.holder.as_ref().map_or_else(|| queue.clone(), |it| own_queue(queue, &it.worker))
    }

    fn place(&self, depot: &Depot) -> String {
        self.holder.as_ref().map_or(&depot.parcel, |holder| &holder.place).clone()
    }

    async fn url(&self, git: &Git) -> Result<String> {
        let name = &self.fleet.git;
        let url = git.run(&["ls-remote", "--get-url", "--", name]).await?;
        if url.contains(':') {
            return Ok(url);
        }
        match git.dir.join(url).canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(_) => {
                bail!("{name:?} leads to no git repository; correct `git`, or add that remote")
            }
        }
    }

    async fn send(
        &self,
        tree: &WorkTree,
        inside: &Path,
        depot: &Depot,
        patience: Patience<'_>,
    ) -> Result<Snapshot> {
        let mut git = tree.git().clone();
        git.env = git.env.remove("GIT_LITERAL_PATHSPECS");
        let dir = format!("./{}", inside.display());
        if dir != "./" && git.ask(&["check-ignore", "--quiet", &dir]).await?.is_some() {
            bail!("git ignores `{dir}`, so a worker would find it empty; run the step elsewhere");
        }
        let author = git.ask(&["config", "--get-regexp", r"^user\.(name|email)$"]).await?;
        let author = author.iter().flat_map(|lines| lines.lines());
        let order = Order {
            author: author
                .filter_map(|it| it.split_once(' '))
                .map(|(k, v)| (k.into(), v.into()))
                .collect(),
            work: self.work.clone(),
            snapshot: tree.snapshot(None).await?,
            inside: inside.into(),
            place: self.place(depot),
        };
        let files = [&*tree.pack(&order.snapshot).await?];
        patience.at_most(FIRST_PATIENCE).insist(|| depot.put(Shelf::Order, &order, &files)).await?;
        Ok(order.snapshot)
    }

    /// Passes on the activity's progress, and a stop, until it ends.
    async fn follow(
        &self,
        activity: &str,
        depot: &Depot,
        patience: Patience<'_>,
        job: &mut Job<'_>,
    ) -> Result<End> {
        let server = &self.fleet.server;
        let mut cursor = Cursor::load(job, &depot.parcel)?;
        let (mut last, mut is_cancelled) = (Sighting::default(), false);
        let mut remind_at = Instant::now() + UNCLAIMED_NOTICE;
        loop {
            let seen = tokio::select! {
                biased;
                () = patience.stop.requested(), if !is_cancelled => {
                    is_cancelled = true;
                    patience.insist(|| server.cancel(activity)).await.map(|()| None)
                }
                seen = patience.insist(|| server.watch(activity, &last)) => seen.map(Some),
            };
            last = match seen {
                Ok(Some(seen)) => seen,
                Ok(None) => continue,
                // Its worker may have finished all the same, and the git remote will say.
                Err(error) => {
                    job.step.lasting_notice(format!("{MAY_BE_AT_WORK}: {error}"));
                    return Ok(End::Unknown(error));
                }
            };
            if let Some(page) = last.page.take()
                && let Err(error) = cursor.catch_up(page, depot, patience, job).await
            {
                // Nobody would watch what it spends from here on.
                if let Err(error) = patience.insist(|| server.cancel(activity)).await {
                    job.step.lasting_notice(format!("{MAY_BE_AT_WORK}: {error}"));
                }
                return Err(error);
            }
            if let Some(end) = last.end.take() {
                return Ok(end);
            }
            if !last.is_claimed && Instant::now() >= remind_at {
                remind_at += UNCLAIMED_REMINDER;
                (patience.say)(self.why_unclaimed().await);
            }
        }
    }

    async fn why_unclaimed(&self) -> String {
        let Fleet { server, queue, lost_after, .. } = self.fleet;
        if self.holder.is_some() {
            format!("waiting up to {lost_after:?} for the worker that holds the conversation")
        } else if server.is_served(queue).await.unwrap_or_default() {
            format!(
                "waiting for a worker on the queue {queue:?}; those seen lately are busy or gone"
            )
        } else {
            format!(
                "no worker has asked the queue {queue:?} for work lately; start one with \
                 `smithers-worker --address {} --queue {queue}`",
                server.address()
            )
        }
    }

    /// Takes the worker's report. One that was given up for lost may have left it, and it is paid for.
    async fn collect(
        &self,
        end: End,
        base: &Snapshot,
        tree: &WorkTree,
        depot: &Depot,
        patience: Patience<'_>,
        job: &mut Job<'_>,
    ) -> Result<Verdict> {
        let Some((report, commit)) = patience.insist(|| depot.take(Shelf::Report)).await? else {
            return match end {
                End::Unclaimed => Ok(Verdict::Unclaimed),
                End::Closed(why) => Ok(Verdict::Lost(why)),
                End::Unknown(error) => Err(error),
            };
        };
        let Report { ending, snapshot, last_page, worker, was_scripted } = report;
        Cursor::load(job, &depot.parcel)?.catch_up(last_page, depot, patience, job).await?;
        let step = job.step;
        if was_scripted {
            step.standing_notice(SCRIPTED, Some(SCRIPTED.into()));
        }
        let applied = tree.apply(base, &snapshot, step, &depot.parcel).await;
        let fault = match applied {
            Ok(Applied::Whole) => None,
            Ok(Applied::Uncommitted(head)) => {
                step.lasting_notice(format!(
                    "the branch moved while the step ran, so the changes of its commit {head} are uncommitted"
                ));
                None
            }
            Ok(Applied::Conflict(files)) => Some(format!(
                "they conflict with others made meanwhile to {files}; give parallel steps a `<Worktree>` each"
            )),
            Err(error) => Some(error.to_string()),
        };
        let unapplied = fault.map(|why| {
            format!("the step's changes were not applied: {why}. Its files are in commit {commit}^")
        });
        Ok(Verdict::Done { ending, holder: Holder { worker, place: self.place(depot) }, unapplied })
    }
}

const MAY_BE_AT_WORK: &str = "its worker may still be at work";
const SCRIPTED: &str = "a worker played a script in place of an agent";

/// The work is over, so trouble with clearing up must not undo it.
async fn clear(depot: &Depot, step: &Step) {
    if let Err(error) = depot.clear().await {
        step.lasting_notice(format!(
            "`{}` is left on the git remote: {error}",
            depot.reference("*")
        ));
    }
}
