//! Gives blocks their offsets in one arena, so that no two overlap while both are live.
//!
//! Blocks are taken in order of birth, and each gets the smallest hole that holds it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

/// Bytes that are needed from the step `first` to the step `last`, both included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

/// The offset of each block. They saturate if the blocks outgrow the addresses.
pub(super) fn pack(blocks: &[Block]) -> Vec<u64> {
    let sized = || (0..blocks.len()).filter(|&block| blocks[block].bytes > 0);
    let births = sized().sorted_by_key(|&block| (blocks[block].first, !blocks[block].bytes));
    let mut deaths = sized().sorted_by_key(|&block| blocks[block].last).peekable();
    let (mut offsets, mut holes) = (vec![0; blocks.len()], Holes::default());
    for block in births {
        while let Some(dead) = deaths.next_if(|&dead| blocks[dead].last < blocks[block].first) {
            holes.free(offsets[dead], offsets[dead].saturating_add(blocks[dead].bytes));
        }
        offsets[block] = holes.take(blocks[block].bytes);
    }
    offsets
}

/// The free ranges below `top`. None touches another, or the top.
#[derive(Default)]
struct Holes {
    top: u64,
    ends: BTreeMap<u64, u64>,
    /// Each size and start.
    by_size: BTreeSet<(u64, u64)>,
}

impl Holes {
    fn take(&mut self, bytes: u64) -> u64 {
        let Some(&(size, start)) = self.by_size.range((bytes, 0)..).next() else {
            let start = self.top;
            self.top = start.saturating_add(bytes);
            return start;
        };
        self.remove(start);
        self.insert(start + bytes, start + size);
        start
    }

    fn free(&mut self, start: u64, end: u64) {
        let end = self.remove(end).unwrap_or(end);
        let below = self.ends.range(..start).next_back().filter(|&(_, &end)| end == start);
        let start = below.map_or(start, |(&start, _)| start);
        self.remove(start);
        if end == self.top { self.top = start } else { self.insert(start, end) }
    }

    fn insert(&mut self, start: u64, end: u64) {
        if start < end {
            self.ends.insert(start, end);
            self.by_size.insert((end - start, start));
        }
    }

    /// The end of the hole that started here, if one did.
    fn remove(&mut self, start: u64) -> Option<u64> {
        self.ends.remove(&start).inspect(|end| _ = self.by_size.remove(&(end - start, start)))
    }
}
