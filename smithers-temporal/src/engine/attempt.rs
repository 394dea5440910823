//! One remote attempt, from taking the snapshot to removing its refs. Each stage is on disk before
//! the next has any effect.

use std::path::Path;

use anyhow::{Result, bail};
use smithers_agents::executor::Job;
use smithers_agents::process::Stop;
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_git::Git;
use smithers_git::transfer::{Applied, Snapshot, TransferTree};
use tokio::time::Instant;

use super::credentials::public_url;
use super::host::ConversationHost;
use super::record::{AttemptOutcome, AttemptRecord, AttemptStage};
use super::relay::Cursor;
use super::{RemoteExecutor, facts};
use crate::limits::{FIRST_RETRY_TIMEOUT, MAX_LABEL_BYTES, UNCLAIMED_NOTICE, UNCLAIMED_REMINDER};
use crate::message::{ActivityInput, Work, WorkReport, WorkRequest, own_queue, random_name};
use crate::retry::RetryPolicy;
use crate::server::{Activity, ActivityEnd, ActivityStatus};
use crate::transport::{GitTransport, RefKind};

/// One try at running an agent or a command on a worker.
pub(super) struct RemoteAttempt<'a> {
    pub executor: &'a RemoteExecutor,
    pub work: &'a Work,
    pub dir: Option<&'a Path>,
    pub host: Option<ConversationHost>,
    pub losses: u32,
}

