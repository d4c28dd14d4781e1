//! Decodes on other threads while the caller writes, in bounded memory.
//!
//! A stream is a row of parts that decode independently: the blocks of an xz file, or else just
//! one. A few run ahead of the reader, each on its own thread, and parts that the reader skips
//! altogether are abandoned or never started.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};

use super::codec::{cut_short, damaged};
use crate::parallel;
use crate::report::Problem;

pub(super) const CHUNK: usize = 256 << 10;
/// Chunks that a lone part may decode ahead.
const LONE_DEPTH: usize = 16;
/// What the parts in flight may hold between them, dictionaries included.
const BUDGET: u64 = 200 << 20;

type Open<'a> = Box<dyn FnOnce() -> anyhow::Result<Box<dyn Read + 'a>> + Send + 'a>;

pub(super) struct Part<'a> {
    /// The decoded size. Only the last part may leave it unknown.
    pub size: Option<u64>,
    pub open: Open<'a>,
}

/// A buffer and how much of it is filled. An empty one ends its part.
#[derive(Default)]
struct Chunk(Vec<u8>, usize);

/// Spent buffers. Reusing them saves a page fault for every page decoded.
type BufferPool = Arc<Mutex<Vec<Vec<u8>>>>;

struct Running {
    start: u64,
    end: u64,
    chunks: Receiver<io::Result<Chunk>>,
}

pub(super) struct Pipe<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    waiting: VecDeque<Part<'env>>,
    /// Where the first waiting part starts.
    horizon: u64,
    running: VecDeque<Running>,
    /// How many parts may run at once.
    width: usize,
    /// Whether the reader has jumped over a whole part, and so is likely to again.
    is_jumping: bool,
    cores: usize,
    depth: usize,
    pool: BufferPool,
    chunk: Chunk,
    used: usize,
    position: u64,
}

/// Lends `reader` the parts as one stream. Nothing is decoded until it reads.
pub(super) fn with<T>(parts: Vec<Part>, reader: impl FnOnce(&mut Pipe) -> T) -> T {
    let largest = parts.iter().filter_map(|part| part.size).max().unwrap_or(0);
    // xz makes a block three times the size of its dictionary.
    let fit = BUDGET / largest.saturating_add(largest / 3).max(1);
    let mut width = parts.len().min(fit.max(1) as usize);
    let mut depth = LONE_DEPTH;
    let mut cores = 1;
    if width > 1 {
        cores = parallel::cores();
        // Two more than the cores, which then stay busy when blocks differ in cost.
        width = width.min(cores + 2);
        depth = largest as usize / CHUNK + 2;
    }
    thread::scope(|scope| {
        reader(&mut Pipe {
            scope,
            waiting: parts.into(),
            horizon: 0,
            running: VecDeque::new(),
            width,
            is_jumping: false,
            cores,
            depth,
            pool: BufferPool::default(),
            chunk: Chunk::default(),
            used: 0,
            position: 0,
        })
    })
}

