//! A process as its reader sees it.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::capture::Excerpt;
use crate::command::Location;
use crate::limits::MAX_UNREAD_LINES;
use crate::pipe::Pipe;
use crate::supervisor::{Output, Supervisor, sleep_or_pend};
use crate::{Ending, Process, ProcessError, Stop, Supervision};

pub(crate) struct Running {
    program: String,
    /// Gives the output once the process has started, and closes if it never does.
    starting: Option<oneshot::Receiver<Output>>,
    /// Takes more text for standard input, which closes when this is dropped.
    pub input: Option<mpsc::Sender<String>>,
    stdout: Option<Pipe>,
    stderr: Option<JoinHandle<Excerpt>>,
    idle_timeout: Option<Duration>,
    /// When the reader began to wait. Time that it spends elsewhere is not the process's silence.
    waiting_since: Option<Instant>,
    /// Tells the supervisor to end the process, and why. Dropping it ends the process too.
    terminate: Option<oneshot::Sender<Ending>>,
    /// Tells the supervisor that all output has been read.
    output_closed: Stop,
    /// Requested just before a process that is still running gets its first signal.
    pub cut_short: Stop,
    supervisor: JoinHandle<Result<Ending, ProcessError>>,
}

impl Running {
    /// Standard error is merged into standard output, unless a limit is given for keeping it apart.
    pub fn start(
        process: Process,
        supervision: &Supervision,
        stderr_limit: Option<usize>,
    ) -> Result<Self, ProcessError> {
        let location = Location::of(&process)?;
        let (terminate, terminate_requested) = oneshot::channel();
        let (started, starting) = oneshot::channel();
        let output_closed = Stop::default();
        let cut_short = Stop::default();
        let program = process.program.clone();
        let idle_timeout = process.idle_timeout;
        let (input, more_input) = mpsc::channel(MAX_UNREAD_LINES);
        let input = process.keeps_stdin.then_some(input);
        let supervisor = Supervisor {
            process,
            supervision: supervision.clone(),
            stderr_limit,
            more_input,
            terminate_requested,
            output_closed: output_closed.clone(),
            cut_short: cut_short.clone(),
        };
        Ok(Self {
            program,
            starting: Some(starting),
            input,
            stdout: None,
            stderr: None,
            idle_timeout,
            waiting_since: None,
            terminate: Some(terminate),
            output_closed,
            cut_short,
            // A task of its own, so that a stop or a timeout acts even while the reader is busy.
            supervisor: tokio::spawn(supervisor.run(location, started)),
        })
    }

    /// The next piece of redacted output, or `None` once the process is gone. Cancel safe.
    pub async fn read(&mut self) -> Option<Vec<u8>> {
        if let Some(starting) = &mut self.starting {
            if let Ok(output) = starting.await {
                self.stdout = Some(output.stdout);
                self.stderr = output.stderr;
            }
            self.starting = None;
        }
        loop {
            let stdout = self.stdout.as_mut()?;
            let waited = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
            let idle_timeout = self.idle_timeout.filter(|_| self.terminate.is_some());
            let next = async {
                let chunk = stdout.read().await;
                if chunk.is_none() {
                    self.output_closed.request();
                    stdout.group_ended.requested().await;
                }
                chunk
            };
            tokio::select! {
                biased;
                chunk = next => {
                    self.waiting_since = None;
                    if chunk.is_none() {
                        // Frees the slot for the next process.
                        self.stdout = None;
                    }
                    return chunk;
                }
                () = sleep_or_pend(idle_timeout.map(|limit| limit.saturating_sub(waited))) => {
                    self.terminate(Ending::Idle(idle_timeout.unwrap_or_default()));
                }
            }
        }
    }

    /// Ends the process for this reason, unless it has ended for another.
    pub fn terminate(&mut self, ending: Ending) {
        if let Some(terminate) = self.terminate.take() {
            let _ = terminate.send(ending);
        }
    }

    /// Discards the remaining output, and gives the ending and what was kept of standard error.
    pub async fn finish(mut self) -> Result<(Ending, Excerpt), ProcessError> {
        self.input = None;
        while self.read().await.is_some() {}
        let failed = |error: tokio::task::JoinError| ProcessError::io(&self.program)(error.into());
        let ending = self.supervisor.await.map_err(failed)??;
        let stderr = match self.stderr {
            Some(reader) => reader.await.map_err(failed)?,
            None => Excerpt::new(0),
        };
        Ok((ending, stderr))
    }
}
