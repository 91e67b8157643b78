//! Loads once what two products read, where one reads a slice of the other's operand.
//!
//! Before: `load b[576*key + d]` for the scores, and `load b[576*key + e]` for the values, with `e < 512`.
//! After: one load over the whole of `d`, and a window on it for each.
//!
//! The tile is then held whole along that axis. That may not fit, so the target searches both forms.

use itertools::Itertools;
use smallvec::smallvec;

use super::{Access, Binding, Body, Draft, Node, Term, Value};
use crate::Axis;
use crate::affine::Affine;
use crate::axis::Hull;

/// A load that reads the positions `start + axis` of another's `wide` axis, and is otherwise the same.
struct Overlap {
    wide: Axis,
    axis: Axis,
    start: i64,
}

impl Body {
    /// The body with such a pair of loads made one, if it has any.
    #[doc(hidden)]
    pub fn with_shared_load(&self) -> Option<Self> {
        self.products().nth(1)?;
        let operands = self.folds().flat_map(|(_, fold)| match &fold.term {
            Term::Product { operands, .. } => &operands[..],
            Term::Reduce(..) => &[],
        });
        let is_read = self.upstream_of(operands.copied(), |node| matches!(node, Node::Map(..) | Node::Window { .. }));
        let loads = self.values().filter_map(|value| match self.node(value) {
            Node::Load(access) if is_read[value.0] => Some((value, access)),
            _ => None,
        });
        let loads = loads.collect_vec();
        loads.iter().cartesian_product(&loads).find_map(|(&(outer, access), &(inner, own))| {
            self.sharing([outer, inner], access, &self.overlap(access, own)?)
        })
    }

    fn overlap(&self, outer: &Access, inner: &Access) -> Option<Overlap> {
        if (outer.buffer, &outer.lookups) != (inner.buffer, &inner.lookups) {
            return None;
        }
        let (theirs, own) = (outer.offset.axes(), inner.offset.axes());
        let [wide, axis] = [theirs - own, own - theirs].map(|axes| axes.iter().exactly_one().ok());
        let (wide, axis) = (wide?, axis?);
        let stride = outer.offset.coefficient(wide);
        let rest = inner.offset.clone() - &outer.offset + &((Affine::from(wide) - &axis.into()) * stride);
        let (start, room) = (rest.constant / stride, self.extent(wide) as i64 - self.extent(axis) as i64);
        let lies_inside = rest == Affine::constant(start * stride) && (0..=room).contains(&start);
        // Two tileable axes of one extent, as in `x @ x.T`, are the same operand in different tiles.
        let is_slice = !self.is_derived(axis) && (room > 0 || self.is_derived(wide));
        (lies_inside && is_slice).then_some(Overlap { wide, axis, start })
    }

    fn sharing(&self, loads: [Value; 2], access: &Access, &Overlap { wide, axis, start }: &Overlap) -> Option<Self> {
        let mut draft = Draft::of(self);
        let whole = draft.derived_axis(self.extent(wide), Hull { indices: Vec::new(), divisor: 1 })?;
        let offset = (Affine::from(whole) - &wide.into()) * access.offset.coefficient(wide) + &access.offset;
        let source = draft.push(Node::Load(Access { offset, ..access.clone() }));
        for (load, index) in loads.into_iter().zip([wide.into(), Affine::from(axis) + start]) {
            let bindings = vec![Binding { axes: smallvec![whole], index }];
            draft.replace(load, Node::Window { source, bindings, fill: None });
        }
        Some(draft.finish())
    }
}
