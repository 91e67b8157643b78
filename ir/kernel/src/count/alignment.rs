//! How many neighbouring elements of an access a compiler can prove to start at a multiple of their number.

use num_integer::Integer;

use crate::affine::Affine;
use crate::body::{Access, Node, Term, VECTOR_BITS};
use crate::{Axis, AxisSet, Body, Buffer, BufferKind};

/// The vectors in which an access can be made, whatever the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alignment {
    /// The tileable axis along which its addresses touch.
    pub axis: Axis,
    /// A power of two that divides every other step, every start, and every bound that a mask tests.
    pub elements: u64,
    /// Whether the last vector runs on into the padding of a row, so that a load gives no zeros there.
    pub overhangs: bool,
}

impl Body {
    /// Whether a buffer is a matrix of weights that emitted code transposes at load, because its rows, such as one for each
    /// of 50,257 words, cannot be read in vectors and its columns can. Only products may read it.
    #[doc(hidden)]
    pub fn is_transposed_at_load(&self, buffer: usize) -> bool {
        let Buffer { ty, layout, kind } = &self.buffers[buffer];
        let (&[rows, columns], BufferKind::Weight) = (&ty.shape[..], kind) else { return false };
        let is_aligned =
            |extent: usize| (extent as u64 * u64::from(ty.dtype.bits())).is_multiple_of(VECTOR_BITS as u64);
        let is_operand = |value| {
            self.folds()
                .any(|(_, fold)| matches!(fold.term, Term::Product { operands, .. } if operands.contains(&value)))
        };
        let suits = |value| match self.node(value) {
            Node::Load(access) if access.buffer == buffer => is_operand(value) && self.transposed(access).is_some(),
            _ => true,
        };
        let gains = columns > 1 && !is_aligned(columns) && is_aligned(rows) && ty.dtype.bits() >= 8;
        gains && layout.is_as_written() && self.values().all(suits)
    }

    /// The address of an access in the transpose of its matrix.
    fn transposed(&self, access: &Access) -> Option<Affine> {
        let shape = &self.buffers[access.buffer].ty.shape;
        let (row, column) = access.offset.div_rem(shape[1] as i64, &self.axes)?;
        access.lookups.is_empty().then(|| column * shape[0] as i64 + &row)
    }

    /// There is none if no axis has a step of one element. A weight is taken to lie as it is laid out at load.
    pub(super) fn alignment(&self, access: &Access) -> Option<Alignment> {
        if let Some((axis, pitch)) = self.overhang(access) {
            return Some(Alignment { axis, elements: 1 << pitch.trailing_zeros(), overhangs: true });
        }
        let mut address = self.address(access)?;
        if self.buffers[access.buffer].kind == BufferKind::Weight {
            address = self.without_minor_taps(address);
        }
        if self.is_transposed_at_load(access.buffer) {
            address = self.transposed(access)?;
        }
        let (mut axis, mut divisor) = self.unit_step(&address)?;
        if let Some(hull) = &self.axes[axis.index()].hull {
            let indices = hull.indices.iter().map(|index| self.unit_step(index).filter(|_| hull.divisor == 1));
            (axis, divisor) = indices
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .fold((axis, divisor), |so_far, own| (own.0, so_far.1.gcd(&own.1)));
        }
        let divisor = access.lookups.iter().fold(divisor, |divisor, lookup| divisor.gcd(&lookup.stride));
        (!self.is_derived(axis)).then(|| Alignment { axis, elements: 1 << divisor.trailing_zeros(), overhangs: false })
    }

    /// The axis with a coefficient of 1, and the greatest divisor of its extent and of the rest of the index.
    fn unit_step(&self, index: &Affine) -> Option<(Axis, i64)> {
        let terms = || index.terms().iter().filter(|&&(axis, _)| self.extent(axis) > 1);
        let &(axis, _) = terms().filter(|term| term.1 == 1).max_by_key(|term| self.extent(term.0))?;
        let others = terms().filter(|term| term.0 != axis).map(|term| term.1);
        Some((axis, others.fold(index.constant.gcd(&(self.extent(axis) as i64)), |divisor, step| divisor.gcd(&step))))
    }

    fn without_minor_taps(&self, address: Affine) -> Affine {
        let taps: AxisSet = self.products().map(|product| product.taps).collect();
        let (of_taps, others): (Vec<_>, Vec<_>) = address.terms().iter().partition(|term| taps.contains(term.0));
        match others.iter().map(|term: &&(Axis, i64)| term.1.abs()).min() {
            Some(window) if of_taps.iter().any(|term| term.1.abs() == 1) => {
                others.iter().fold(Affine::default(), |sum, term| sum + &(Affine::from(term.0) * (term.1 / window)))
            }
            _ => address,
        }
    }
}
