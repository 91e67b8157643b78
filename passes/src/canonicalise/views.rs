//! Lets a rule look through the ops that only move elements, and put them back on another value.

use fusewright_graph::{Id, Op};
use smallvec::SmallVec;

use super::rewriter::Rewriter;

const MOST_VIEWS: usize = 4;

/// Reshapes, transposes and slices in a row, the last first.
pub(super) struct Views(SmallVec<[Id; MOST_VIEWS]>);

impl Views {
    /// The views that end in a value, and what they are of.
    pub fn under(rw: &Rewriter, mut x: Id) -> (Self, Id) {
        let mut views = SmallVec::new();
        while views.len() < MOST_VIEWS && matches!(rw.graph[x].op, Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_)) {
            views.push(x);
            x = rw.graph[x].operands[0];
        }
        (Self(views), x)
    }

    /// The same views of a value that has their source's shape.
    pub fn of(&self, rw: &mut Rewriter, source: Id) -> Option<Id> {
        self.0.iter().rev().try_fold(source, |x, &view| rw.add(rw.graph[view].op.clone(), &[x]))
    }
}
