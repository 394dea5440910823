//! The worker's side: taking steps from a queue until told to stop.

mod folder;
mod job;
mod progress;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use smithers_agents::process::{Stop, Supervision};
use smithers_agents::{AcpAgent, Agent, ClaudeCode, CodexCli, Env, ScriptedAgent, Secrets};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc};

use self::folder::WorkerFolder;
use crate::limits::SLOTS;
use crate::message::own_queue;
use crate::retry::RetryPolicy;
use crate::server::{self, Server};

/// Runs the agent and command steps that workflows send to a Temporal queue.
///
/// The namespace, TLS and API key come from Temporal's usual settings: TEMPORAL_* variables, or
/// temporal.toml. SIGTERM or Ctrl-C lets the running steps finish, and a second one stops them.
#[derive(Clone, Debug, Parser)]
#[command(name = "smithers-worker", version)]
#[non_exhaustive]
pub struct WorkerFlags {
    /// The Temporal server [default: TEMPORAL_ADDRESS, or localhost:7233]
    #[arg(long, value_name = "HOST:PORT")]
    pub address: Option<String>,
    /// The task queue to serve
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub queue: String,
    /// How many steps run at once
    #[arg(long, value_name = "N", default_value_t = SLOTS)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub slots: u16,
    /// The folder for its checkouts and its identity [default: one for the queue, in
    /// ~/.local/share/smithers]
    #[arg(long, value_name = "PATH")]
    pub dir: Option<PathBuf>,
    /// Redact this variable's value from all that steps print
    #[arg(long, value_name = "NAME")]
    pub secret_variable: Vec<String>,
    /// Play this script in place of every agent
    #[arg(long, value_name = "FILE")]
    pub agent_script: Option<PathBuf>,
}

/// The program behind `smithers-worker`. Build your own to give it more agents.
///
/// ```no_run
/// # use smithers::agents::ClaudeCode as MyAgent;
/// fn main() -> std::process::ExitCode {
///     smithers_temporal::Worker::new().agent(MyAgent).main()
/// }
/// ```
#[must_use]
pub struct Worker {
    agents: Vec<Arc<dyn Agent>>,
}

impl Default for Worker {
    fn default() -> Self {
        Self { agents: Vec::new() }
            .agent(ClaudeCode)
            .agent(CodexCli)
            .agent(AcpAgent::gemini())
            .agent(AcpAgent::opencode())
            .agent(AcpAgent::copilot())
    }
}

/// What all of a worker's steps share.
struct WorkerState {
    server: Server,
    folder: WorkerFolder,
    agents: Vec<Arc<dyn Agent>>,
    script: Option<ScriptedAgent>,
    /// Its stop ends every step.
    supervision: Supervision,
    slots: Arc<Semaphore>,
}

impl Worker {
    /// One that has Claude Code, Codex, Gemini CLI, OpenCode and Copilot CLI.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the steps that ask for an agent of this [name](Agent::name) with `agent`.
    pub fn agent(mut self, agent: impl Agent) -> Self {
        self.agents.insert(0, Arc::new(agent));
        self
    }

    /// A whole `main`: reads the command line, and serves until it gets a signal.
    pub fn main(self) -> ExitCode {
        let flags = WorkerFlags::parse();
        let serve = async {
            let drain = Stop::default();
            let stop = Stop::default();
            tokio::spawn(relay_signals([drain.clone(), stop.clone()])?);
            self.serve(flags, drain, stop).await
        };
        let served = match tokio::runtime::Runtime::new() {
            Ok(runtime) => runtime.block_on(serve),
            Err(error) => Err(error.into()),
        };
        match served {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                log(format!("error: {error:#}"));
                ExitCode::FAILURE
            }
        }
    }

    /// Takes steps until `drain` is requested, and returns once they have ended. `stop` ends them
    /// early.
    pub async fn serve(self, flags: WorkerFlags, drain: Stop, stop: Stop) -> Result<()> {
        let mut secrets = Secrets::from_env();
        secrets.add_credentials(server::CREDENTIALS, &Env::default());
        for name in &flags.secret_variable {
            // A misspelt name would leave the real secret in all output.
            let value = Env::default().get(name).with_context(|| {
                format!(
                    "`--secret-variable` names {name}, which is not set; set it, or correct the \
                     name"
                )
            })?;
            secrets.add(&value).with_context(|| format!("{name} cannot be redacted"))?;
        }
        let script = flags.agent_script.map(ScriptedAgent::from_file).transpose()?;
        let folder = WorkerFolder::take(flags.dir, &flags.queue).await?;
        let state = Arc::new(WorkerState {
            server: Server::new(flags.address, folder.worker.clone())?,
            supervision: Supervision::new(secrets)
                .with_stop(stop)
                .with_lock(Arc::clone(&folder.lock)),
            folder,
            agents: self.agents,
            script,
            slots: Arc::new(Semaphore::new(flags.slots.into())),
        });

        let queue = &flags.queue;
        let name = &state.folder.worker;
        let own = own_queue(queue, name);
        // Each step holds a sender, so the channel closes with the last.
        let (working, mut all_done) = mpsc::channel::<()>(1);
        let policy = RetryPolicy { limit: Duration::MAX, stop: &drain, notify: &log };
        let serve = async {
            policy.retry(|| state.server.is_served(queue)).await?;
            log(format!("worker {name} serves {queue:?} at {}", state.server.address()));
            tokio::select! {
                ended = state.serve_queue(queue, true, policy, &working) => ended,
                // Its own queue is polled even when all slots are taken, or the engine would
                // conclude that the worker is gone.
                ended = state.serve_queue(&own, false, policy, &working) => ended,
            }
        };
        let ended = tokio::select! {
            biased;
            () = drain.requested() => Ok(()),
            ended = serve => ended,
        };
        log("taking no more steps, and letting the running ones finish".into());
        drop(working);
        all_done.recv().await;
        ended
    }
}

impl WorkerState {
    async fn serve_queue(
        self: &Arc<Self>,
        queue: &str,
        needs_room: bool,
        policy: RetryPolicy<'_>,
        working: &mpsc::Sender<()>,
    ) -> Result<()> {
        loop {
            if needs_room {
                drop(self.slots.acquire().await?);
            }
            let Some(task) = policy.retry(|| self.server.poll(queue)).await? else { continue };
            let slot = Arc::clone(&self.slots).try_acquire_owned().ok();
            let (state, working) = (Arc::clone(self), working.clone());
            tokio::spawn(async move {
                job::run(&state, task, slot).await;
                drop(working);
            });
        }
    }
}

/// Requests the first of `stops` at the first signal, and the second at the next.
fn relay_signals(stops: [Stop; 2]) -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        for stop in stops {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            stop.request();
        }
    })
}

/// A log that nobody reads any more must not end the steps.
fn log(line: String) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
}
