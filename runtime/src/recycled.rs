//! Memory for results, which is used again once they are dropped.
//!
//! The system must fault in and clear each page of fresh memory, which can take longer than a kernel takes to fill it.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use fusewright_graph::Storage;

use crate::{NativeError, Result};

/// The most bytes that wait to be used again, over the whole process. Those that have waited longest go first.
const CAPACITY: usize = 256 << 20;

/// The allocator reuses smaller blocks well enough.
const LEAST_BYTES: usize = 64 << 10;

/// No one waits for this lock. A thread that finds it held does without, as does a child that was forked meanwhile.
static SPARE: Mutex<Spare> = Mutex::new(Spare { blocks: VecDeque::new(), bytes: 0 });

struct Spare {
    blocks: VecDeque<Storage>,
    bytes: usize,
}

/// Aligned bytes for a call to overwrite. Until then they may be those of an earlier result.
#[derive(Debug)]
pub struct Recycled(Option<Storage>);

impl Recycled {
    /// So many bytes, unless the system has no memory for them.
    pub fn new(length: u64) -> Result<Self> {
        let spare = (length >= LEAST_BYTES as u64).then(|| SPARE.try_lock().ok()?.take(length)).flatten();
        Ok(Self(Some(spare.map_or_else(|| Storage::zeroed(length), Ok).map_err(|_| NativeError::OutOfMemory)?)))
    }
}

impl Spare {
    /// The newest block of this length, which is the likeliest to be in a cache.
    fn take(&mut self, length: u64) -> Option<Storage> {
        let block = self.blocks.remove(self.blocks.iter().rposition(|block| block.len() as u64 == length)?)?;
        self.bytes -= block.len();
        Some(block)
    }

    fn keep(&mut self, block: Storage) {
        self.bytes += block.len();
        self.blocks.push_back(block);
        while self.bytes > CAPACITY {
            self.bytes -= self.blocks.pop_front().map_or(0, |oldest| oldest.len());
        }
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if let Some(block) = self.0.take().filter(|block| (LEAST_BYTES..=CAPACITY).contains(&block.len()))
            && let Ok(mut spare) = SPARE.try_lock()
        {
            spare.keep(block);
        }
    }
}

impl Deref for Recycled {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl DerefMut for Recycled {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_deref_mut().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropped_memory_is_used_again_within_the_bound() {
        let length = CAPACITY as u64 / 4;
        let mut blocks = [(); 6].map(|()| Recycled::new(length).unwrap());
        blocks.iter_mut().for_each(|block| block[0] = 1);
        drop(blocks);
        let again = [(); 6].map(|()| Recycled::new(length).unwrap());
        assert_eq!(again.each_ref().map(|block| block[0]), [1, 1, 1, 1, 0, 0]);
    }
}
