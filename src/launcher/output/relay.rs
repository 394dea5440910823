//! A pipe that is always read, in front of a reader that may be slow, stuck or gone.
//!
//! One thread collects what is written into a backlog, and another delivers that to the reader.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::screen::Screen;

/// How much may wait for the reader. Past that a slow reader slows the writer, and one that takes
/// nothing for [`STUCK`] loses the older half.
const BACKLOG_BYTES: usize = 8 << 20;
const STUCK: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 16 << 10;
/// A pause after a small read, so that a busy loop does not wake two threads for each line.
const BATCH_DELAY: Duration = Duration::from_millis(5);
/// The shortest and the longest time between two frames of the live view.
const FRAME: Duration = Duration::from_millis(25);
const TICK: Duration = Duration::from_millis(200);
/// How long the end of the pipe is awaited. A process that the author started may hold it open.
const LINGER: Duration = Duration::from_millis(250);

pub struct Relay {
    shared: Arc<Shared>,
    collector: Thread,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    bytes: VecDeque<u8>,
    /// Counts the writes that the reader has taken.
    writes: u64,
    is_writing: bool,
    wants_redraw: bool,
    /// The pipe has ended.
    is_complete: bool,
    is_delivered: bool,
}

impl Relay {
    /// Also gives the end to write to. `dropped` words the line that stands for lost bytes.
    pub fn start(
        destination: File,
        dropped: fn(usize) -> String,
        screen: Option<Screen>,
    ) -> io::Result<(Self, File)> {
        let (reader, writer) = io::pipe()?;
        let shared = Arc::new(Shared::default());
        let collecting = Arc::clone(&shared);
        let delivering = Arc::clone(&shared);
        let collector =
            thread::Builder::new().spawn(move || collecting.collect(reader, dropped))?;
        thread::Builder::new().spawn(move || delivering.deliver(destination, screen))?;
        Ok((Self { shared, collector: collector.thread().clone() }, OwnedFd::from(writer).into()))
    }

    pub fn redraw(&self) {
        self.shared.backlog.lock().wants_redraw = true;
        self.shared.changed.notify_all();
    }

    /// Waits until all is delivered, or the reader has taken nothing for `timeout`.
    pub fn drain(&self, timeout: Duration) {
        let began = Instant::now();
        let mut backlog = self.shared.backlog.lock();
        let mut writes = backlog.writes;
        let mut last_write = began;
        while !backlog.is_delivered {
            if backlog.writes != writes {
                writes = backlog.writes;
                last_write = Instant::now();
            }
            let is_idle = backlog.bytes.is_empty() && !backlog.is_writing;
            if last_write.elapsed() > timeout || (is_idle && began.elapsed() > LINGER) {
                return;
            }
            self.collector.unpark();
            self.shared.changed.wait_for(&mut backlog, BATCH_DELAY);
        }
    }
}

impl Shared {
    fn collect(&self, mut pipe: PipeReader, dropped: fn(usize) -> String) {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let length = match pipe.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => length,
            };
            let mut backlog = self.backlog.lock();
            let is_full = |backlog: &mut Backlog| backlog.bytes.len() >= BACKLOG_BYTES;
            if self.changed.wait_while_for(&mut backlog, is_full, STUCK).timed_out() {
                backlog.drop_older_half(dropped);
            }
            backlog.bytes.extend(&buffer[..length]);
            drop(backlog);
            self.changed.notify_all();
            if length < CHUNK_BYTES / 2 {
                thread::park_timeout(BATCH_DELAY);
            }
        }
        self.backlog.lock().is_complete = true;
        self.changed.notify_all();
    }

    fn deliver(&self, mut destination: File, mut screen: Option<Screen>) {
        let mut backlog = self.backlog.lock();
        while !backlog.is_delivered {
            let is_idle = |b: &mut Backlog| b.bytes.is_empty() && !b.wants_redraw && !b.is_complete;
            if screen.is_some() {
                let is_calm = |b: &mut Backlog| b.bytes.len() < CHUNK_BYTES && !b.is_complete;
                self.changed.wait_while_for(&mut backlog, is_calm, FRAME);
                self.changed.wait_while_for(&mut backlog, is_idle, TICK - FRAME);
            } else {
                self.changed.wait_while(&mut backlog, is_idle);
            }
            let length = backlog.bytes.len().min(CHUNK_BYTES);
            let mut chunk: Vec<u8> = backlog.bytes.drain(..length).collect();
            let is_last = backlog.is_complete && backlog.bytes.is_empty();
            backlog.is_writing = true;
            backlog.wants_redraw = false;
            drop(backlog);

            if let Some(screen) = &mut screen {
                chunk = screen.compose(&chunk, &destination);
            }
            write_all(&mut destination, &chunk);

            backlog = self.backlog.lock();
            backlog.is_writing = false;
            backlog.is_delivered = is_last;
            backlog.writes += 1;
            self.changed.notify_all();
        }
    }
}

/// Waits for a reader that has made its pipe non-blocking, and gives up on one that is gone.
fn write_all(destination: &mut File, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match destination.write(bytes).map_err(|error| error.kind()) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => thread::sleep(BATCH_DELAY),
            Ok(0) | Err(_) => return,
        }
    }
}

impl Backlog {
    /// Drops whole lines, so that what remains can still be parsed.
    fn drop_older_half(&mut self, dropped: fn(usize) -> String) {
        let bytes = self.bytes.make_contiguous();
        let (older, newer) = bytes.split_at(bytes.len() / 2);
        let line_end = |part: &[u8]| part.iter().position(|&b| b == b'\n').map_or(0, |at| at + 1);
        let from = line_end(older);
        let to = older.len() + line_end(newer);
        self.bytes = [&bytes[..from], dropped(to - from).as_bytes(), &bytes[to..]].concat().into();
    }
}
