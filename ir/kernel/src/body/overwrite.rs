//! Which operands a result may be written over.

use fusewright_graph::DType;

use super::{Body, Node, Store, Write};

impl Body {
    /// Whether `output` can share the memory of `input` under any plan.
    ///
    /// It can if each element is read only to compute the one that replaces it, and later results over the same
    /// axes, as an optimiser's moments are. Code loads a tile once for all of those, or else stores the later result
    /// first. A fold, a window or any other store could read an element again after its tile has been stored.
    #[doc(hidden)]
    pub fn may_overwrite(&self, input: usize, output: usize) -> bool {
        let (old, new) = (&self.buffers[input], &self.buffers[output]);
        let mut stores = self.stores.iter().filter(|store| store.access.buffer == output);
        let (Some(store), None) = (stores.next(), stores.next()) else { return false };
        let [old_bits, new_bits] = [old, new].map(|it| [it.ty.dtype, it.ty.dtype.holder()].map(DType::bits));
        let lies_alike = old.ty.shape == new.ty.shape && old.layout == new.layout && old_bits == new_bits;
        if !lies_alike || store.write != Write::Plain || !store.access.lookups.is_empty() {
            return false;
        }
        let reached = self.downstream_of(|it| matches!(self.node(it), Node::Load(access) if access.buffer == input));
        let is_in_step = |node: &Node| match node {
            Node::Load(access) => access.offset == store.access.offset && access.lookups.is_empty(),
            node => matches!(node, Node::Map(..)),
        };
        let is_later = |other: &Store| other.axes == store.axes && other.value.0 > store.value.0;
        let mut others = self.stores.iter().filter(|store| store.access.buffer != output);
        self.nodes.iter().zip(&reached).all(|(node, &reached)| !reached || is_in_step(node))
            && others.all(|other| (!reached[other.value.0] || is_later(other)) && other.access.lookups.is_empty())
    }
}
