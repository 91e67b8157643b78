//! Rows that are padded to whole vectors, so that a GPU's threads can move a tensor of odd width in wide accesses.
//!
//! The padding holds anything. An access may run on into it, and a fold must then mask what was loaded there.

use super::{Access, Body, Buffer, Node};
use crate::{Axis, Layout};

/// The widest access of one thread.
pub(crate) const VECTOR_BITS: usize = 128;

/// Padding may add one part in this many to a row. Shorter rows are better moved several at a time.
const LEAST_ROW_TO_PADDING: usize = 8;

impl Body {
    /// A buffer's layout with its rows padded, if they are of odd width and no access to them then takes a division.
    #[doc(hidden)]
    pub fn with_padded_rows(&self, buffer: usize) -> Option<Layout> {
        let Buffer { ty, layout, .. } = &self.buffers[buffer];
        let bits = Some(ty.dtype.bits() as usize).filter(|&bits| bits >= 8)?;
        let layout = Layout { tile: Some([1, VECTOR_BITS / bits]), ..layout.clone() };
        let [width, pitch] = layout.padded_row(&ty.shape)?;
        let loads = self.nodes.iter().filter_map(|node| if let Node::Load(it) = node { Some(it) } else { None });
        let mut accesses = loads.chain(self.stores.iter().map(|it| &it.access)).filter(|it| it.buffer == buffer);
        let is_affine = accesses.all(|access| self.address_in(access, &layout).is_some());
        (is_affine && (pitch - width) * LEAST_ROW_TO_PADDING <= width).then_some(layout)
    }

    /// The axis along which an access covers whole padded rows, and their length with the padding.
    #[doc(hidden)]
    pub fn overhang(&self, access: &Access) -> Option<(Axis, usize)> {
        let Buffer { ty, layout, .. } = &self.buffers[access.buffer];
        let [width, pitch] = layout.padded_row(&ty.shape)?;
        let address = self.address(access)?;
        let &(axis, _) = address.terms().iter().find(|&&(axis, step)| step == 1 && self.extent(axis) == width)?;
        let others = address.terms().iter().filter(|term| term.0 != axis).map(|term| term.1);
        let starts_rows = others.chain([address.constant]).all(|step| step % pitch as i64 == 0);
        (starts_rows && !self.is_derived(axis)).then_some((axis, pitch))
    }
}
