//! Putting relays between the process and whoever reads its stdout and stderr.
//!
//! The descriptors themselves are redirected, so the author's `println!` is covered too: it cannot
//! fail on a closed pipe, wait for a stuck reader, or write over the live view.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::stdio::{dup2_stderr, dup2_stdout};

use super::json;
use super::relay::Relay;
use super::screen::Screen;

#[derive(Default)]
pub struct Streams {
    /// The real stdout and stderr.
    originals: Mutex<Option<(File, File)>>,
    relays: Vec<Relay>,
    json: Mutex<Option<File>>,
}

impl Streams {
    /// With `json`, stdout is kept for events and what the author prints goes to stderr.
    pub fn take(json: bool, screen: Option<Screen>) -> Self {
        smithers_checkpoints::remember_logs();
        let mut streams = Self::default();
        // This fails only for lack of descriptors or threads, which the run itself will report.
        if streams.redirect(json, screen).is_err() {
            streams.close(Duration::ZERO);
        }
        streams
    }

    fn redirect(&mut self, json: bool, screen: Option<Screen>) -> io::Result<()> {
        let out = copy(io::stdout())?;
        let err = copy(io::stderr())?;
        *self.originals.get_mut() = Some((copy(&out)?, copy(&err)?));
        let identity = |file: &File| file.metadata().map(|about| (about.dev(), about.ino()));
        // One relay for both keeps their lines in order.
        let is_shared = screen.is_some() || identity(&out)? == identity(&err)?;

        let dropped: fn(usize) -> String =
            |bytes| format!("[{bytes} bytes were not read in time]\n");
        let err = self.guard(err, dropped, screen)?;
        let dropped = if json { json::dropped } else { dropped };
        let out = if is_shared { copy(&err)? } else { self.guard(out, dropped, None)? };
        dup2_stderr(&err)?;
        dup2_stdout(if json { &err } else { &out })?;
        *self.json.get_mut() = json.then_some(out);
        Ok(())
    }

    /// A way to write to `file` that neither fails nor blocks because of its reader.
    fn guard(
        &mut self,
        file: File,
        dropped: fn(usize) -> String,
        screen: Option<Screen>,
    ) -> io::Result<File> {
        if !(is_pipe(&file)? || file.is_terminal()) {
            return Ok(file);
        }
        let (relay, writer) = Relay::start(file, dropped, screen)?;
        self.relays.push(relay);
        Ok(writer)
    }

    /// Sends all later output to `log`, in a process whose output has had no reader.
    pub fn redirect_to(&self, log: File) -> io::Result<()> {
        dup2_stdout(&log)?;
        dup2_stderr(&log)?;
        if let Some(json) = &mut *self.json.lock() {
            *json = copy(&log)?;
        }
        *self.originals.lock() = Some((copy(&log)?, log));
        Ok(())
    }

    /// The real stderr, unless it has a reader who would wait for whoever holds it open.
    pub fn lasting_log(&self) -> Option<File> {
        let originals = self.originals.lock();
        let (_, err) = originals.as_ref()?;
        if is_pipe(err).ok()? { None } else { copy(err).ok() }
    }

    /// Writes `line`, under `--json`.
    pub fn json(&self, line: impl FnOnce() -> String) {
        if let Some(file) = &mut *self.json.lock() {
            _ = file.write_all(line().as_bytes());
        }
    }

    /// Has the live view drawn now.
    pub fn redraw(&self) {
        for relay in &self.relays {
            relay.redraw();
        }
    }

    /// Gives the descriptors back, and waits while the readers keep reading.
    pub fn close(&self, timeout: Duration) {
        self.json.lock().take();
        if let Some((out, err)) = &*self.originals.lock() {
            _ = dup2_stdout(out);
            _ = dup2_stderr(err);
        }
        for relay in &self.relays {
            relay.drain(timeout);
        }
    }
}

fn is_pipe(file: &File) -> io::Result<bool> {
    let kind = file.metadata()?.file_type();
    Ok(kind.is_fifo() || kind.is_socket())
}

pub fn copy(descriptor: impl AsFd) -> io::Result<File> {
    descriptor.as_fd().try_clone_to_owned().map(File::from)
}
