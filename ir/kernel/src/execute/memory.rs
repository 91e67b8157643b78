//! Tensors as they lie off chip.

use fusewright_graph::{Scalar, Tensor, TensorType};

use crate::Layout;

/// A tensor stored in the order of a layout. It has no cells for padding, which may outweigh it many times over.
#[derive(Clone, Debug)]
pub struct Memory {
    ty: TensorType,
    layout: Layout,
    cells: Vec<Scalar>,
    /// The cell of each element in row-major order, unless they are the same.
    addresses: Option<Vec<usize>>,
}

impl Memory {
    /// A tensor of zeros.
    pub fn zeroed(ty: &TensorType, layout: &Layout) -> Self {
        let addresses = (!layout.is_as_written()).then(|| layout.addresses(&ty.shape));
        Self { ty: ty.clone(), layout: layout.clone(), cells: vec![Scalar::ZERO; ty.elements()], addresses }
    }

    /// Lays a tensor out.
    pub fn new(tensor: &Tensor, layout: &Layout) -> Self {
        let mut memory = Self::zeroed(tensor.ty(), layout);
        tensor.iter().enumerate().for_each(|(offset, element)| *memory.at_mut(offset) = element);
        memory
    }

    /// The tensor stored.
    pub fn to_tensor(&self) -> Tensor {
        Tensor::new(self.ty.clone(), (0..self.ty.elements()).map(|offset| self.at(offset)).collect())
    }

    pub(super) fn holds(&self, ty: &TensorType, layout: &Layout) -> bool {
        self.ty == *ty && self.layout == *layout
    }

    pub(super) fn at(&self, offset: usize) -> Scalar {
        self.cells[self.address(offset)]
    }

    pub(super) fn at_mut(&mut self, offset: usize) -> &mut Scalar {
        let address = self.address(offset);
        &mut self.cells[address]
    }

    fn address(&self, offset: usize) -> usize {
        self.addresses.as_ref().map_or(offset, |addresses| addresses[offset])
    }
}