impl RemoteAttempt<'_> {
    pub async fn run(&self, job: &mut Job<'_>) -> AttemptOutcome {
        let step = job.step;
        let stop = &job.supervision.stop;
        let secrets = &job.supervision.secrets;
        let notify = |text: String| step.notice(secrets.redact(&text));
        let policy = RetryPolicy { limit: self.executor.retry_timeout, stop, notify: &notify };
        let outcome = self.run_stages(job, policy).await;
        outcome.unwrap_or_else(|error| AttemptOutcome::Failed(secrets.redact(&error.to_string())))
    }

    async fn run_stages(
        &self,
        job: &mut Job<'_>,
        policy: RetryPolicy<'_>,
    ) -> Result<AttemptOutcome> {
        let step = job.step;
        let server = &self.executor.server;
        // Git is never stopped half-way on purpose.
        let supervision = job.supervision.clone().with_stop(Stop::default());
        let git = Git::new(self.dir.unwrap_or(Path::new(".")).into(), supervision);
        let (tree, subdir) = TransferTree::open(git).await?;
        let url = self.url(tree.git()).await?;
        let public = public_url(&url);
        if job.supervision.secrets.redact(&public) != public {
            bail!("the git remote's URL holds a secret, which workers would get; use another URL");
        }
        let transport_of = |record: &AttemptRecord| GitTransport {
            git: tree.git().clone(),
            url: url.clone(),
            transfer_id: record.transfer_id.clone(),
        };

        let fresh = self.new_record(job)?;
        let mut record = match step.recall(facts::RECORD).map_err(Halt::into_error)? {
            Some(record) if record.is_same_try(&fresh) => record,
            // An outage ended the last attempt before its result was seen. That work is paid for,
            // so this attempt takes it over.
            Some(record @ AttemptRecord { stage: AttemptStage::Started(_), .. })
                if record.work == fresh.work =>
            {
                AttemptRecord { attempt: fresh.attempt, losses: fresh.losses, ..record }
            }
            earlier => {
                if let Some(earlier) = earlier
                    && !matches!(earlier.stage, AttemptStage::Ended(_))
                {
                    policy.retry(|| server.cancel(&earlier.activity)).await?;
                    clear(&transport_of(&earlier), step).await;
                }
                let mut record = fresh;
                record.advance(AttemptStage::Named, step).await?;
                record
            }
        };
        let transport = transport_of(&record);
        loop {
            let next = match &record.stage {
                AttemptStage::Named => {
                    AttemptStage::Sent(self.send(&tree, &subdir, &transport, policy).await?)
                }
                AttemptStage::Sent(base) => {
                    let activity = Activity {
                        id: &record.activity,
                        queue: &self.queue(),
                        input: ActivityInput {
                            url: public.clone(),
                            transfer_id: transport.transfer_id.clone(),
                        },
                        lost_after: self.executor.lost_after,
                        claim_within: self.host.as_ref().map(|_| self.executor.lost_after),
                    };
                    if let Err(error) = policy.retry(|| server.start(&activity)).await {
                        // Should it have started after all, its worker finds no request.
                        clear(&transport, step).await;
                        return Err(error);
                    }
                    AttemptStage::Started(base.clone())
                }
                AttemptStage::Started(base) => {
                    let end = self.follow(&record.activity, &transport, policy, job).await?;
                    AttemptStage::Ended(
                        self.collect(end, base, &tree, &transport, policy, job).await?,
                    )
                }
                AttemptStage::Ended(outcome) => {
                    clear(&transport, step).await;
                    return Ok(outcome.clone());
                }
            };
            record.advance(next, step).await?;
        }
    }

    fn new_record(&self, job: &Job<'_>) -> Result<AttemptRecord> {
        let work = smithers_db::engine::stable_hash(&match self.work {
            // Only the name counts: the request changes with what is left of a budget, and that
            // must not start paid work again.
            Work::Agent { name, .. } => name.clone(),
            Work::Command(process) => serde_json::to_string(process)?,
        });
        let attempt = job.id.clone();
        let transfer_id = random_name();
        let label = format!("{}/{}", attempt.execution, job.step.path());
        let label = &label[..label.floor_char_boundary(MAX_LABEL_BYTES)];
        let activity = format!("{label}/{}/{transfer_id}", attempt.number);
        Ok(AttemptRecord {
            attempt,
            losses: self.losses,
            work,
            transfer_id,
            activity,
            stage: AttemptStage::Named,
        })
    }

    fn queue(&self) -> String {
        match &self.host {
            Some(host) => own_queue(&self.executor.queue, &host.worker),
            None => self.executor.queue.clone(),
        }
    }

    fn checkout(&self, transport: &GitTransport) -> String {
        match &self.host {
            Some(host) => host.checkout.clone(),
            None => transport.transfer_id.clone(),
        }
    }

    async fn url(&self, git: &Git) -> Result<String> {
        let name = &self.executor.git;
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

    /// Pushes the request and the step's files, and gives their snapshot.
    async fn send(
        &self,
        tree: &TransferTree,
        subdir: &Path,
        transport: &GitTransport,
        policy: RetryPolicy<'_>,
    ) -> Result<Snapshot> {
        let mut git = tree.git().clone();
        git.env = git.env.remove("GIT_LITERAL_PATHSPECS");
        let dir = format!("./{}", subdir.display());
        if dir != "./" && git.run_optional(&["check-ignore", "--quiet", &dir]).await?.is_some() {
            bail!("git ignores `{dir}`, so a worker would find it empty; run the step elsewhere");
        }
        let config = git.run_optional(&["config", "--get-regexp", r"^user\.(name|email)$"]).await?;
        let mut author = Vec::new();
        for line in config.unwrap_or_default().lines() {
            if let Some((key, value)) = line.split_once(' ') {
                author.push((key.to_owned(), value.to_owned()));
            }
        }
        let request = WorkRequest {
            author,
            work: self.work.clone(),
            snapshot: tree.snapshot(None).await?,
            subdir: subdir.into(),
            checkout: self.checkout(transport),
        };
        let files = [&*tree.pack(&request.snapshot).await?];
        policy
            .at_most(FIRST_RETRY_TIMEOUT)
            .retry(|| transport.put(RefKind::Request, &request, &files))
            .await?;
        Ok(request.snapshot)
    }

    /// Passes on the activity's progress, and a stop, until it ends.
    async fn follow(
        &self,
        activity: &str,
        transport: &GitTransport,
        policy: RetryPolicy<'_>,
        job: &mut Job<'_>,
    ) -> Result<ActivityEnd> {
        let server = &self.executor.server;
        let mut cursor = Cursor::load(job, &transport.transfer_id)?;
        let mut last = ActivityStatus::default();
        let mut is_cancelled = false;
        let mut remind_at = Instant::now() + UNCLAIMED_NOTICE;
        loop {
            let status = tokio::select! {
                biased;
                () = policy.stop.requested(), if !is_cancelled => {
                    is_cancelled = true;
                    policy.retry(|| server.cancel(activity)).await.map(|()| None)
                }
                status = policy.retry(|| server.watch(activity, &last)) => status.map(Some),
            };
            last = match status {
                Ok(Some(status)) => status,
                Ok(None) => continue,
                // Its worker may have finished all the same, and the git remote will say.
                Err(error) => {
                    job.step.lasting_notice(format!("{MAY_BE_AT_WORK}: {error}"));
                    return Ok(ActivityEnd::Unknown(error));
                }
            };
            if let Some(page) = last.page.take()
                && let Err(error) = cursor.forward_up_to(page, transport, policy, job).await
            {
                // Nobody would watch what it spends from here on.
                if let Err(error) = policy.retry(|| server.cancel(activity)).await {
                    job.step.lasting_notice(format!("{MAY_BE_AT_WORK}: {error}"));
                }
                return Err(error);
            }
            if let Some(end) = last.end.take() {
                return Ok(end);
            }
            if !last.is_claimed && Instant::now() >= remind_at {
                remind_at += UNCLAIMED_REMINDER;
                (policy.notify)(self.why_unclaimed().await);
            }
        }
    }

    async fn why_unclaimed(&self) -> String {
        let RemoteExecutor { server, queue, lost_after, .. } = self.executor;
        if self.host.is_some() {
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

    /// Fetches the worker's report and applies its changes. It looks for one however the activity
    /// ended, since a worker that counts as lost may still have finished.
    async fn collect(
        &self,
        end: ActivityEnd,
        base: &Snapshot,
        tree: &TransferTree,
        transport: &GitTransport,
        policy: RetryPolicy<'_>,
        job: &mut Job<'_>,
    ) -> Result<AttemptOutcome> {
        let Some((report, commit)) = policy.retry(|| transport.fetch(RefKind::Report)).await?
        else {
            return match end {
                ActivityEnd::Unclaimed => Ok(AttemptOutcome::Unclaimed),
                ActivityEnd::Closed(why) => Ok(AttemptOutcome::Lost(why)),
                ActivityEnd::Unknown(error) => Err(error),
            };
        };
        let WorkReport { ending, snapshot, last_page, worker, was_scripted } = report;
        Cursor::load(job, &transport.transfer_id)?
            .forward_up_to(last_page, transport, policy, job)
            .await?;
        let step = job.step;
        if was_scripted {
            step.standing_notice(SCRIPTED, Some(SCRIPTED.into()));
        }
        let applied = tree.apply(base, &snapshot, step, &transport.transfer_id).await;
        let fault = match applied {
            Ok(Applied::Whole) => None,
            Ok(Applied::Uncommitted(head)) => {
                step.lasting_notice(format!(
                    "the branch moved while the step ran, so the changes of its commit {head} \
                     are uncommitted"
                ));
                None
            }
            Ok(Applied::Conflict(files)) => Some(format!(
                "they conflict with others made meanwhile to {files}; give parallel steps a \
                 `<Worktree>` each"
            )),
            Err(error) => Some(error.to_string()),
        };
        let unapplied = fault.map(|why| {
            format!("the step's changes were not applied: {why}. Its files are in commit {commit}^")
        });
        Ok(AttemptOutcome::Done {
            ending,
            host: ConversationHost { worker, checkout: self.checkout(transport) },
            unapplied,
        })
    }
}

const MAY_BE_AT_WORK: &str = "its worker may still be at work";
const SCRIPTED: &str = "a worker played a script in place of an agent";

/// Removes the attempt's refs. The work is over by now, so a failure is only a notice.
async fn clear(transport: &GitTransport, step: &Step) {
    if let Err(error) = transport.clear().await {
        step.lasting_notice(format!(
            "`{}` is left on the git remote: {error}",
            transport.reference("*")
        ));
    }
}
