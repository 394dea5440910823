//! One step on a worker: check it out, run it, and send back what it did.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use smithers_agents::agent::{Agent, Failure, FailureKind, Outcome};
use smithers_agents::executor::capture_command;
use smithers_agents::process::{Stop, Supervision};
use smithers_git::Git;
use smithers_git::transfer::TransferTree;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::sleep;

use super::progress::Pager;
use super::{WorkerState, folder, log};
use crate::limits::{FIRST_RETRY_TIMEOUT, HEARTBEAT_INTERVAL, RETRY_TIMEOUT};
use crate::message::{
    ActivityInput, Page, Work, WorkReport, WorkRequest, WorkResult, is_random_name,
};
use crate::retry::RetryPolicy;
use crate::server::{ActivityTask, HeartbeatReply};
use crate::transport::{GitTransport, RefKind};

struct WorkerJob<'a> {
    state: &'a WorkerState,
    /// Ends this step's own process.
    stop: Stop,
    heartbeat_page: watch::Sender<Page>,
    /// Lasts until the whole worker is stopped, as even a stopped step has work to send back.
    policy: RetryPolicy<'a>,
}

pub(super) async fn run(
    state: &WorkerState,
    task: ActivityTask,
    slot: Option<OwnedSemaphorePermit>,
) {
    let ActivityTask { id, input, token } = task;
    let notify = |text: String| log(format!("{id:?}: {}", state.supervision.secrets.redact(&text)));
    let policy =
        RetryPolicy { limit: RETRY_TIMEOUT, stop: &state.supervision.stop, notify: &notify };
    let job = WorkerJob {
        state,
        stop: Stop::default(),
        heartbeat_page: watch::Sender::default(),
        policy,
    };
    notify("started".into());

    let mut used = None;
    let run = async {
        let _slot = match slot {
            Some(slot) => Some(slot),
            None => tokio::select! {
                slot = Arc::clone(&state.slots).acquire_owned() => Some(slot?),
                () = job.stop.requested() => None,
            },
        };
        let transport = job.transport(input?).await?;
        job.run(used.insert(transport)).await
    };
    let ran =
        tokio::select! { ran = run => ran, never = job.send_heartbeats(&token) => match never {} };
    let fault = ran.err().map(|error| state.supervision.secrets.redact(&format!("{error:#}")));
    let finished = policy.retry(|| state.server.finish(&token, fault.as_deref())).await;
    notify(fault.unwrap_or_else(|| "finished".into()));

    // An engine that has given the step up has already removed its refs, so any that were pushed
    // since must be removed from here.
    if !finished.unwrap_or_default()
        && let Some(transport) = used
        && let Ok(None) = transport.find(RefKind::Request).await
        && let Err(error) = transport.clear().await
    {
        notify(error.to_string());
    }
}

impl WorkerJob<'_> {
    /// Sends heartbeats. While the server is away the step goes on, as it can still leave its
    /// report.
    async fn send_heartbeats(&self, token: &[u8]) -> std::convert::Infallible {
        let beat = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                let page = self.heartbeat_page.borrow().clone();
                let reply = self.state.server.heartbeat(token, &page).await;
                if reply.is_ok_and(|reply| reply != HeartbeatReply::Continue) {
                    self.stop.request();
                }
            }
        };
        let relay_stop = async {
            self.state.supervision.stop.requested().await;
            self.stop.request();
        };
        tokio::join!(beat, relay_stop).0
    }

    /// Git is never stopped half-way on purpose.
    fn git_supervision(&self) -> Supervision {
        self.state.supervision.clone().with_stop(Stop::default())
    }

    async fn transport(
        &self,
        ActivityInput { url, transfer_id }: ActivityInput,
    ) -> Result<GitTransport> {
        ensure!(is_random_name(&transfer_id), "{transfer_id:?} cannot name a step's refs");
        Ok(GitTransport {
            git: self.state.folder.store(&url, self.git_supervision()).await?,
            url,
            transfer_id,
        })
    }

    async fn run(&self, transport: &GitTransport) -> Result<()> {
        let fetch =
            self.policy.at_most(FIRST_RETRY_TIMEOUT).retry(|| transport.fetch(RefKind::Request));
        let (request, commit): (WorkRequest, _) =
            fetch.await?.context("the step has been withdrawn")?;
        // With a ref to this commit, the next fetch brings only what is newer. The update fails
        // harmlessly if another step is making one too.
        _ = transport.git.run(&["update-ref", "refs/heads/latest", &commit]).await;
        let top = self.state.folder.create_checkout(&request.checkout)?;
        let reported = self.run_in(&top, request, transport).await;
        folder::remove(top).await;
        reported
    }

    async fn run_in(
        &self,
        top: &Path,
        request: WorkRequest,
        transport: &GitTransport,
    ) -> Result<()> {
        let WorkRequest { work, snapshot: base, subdir, author, .. } = request;
        let git = Git::new(top.into(), self.git_supervision());
        let tree = TransferTree::create(git, &transport.git.dir.join("objects"), &base).await?;
        for (key, value) in &author {
            tree.git().run(&["config", "--", key, value]).await?;
        }
        let dir: PathBuf = top.join(subdir).components().collect();
        std::fs::create_dir_all(&dir)?;
        ensure!(!self.stop.is_requested(), "it was stopped before it began");

        let was_scripted = self.state.script.is_some() && matches!(work, Work::Agent { .. });
        let policy = RetryPolicy { stop: &self.stop, ..self.policy };
        let mut pager = Pager {
            transport,
            policy,
            heartbeat_page: &self.heartbeat_page,
            open: Page::default(),
            bytes: 0,
        };
        let ending = self.run_work(work, dir, &mut pager).await;

        let snapshot = tree.snapshot(Some(&base)).await?;
        let files = [&*tree.pack(&snapshot).await?];
        let worker = self.state.folder.worker.clone();
        let report = WorkReport { ending, snapshot, last_page: pager.open, worker, was_scripted };
        let transport = GitTransport { git: tree.git().clone(), ..transport.clone() };
        self.policy.retry(|| transport.put(RefKind::Report, &report, &files)).await
    }

    async fn run_work(&self, work: Work, dir: PathBuf, events: &mut Pager<'_>) -> WorkResult {
        let WorkerState { agents, script, .. } = self.state;
        let supervision = self.state.supervision.clone().with_stop(self.stop.clone());
        match work {
            Work::Command(mut process) => {
                process.dir = Some(dir);
                WorkResult::Command(capture_command(&process, &supervision, events).await)
            }
            Work::Agent { name, mut request, step } => {
                request.settings.dir = Some(dir);
                let agent: Option<Arc<dyn Agent>> = match script {
                    Some(script) => Some(Arc::new(script.in_step(step))),
                    None => agents.iter().find(|agent| agent.name() == name).cloned(),
                };
                WorkResult::Agent(Box::new(match agent {
                    Some(agent) => agent.run(&request, &supervision, events).await,
                    None => {
                        let why = format!(
                            "the worker has no agent named {name:?}; build one that has, with \
                             `Worker::agent`"
                        );
                        Outcome::refused(&request, Failure::new(FailureKind::NotInstalled, why))
                    }
                }))
            }
        }
    }
}
