//! A pipe that a process prints to.

use std::io::{self, PipeWriter};
use std::sync::Arc;

use smithers_secrets::StreamRedactor;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::Secrets;
use crate::Stop;
use crate::capture::Excerpt;
use crate::slots::Slot;

const CHUNK_BYTES: usize = 64 * 1024;
/// The most that a pipe can hold. Anything beyond it was written after the group had gone.
const PIPE_BYTES: usize = 1024 * 1024;

pub(crate) struct Pipe {
    receiver: pipe::Receiver,
    buffer: Vec<u8>,
    redactor: StreamRedactor,
    /// Requested once the whole group has ended.
    pub group_ended: Stop,
    read_since_end: usize,
    is_closed: bool,
    /// Its descriptor counts against the slot.
    _slot: Arc<Slot>,
}

impl Pipe {
    pub fn new(
        secrets: &Secrets,
        group_ended: &Stop,
        slot: &Arc<Slot>,
    ) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let pipe = Self {
            receiver: pipe::Receiver::from_owned_fd(reader.into())?,
            buffer: vec![0; CHUNK_BYTES],
            redactor: StreamRedactor::new(secrets.redactor().clone()),
            group_ended: group_ended.clone(),
            read_since_end: 0,
            is_closed: false,
            _slot: Arc::clone(slot),
        };
        Ok((pipe, writer))
    }

    /// Reads to the end or, if a daemon keeps the pipe open, to the end of what the group wrote.
    pub async fn read(&mut self) -> Option<Vec<u8>> {
        if self.is_closed {
            return None;
        }
        let length = tokio::select! {
            biased;
            () = self.group_ended.requested() => {
                let length = rustix::io::read(&self.receiver, &mut self.buffer[..]).unwrap_or(0);
                self.read_since_end += length;
                length
            }
            length = self.receiver.read(&mut self.buffer) => length.unwrap_or(0),
        };
        self.is_closed = length == 0 || self.read_since_end > PIPE_BYTES;
        Some(self.redactor.feed(&self.buffer[..length], self.is_closed))
    }

    pub async fn excerpt(mut self, limit: usize) -> Excerpt {
        let mut excerpt = Excerpt::new(limit);
        while let Some(chunk) = self.read().await {
            excerpt.push(&chunk);
        }
        excerpt
    }
}
