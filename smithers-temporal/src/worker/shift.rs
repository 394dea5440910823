//! One step on a worker: check it out, run it, and send back what it did.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use smithers_agents::agent::{Failure, FailureKind, Outcome};
use smithers_agents::executor::capture_command;
use smithers_agents::git::Git;
use smithers_agents::git::transfer::WorkTree;
use smithers_agents::process::{Stop, Supervision};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::sleep;

use super::progress::Pager;
use super::{Crew, folder, log};
use crate::depot::{Depot, Shelf};
use crate::limits::{FIRST_PATIENCE, HEARTBEAT_INTERVAL, PATIENCE};
use crate::message::{Ending, Order, Page, Report, Ticket, Work, is_random_name};
use crate::patience::Patience;
use crate::server::{Standing, Task};

struct Shift<'a> {
    crew: &'a Crew,
    /// Ends this step's own process.
    stop: Stop,
    shown: watch::Sender<Page>,
    /// Lasts until the whole worker is stopped, as even a stopped step has work to send back.
    patience: Patience<'a>,
}

pub(super) async fn work(crew: &Crew, task: Task, slot: Option<OwnedSemaphorePermit>) {
    let Task { id, ticket, token } = task;
    let say = |text: String| log(format!("{id:?}: {}", crew.supervision.secrets.redact(&text)));
    let patience = Patience { limit: PATIENCE, stop: &crew.supervision.stop, say: &say };
    let shift = Shift { crew, stop: Stop::default(), shown: watch::Sender::default(), patience };
    say("started".into());

    let mut used = None;
    let run = async {
        let _slot = match slot {
            Some(slot) => Some(slot),
            None => tokio::select! {
                slot = Arc::clone(&crew.slots).acquire_owned() => Some(slot?),
                () = shift.stop.requested() => None,
            },
        };
        shift.run(used.insert(shift.depot(ticket?).await?)).await
    };
    let ran =
        tokio::select! { ran = run => ran, never = shift.keep_alive(&token) => match never {} };
    let fault = ran.err().map(|error| crew.supervision.secrets.redact(&format!("{error:#}")));
    let finished = patience.insist(|| crew.server.finish(&token, fault.as_deref())).await;
    say(fault.unwrap_or_else(|| "finished".into()));

    // An engine that has given the step up has cleared its refs, and would not see those put since.
    if !finished.unwrap_or_default()
        && let Some(depot) = used
        && let Ok(None) = depot.find(Shelf::Order).await
        && let Err(error) = depot.clear().await
    {
        say(error.to_string());
    }
}

impl Shift<'_> {
    /// Sends heartbeats. While the server is away the step goes on, as it can still leave its report.
    async fn keep_alive(&self, token: &[u8]) -> std::convert::Infallible {
        let beat = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                let page = self.shown.borrow().clone();
                let standing = self.crew.server.heartbeat(token, &page).await;
                if standing.is_ok_and(|standing| standing != Standing::Wanted) {
                    self.stop.request();
                }
            }
        };
        let relay_stop = async {
            self.crew.supervision.stop.requested().await;
            self.stop.request();
        };
        tokio::join!(beat, relay_stop).0
    }

    fn git_supervision(&self) -> Supervision {
        self.crew.supervision.clone().with_stop(Stop::default())
    }

    async fn depot(&self, Ticket { url, parcel }: Ticket) -> Result<Depot> {
        ensure!(is_random_name(&parcel), "{parcel:?} cannot name a step's refs");
        Ok(Depot { git: self.crew.folder.store(&url, self.git_supervision()).await?, url, parcel })
    }

    async fn run(&self, depot: &Depot) -> Result<()> {
        let fetch = self.patience.at_most(FIRST_PATIENCE).insist(|| depot.take(Shelf::Order));
        let (order, commit): (Order, _) = fetch.await?.context("the step has been withdrawn")?;
        // The next fetch need only bring what is newer. Another step may be moving it too.
        _ = depot.git.run(&["update-ref", "refs/heads/latest", &commit]).await;
        let top = self.crew.folder.checkout(&order.place)?;
        let reported = self.run_in(&top, order, depot).await;
        folder::remove(top).await;
        reported
    }

    async fn run_in(&self, top: &Path, order: Order, depot: &Depot) -> Result<()> {
        let Order { work, snapshot: base, inside, author, .. } = order;
        let git = Git::new(top.into(), self.git_supervision());
        let tree = WorkTree::create(git, &depot.git.dir.join("objects"), &base).await?;
        for (key, value) in &author {
            tree.git().run(&["config", "--", key, value]).await?;
        }
        let dir: PathBuf = top.join(inside).components().collect();
        std::fs::create_dir_all(&dir)?;
        ensure!(!self.stop.is_requested(), "it was stopped before it began");

        let was_scripted = self.crew.script.is_some() && matches!(work, Work::Agent { .. });
        let patience = Patience { stop: &self.stop, ..self.patience };
        let mut pager =
            Pager { depot, patience, shown: &self.shown, open: Page::default(), bytes: 0 };
        let ending = self.perform(work, dir, &mut pager).await;

        let snapshot = tree.snapshot(Some(&base)).await?;
        let files = [&*tree.pack(&snapshot).await?];
        let worker = self.crew.folder.worker.clone();
        let report = Report { ending, snapshot, last_page: pager.open, worker, was_scripted };
        let depot = Depot { git: tree.git().clone(), ..depot.clone() };
        self.patience.insist(|| depot.put(Shelf::Report, &report, &files)).await
    }

    async fn perform(&self, work: Work, dir: PathBuf, events: &mut Pager<'_>) -> Ending {
        let Crew { agents, script, .. } = self.crew;
        let supervision = self.crew.supervision.clone().with_stop(self.stop.clone());
        match work {
            Work::Command(mut process) => {
                process.dir = Some(dir);
                Ending::Command(capture_command(&process, &supervision, events).await)
            }
            Work::Agent { name, mut request } => {
                request.settings.dir = Some(dir);
                let agent = script.as_ref().or_else(|| agents.iter().find(|it| it.name() == name));
                Ending::Agent(Box::new(match agent {
                    Some(agent) => agent.run(&request, &supervision, events).await,
                    None => {
                        let why = format!(
                            "the worker has no agent named {name:?}; build one that has, with `Worker::agent`"
                        );
                        Outcome::refused(&request, Failure::new(FailureKind::NotInstalled, why))
                    }
                }))
            }
        }
    }
}
