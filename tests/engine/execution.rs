//! One execution that a test runs again and again, and can kill.

use smithers::prelude::*;
use smithers::{Event, Flow, Outcome, Runner};

use crate::log::{Latch, Log};

pub struct Execution {
    pub db: Db,
    pub log: Log,
    pub notices: Log,
    pub fuse: Fuse,
}

/// Blows the first time that a [`Crash`] reaches it.
#[derive(Clone)]
pub struct Fuse(Latch);

/// A step in the middle of which the process dies, once.
#[component]
pub fn Crash(fuse: Fuse, once: bool) -> Workflow {
    workflow! { <Task once={once} run={async || fuse.blow().await} /> }
}

impl Fuse {
    pub async fn blown(&self) {
        self.0.opened().await;
    }

    pub async fn blow(&self) {
        if !self.0.is_open() {
            self.0.open();
            std::future::pending::<()>().await;
        }
    }
}

impl Execution {
    pub async fn new() -> Self {
        Self::of(Db::in_memory().await.unwrap())
    }

    pub fn of(db: Db) -> Self {
        Self { db, log: Log::new(), notices: Log::new(), fuse: Fuse(Latch::new()) }
    }

    pub fn runner(&self) -> Runner {
        let notices = self.notices;
        Runner::new().db(self.db.clone()).observe(move |event| {
            if let Event::Notice { text, .. } = event {
                notices.push(text);
            }
        })
    }

    pub async fn run(&self, workflow: Flow<'_>) -> Outcome {
        self.runner().run(workflow).await.unwrap_or_else(Into::into)
    }

    /// Runs until the fuse blows, and drops the run, which writes nothing.
    pub async fn crash(&self, workflow: Flow<'_>) {
        tokio::select! {
            outcome = self.run(workflow) => panic!("the run ended before its crash: {outcome}"),
            () = self.fuse.blown() => {}
        }
    }
}

/// Crashes the first version. Gives what the second runs and its notices, or why it is refused.
macro_rules! after_edit {
    (|$log:ident, $fuse:ident| { $($before:tt)* } => { $($after:tt)* }) => {{
        let execution = Execution::new().await;
        let ($log, $fuse) = (execution.log, execution.fuse.clone());
        execution.crash(workflow! { $($before)* }).await;
        $log.take();
        #[allow(unused_variables)]
        let $fuse = execution.fuse.clone();
        let outcome = execution.run(workflow! { $($after)* }).await;
        let ran = $log.take();
        match outcome.reason() {
            None => Ok((ran, execution.notices.take())),
            Some(reason) => {
                assert_eq!((outcome.exit_code(), ran.as_str()), (2, ""), "{reason}");
                Err(reason)
            }
        }
    }};
}

pub(crate) use after_edit;
