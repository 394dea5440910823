//! A started process: the task that decides when it ends, and the pipes that it prints to.

use std::future::pending;
use std::io::{self, PipeWriter};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::capture::Excerpt;
use super::group::{Group, SYSTEM_PATH};
use super::{Ending, Process, ProcessError, Stop, Supervision};
use crate::Secrets;
use crate::limits::{INTERRUPT_GRACE, OUTPUT_GRACE};
use crate::secrets::Redactor;

const CHUNK_BYTES: usize = 64 * 1024;
/// The most that a pipe can hold. Anything beyond it was written after the group had gone.
const PIPE_BYTES: usize = 1024 * 1024;

pub(super) struct Running {
    program: String,
    stdout: Pipe,
    stderr: Option<JoinHandle<Excerpt>>,
    idle_timeout: Option<Duration>,
    /// When the reader began to wait. Time that it spends elsewhere is not the process's silence.
    waiting_since: Option<Instant>,
    /// Dropping this ends the process too.
    cut: Option<oneshot::Sender<Ending>>,
    output_closed: Stop,
    supervisor: JoinHandle<Result<Ending, ProcessError>>,
}

impl Running {
    /// Standard error is merged into standard output, unless a limit is given for keeping it apart.
    pub fn start(
        process: Process,
        supervision: &Supervision,
        stderr_limit: Option<usize>,
    ) -> Result<Self, ProcessError> {
        let program = process.program.clone();
        let command = command(&process, &supervision.secrets)?;
        Self::spawn(command, process, supervision, stderr_limit).map_err(ProcessError::io(&program))
    }

    fn spawn(
        mut command: Command,
        process: Process,
        supervision: &Supervision,
        stderr_limit: Option<usize>,
    ) -> io::Result<Self> {
        let gone = Stop::default();
        let (stdout, writer) = Pipe::new(&supervision.secrets, &gone)?;
        command.stderr(writer.try_clone()?).stdout(writer);
        let mut stderr = None;
        if let Some(limit) = stderr_limit {
            let (pipe, writer) = Pipe::new(&supervision.secrets, &gone)?;
            command.stderr(writer);
            stderr = Some(tokio::spawn(pipe.excerpt(limit)));
        }
        let spawned = if supervision.stop.is_requested() {
            None
        } else {
            Some(Group::spawn(command, supervision.lock.as_deref())?)
        };

        let (cut, was_cut) = oneshot::channel();
        let output_closed = Stop::default();
        let (program, idle_timeout) = (process.program.clone(), process.idle_timeout);
        let supervisor = Supervisor {
            process,
            stop: supervision.stop.clone(),
            was_cut,
            output_closed: output_closed.clone(),
        };
        // A task of its own, so that a stop or a timeout acts even while the reader is busy.
        let supervisor = tokio::spawn(async move {
            let ending = match spawned {
                Some((group, child)) => supervisor.run(group, child).await,
                None => Ok(Ending::Stopped),
            };
            gone.request();
            ending
        });
        Ok(Self {
            program,
            stdout,
            stderr,
            idle_timeout,
            waiting_since: None,
            cut: Some(cut),
            output_closed,
            supervisor,
        })
    }

    /// The next piece of redacted output, or `None` once the process is gone. Cancel safe.
    pub async fn read(&mut self) -> Option<Vec<u8>> {
        loop {
            let waited = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
            let idle_timeout = self.idle_timeout.filter(|_| self.cut.is_some());
            let next = async {
                let chunk = self.stdout.read().await;
                if chunk.is_none() {
                    self.output_closed.request();
                    self.stdout.gone.requested().await;
                }
                chunk
            };
            tokio::select! {
                biased;
                chunk = next => {
                    self.waiting_since = None;
                    return chunk;
                }
                () = elapse(idle_timeout.map(|limit| limit.saturating_sub(waited))) => {
                    self.cut(Ending::Idle(idle_timeout.unwrap_or_default()));
                }
            }
        }
    }

    /// Ends the process for this reason, unless it has ended for another.
    pub fn cut(&mut self, ending: Ending) {
        if let Some(cut) = self.cut.take() {
            let _ = cut.send(ending);
        }
    }

