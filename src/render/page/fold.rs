//! Finds the blocks of a sequence that repeat back to back.

use std::cmp::Reverse;
use std::ops::Range;

const LONGEST_BLOCK: usize = 512;

/// Folding away fewer items hides more structure than it saves room.
const LEAST_SAVING: usize = 3;

/// Copies of one block, or with a single copy the items between such blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub start: usize,
    pub period: usize,
    pub copies: usize,
}

/// Stretches that cover the items in order. At each place it takes the block that saves most.
pub fn fold<T: PartialEq>(items: &[T]) -> Vec<Stretch> {
    let (mut stretches, mut start) = (Vec::<Stretch>::new(), 0);
    while start < items.len() {
        let rest = &items[start..];
        let blocks = (1..=LONGEST_BLOCK.min(rest.len() / 2)).map(|period| {
            let copies = 1 + rest[period..].chunks_exact(period).take_while(|&copy| copy == &rest[..period]).count();
            Stretch { start, period, copies }
        });
        let best = blocks.filter(|it| it.saving() >= LEAST_SAVING).min_by_key(|it| Reverse(it.saving()));
        match (best, stretches.last_mut()) {
            (Some(block), _) => stretches.push(block),
            (None, Some(last)) if last.copies == 1 => last.period += 1,
            (None, _) => stretches.push(Stretch { start, period: 1, copies: 1 }),
        }
        start = stretches.last().map_or(start, |last| last.all().end);
    }
    stretches
}

impl Stretch {
    pub fn all(&self) -> Range<usize> {
        self.start..self.start + self.period * self.copies
    }

    pub fn first_copy(&self) -> Range<usize> {
        self.start..self.start + self.period
    }

    fn saving(&self) -> usize {
        self.period * (self.copies - 1)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn folded(text: &str) -> String {
        fold(text.as_bytes()).iter().map(|it| format!("{}*{}", &text[it.first_copy()], it.copies)).join(" ")
    }

    #[test]
    fn the_shortest_block_that_saves_most_is_folded() {
        assert_eq!(folded("xyaabaabaabaabz"), "xy*1 aab*4 z*1");
        assert_eq!(folded("abcabcdedede"), "abc*2 de*3");
        assert_eq!(folded("abbc"), "abbc*1");
        assert_eq!(folded(""), "");
    }
}