fn decode(open: Open, pool: &BufferPool, chunks: &SyncSender<io::Result<Chunk>>) -> io::Result<()> {
    let mut decoder = open().map_err(|error| io::Error::other(Problem::of(&error)))?;
    loop {
        let reused = pool.lock().ok().and_then(|mut pool| pool.pop());
        let mut buffer = reused.unwrap_or_else(|| vec![0; CHUNK]);
        let mut filled = 0;
        while filled < CHUNK {
            match decoder.read(&mut buffer[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        if chunks.send(Ok(Chunk(buffer, filled))).is_err() || filled == 0 {
            return Ok(());
        }
    }
}

impl Pipe<'_, '_> {
    /// Moves forward. A part that was read at all is decoded to its end, where its checksum is.
    pub fn skip_to(&mut self, target: u64) -> io::Result<()> {
        if let Some(boundary) = self.running.front().map(|part| part.end)
            && boundary < target
        {
            let landing = self.drop_parts_before(target);
            self.start_parts()?;
            self.discard(boundary)?;
            if self
                .running
                .front()
                .is_some_and(|part| part.end == boundary)
            {
                self.next_chunk()?;
            }
            self.position = landing;
        }
        self.discard(target)
    }

    /// Moves forward by `count`, and abandons the current part, unchecked, if it ends on the way.
    pub fn jump(&mut self, count: u64) -> io::Result<()> {
        let target = self.position.saturating_add(count);
        self.is_jumping |= self.end_of_next_part().is_some_and(|end| end <= target);
        if self.running.front().is_some_and(|part| part.end <= target) {
            self.position = self.drop_parts_before(target);
            self.running.pop_front();
            self.used = self.chunk.1;
        }
        self.discard(target)
    }

    pub fn stop_jumping(&mut self) {
        self.is_jumping = false;
    }

    fn end_of_next_part(&self) -> Option<u64> {
        match self.running.get(1) {
            Some(part) => Some(part.end),
            None => Some(self.horizon + self.waiting.front()?.size?),
        }
    }

    /// Drops the parts after the current one that end by `target`. Returns where the next starts.
    fn drop_parts_before(&mut self, target: u64) -> u64 {
        while self.running.get(1).is_some_and(|part| part.end <= target) {
            if let Some(part) = self.running.remove(1) {
                let ready = part.chunks.try_iter().take(self.depth).flatten();
                ready.for_each(|chunk| self.recycle(chunk));
            }
        }
        while let Some(size) = self.waiting.front().and_then(|part| part.size)
            && self.horizon + size <= target
        {
            self.waiting.pop_front();
            self.horizon += size;
        }
        self.running.get(1).map_or(self.horizon, |part| part.start)
    }

    fn discard(&mut self, target: u64) -> io::Result<()> {
        while self.position < target {
            let ready = self.fill_buf()?.len() as u64;
            if ready == 0 {
                return Err(cut_short());
            }
            self.consume(ready.min(target - self.position) as usize);
        }
        Ok(())
    }

    fn start_parts(&mut self) -> io::Result<()> {
        // Work on a part that is then jumped over is wasted, so it gets only half the cores.
        let width = if self.is_jumping {
            self.width.min(self.cores / 2).max(1)
        } else {
            self.width
        };
        while self.running.len() < width
            && let Some(part) = self.waiting.pop_front()
        {
            let (sender, chunks) = sync_channel(self.depth);
            let pool = self.pool.clone();
            thread::Builder::new().spawn_scoped(self.scope, move || {
                if let Err(error) = decode(part.open, &pool, &sender) {
                    let _ = sender.send(Err(error));
                }
            })?;
            let start = self.horizon;
            let end = part.size.map_or(u64::MAX, |size| start + size);
            self.horizon = end;
            self.running.push_back(Running { start, end, chunks });
        }
        Ok(())
    }

    fn recycle(&self, Chunk(buffer, _): Chunk) {
        if let Ok(mut pool) = self.pool.lock()
            && !buffer.is_empty()
        {
            pool.push(buffer);
        }
    }

    /// Takes the current part's next chunk, or its end.
    fn next_chunk(&mut self) -> io::Result<()> {
        let Some(part) = self.running.front() else {
            return Ok(());
        };
        let chunk = part.chunks.recv().map_err(io::Error::other)??;
        if chunk.1 as u64 > part.end - self.position {
            return Err(damaged("a block is larger than it claims"));
        }
        if chunk.1 == 0 {
            self.running.pop_front();
        }
        let spent = std::mem::replace(&mut self.chunk, chunk);
        self.recycle(spent);
        self.used = 0;
        Ok(())
    }
}

impl BufRead for Pipe<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.used == self.chunk.1 && !(self.running.is_empty() && self.waiting.is_empty()) {
            self.start_parts()?;
            self.next_chunk()?;
        }
        Ok(&self.chunk.0[self.used..self.chunk.1])
    }

    fn consume(&mut self, count: usize) {
        self.used += count;
        self.position += count as u64;
    }
}

impl Read for Pipe<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

/// [`Read::read`] for a type whose real work is in [`BufRead`].
pub(crate) fn read_buffered(from: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let count = from.fill_buf()?.read(buffer)?;
    from.consume(count);
    Ok(count)
}