    /// Discards the remaining output, and gives the ending and what was kept of standard error.
    pub async fn finish(mut self) -> Result<(Ending, Excerpt), ProcessError> {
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

struct Supervisor {
    process: Process,
    stop: Stop,
    was_cut: oneshot::Receiver<Ending>,
    output_closed: Stop,
}

impl Supervisor {
    async fn run(self, group: Group, mut child: Child) -> Result<Ending, ProcessError> {
        let Process { program, stdin, timeout: limit, end_daemons, interrupt_first, .. } =
            self.process;
        let failed = ProcessError::io(&program);
        let feeding = feed(child.stdin.take(), stdin);
        let ending = tokio::select! {
            biased;
            status = child.wait() => ending_of(status.map_err(&failed)?),
            () = self.stop.requested() => Ending::Stopped,
            ending = self.was_cut => ending.unwrap_or(Ending::Stopped),
            () = elapse(limit) => Ending::TimedOut(limit.unwrap_or_default()),
            ending = feeding => ending,
        };
        let is_running = !matches!(ending, Ending::Exited(_) | Ending::Signalled(_));
        if is_running && interrupt_first {
            group.interrupt();
            let _ = timeout(INTERRUPT_GRACE, child.wait()).await;
        }
        let exited = ending.code().is_some();
        if exited {
            let _ = timeout(OUTPUT_GRACE, self.output_closed.requested()).await;
        }
        // The child is reaped meanwhile, because its zombie would keep the group in being.
        let mut ended = std::pin::pin!(group.end(exited && !end_daemons));
        let all_gone = tokio::select! {
            all_gone = &mut ended => all_gone,
            _ = child.wait() => ended.await,
        };
        if !all_gone.map_err(&failed)? {
            return Err(ProcessError::Survived(program.clone()));
        }
        // A child that left its group, on a system where the watchdog cannot follow it.
        let _ = child.kill().await;
        Ok(ending)
    }
}

/// Writes standard input, closes it, and never returns.
async fn feed(pipe: Option<ChildStdin>, text: String) -> Ending {
    if let Some(mut pipe) = pipe {
        // A process is free not to read its input.
        let _ = pipe.write_all(text.as_bytes()).await;
    }
    drop(text);
    pending().await
}

async fn elapse(duration: Option<Duration>) {
    match duration {
        Some(duration) => sleep(duration).await,
        None => pending().await,
    }
}

fn ending_of(status: ExitStatus) -> Ending {
    status
        .code()
        .map_or_else(|| Ending::Signalled(status.signal().unwrap_or_default()), Ending::Exited)
}

fn command(process: &Process, secrets: &Secrets) -> Result<Command, ProcessError> {
    let dir = process.dir.as_deref().unwrap_or(Path::new("."));
    let dir = std::path::absolute(dir)
        .ok()
        .filter(|dir| dir.is_dir())
        .ok_or_else(|| ProcessError::NoDirectory(dir.into()))?;
    let mut command = Command::new(
        locate(process, &dir).ok_or_else(|| ProcessError::NotFound(process.program.clone()))?,
    );
    for variable in secrets
        .withheld_variables()
        .filter(|&name| !process.credentials.iter().any(|own| own == name))
    {
        command.env_remove(variable);
    }
    process.env.apply(&mut command);
    if process.dir.is_some() {
        command.env("PWD", &dir).current_dir(&dir);
    }
    command.args(&process.args).stdin(if process.stdin.is_empty() {
        Stdio::null()
    } else {
        Stdio::piped()
    });
    Ok(command)
}

/// Given a bare name and a changed `PATH`, the standard library would fork this whole process to search for it.
fn locate(process: &Process, dir: &Path) -> Option<PathBuf> {
    if process.program.contains('/') {
        return Some(dir.join(&process.program)).filter(|path| path.exists());
    }
    let path = process.env.get("PATH").unwrap_or_else(|| SYSTEM_PATH.to_owned());
    std::env::split_paths(&path).map(|folder| dir.join(folder).join(&process.program)).find(
        |path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        },
    )
}

struct Pipe {
    receiver: pipe::Receiver,
    buffer: Vec<u8>,
    redactor: Redactor,
    gone: Stop,
    read_since_gone: usize,
    is_closed: bool,
}

impl Pipe {
    fn new(secrets: &Secrets, gone: &Stop) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let pipe = Self {
            receiver: pipe::Receiver::from_owned_fd(reader.into())?,
            buffer: vec![0; CHUNK_BYTES],
            redactor: Redactor::new(secrets.clone()),
            gone: gone.clone(),
            read_since_gone: 0,
            is_closed: false,
        };
        Ok((pipe, writer))
    }

    /// Reads to the end or, if a daemon keeps the pipe open, to the end of what the group wrote.
    async fn read(&mut self) -> Option<Vec<u8>> {
        if self.is_closed {
            return None;
        }
        let length = tokio::select! {
            biased;
            () = self.gone.requested() => {
                let length = rustix::io::read(&self.receiver, &mut self.buffer[..]).unwrap_or(0);
                self.read_since_gone += length;
                length
            }
            length = self.receiver.read(&mut self.buffer) => length.unwrap_or(0),
        };
        self.is_closed = length == 0 || self.read_since_gone > PIPE_BYTES;
        Some(self.redactor.feed(&self.buffer[..length], self.is_closed))
    }

    async fn excerpt(mut self, limit: usize) -> Excerpt {
        let mut excerpt = Excerpt::new(limit);
        while let Some(chunk) = self.read().await {
            excerpt.push(&chunk);
        }
        excerpt
    }
}
