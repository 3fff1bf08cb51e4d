//! A writer that hides its failures from zip, which prints to stderr if it is dropped after one.

use std::cell::Cell;
use std::io::{self, Seek, SeekFrom, Write};

/// Writes to an empty file until that fails, and from then on only keeps count.
pub(super) struct Quiet<'a, W> {
    /// `None` after a failure.
    file: Option<W>,
    failure: &'a Failure,
    position: u64,
    end: u64,
}

/// Where a [`Quiet`] leaves its first failure.
#[derive(Default)]
pub(super) struct Failure(Cell<Option<io::Error>>);

impl Failure {
    pub fn check(&self) -> io::Result<()> {
        self.0.take().map_or(Ok(()), Err)
    }
}

impl<'a, W> Quiet<'a, W> {
    pub fn new(file: W, failure: &'a Failure) -> Self {
        Self { file: Some(file), failure, position: 0, end: 0 }
    }

    fn attempt<R>(&mut self, action: impl FnOnce(&mut W) -> io::Result<R>) {
        if let Some(Err(cause)) = self.file.as_mut().map(action) {
            self.failure.0.set(Some(cause));
            self.file = None;
        }
    }
}

impl<W: Write> Write for Quiet<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Quiet<'_, W> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        if position != self.position {
            self.attempt(|file| file.seek(SeekFrom::Start(position)));
            self.position = position;
        }
        Ok(position)
    }
}
