//! The chip's native tile. A tensor's two minor axes are stored, moved and computed on in blocks of sublanes by lanes.
//!
//! Weights are exempt: they are packed at load to suit their reader.

use fusewright_graph::{Dims, TensorType};
use fusewright_kernel::{Buffer, BufferKind, Count, Transfer};
use itertools::Itertools;

use crate::file::{Fields, range};
use crate::platform::{Dram, padding};

/// Another axis order is worth trying if it shrinks a tensor to this share.
const WORTHWHILE: f64 = 0.75;

#[derive(Clone, Debug)]
pub(super) struct Tiling {
    sublanes: f64,
    lanes: f64,
}

/// The extents of a buffer's second minor and minor axes. Axes of extent 1 are no reason to pad.
pub(super) fn minor_extents(buffer: &Buffer) -> [u64; 2] {
    let mut extents = buffer.layout.order.iter().rev().map(|&axis| buffer.ty.shape[axis] as u64).filter(|&n| n > 1);
    let minor = extents.next().unwrap_or(1);
    [extents.next().unwrap_or(1), minor]
}

impl Tiling {
    pub fn read(fields: &mut Fields) -> Self {
        Self { sublanes: fields.whole("vmem.sublanes", range::COUNT), lanes: fields.whole("vmem.lanes", range::COUNT) }
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.sublanes as usize, self.lanes as usize]
    }

    /// The elements of one vector register.
    pub fn elements(&self) -> f64 {
        self.sublanes * self.lanes
    }

    /// The bytes that DMA moves for each one wanted. It takes whole rows of lanes, and a tensor's own padding.
    pub fn waste(&self, transfer: &Transfer, extents: [u64; 2], dram: &Dram) -> f64 {
        if transfer.kind == BufferKind::Weight {
            return dram.waste(transfer);
        }
        let [rows, columns] = transfer.contiguity.minor_tile;
        let pitch = if columns > 1 { (transfer.contiguity.step as f64).min(self.lanes) } else { 1.0 };
        let stored = if rows >= extents[0] { self.row_padding(rows, extents[0]) } else { 1.0 };
        stored * pitch * padding(columns as f64 * pitch, self.lanes)
    }

    /// The factor by which a window is larger in the scratchpad than its elements.
    pub fn window_padding(&self, transfer: &Transfer, extents: [u64; 2]) -> f64 {
        let [rows, columns] = transfer.contiguity.minor_tile;
        let is_packed = transfer.kind == BufferKind::Weight || transfer.is_indirect;
        if is_packed { 1.0 } else { self.row_padding(rows, extents[0]) * padding(columns as f64, self.lanes) }
    }

    /// The factor by which idle lanes slow vector work: the least among the launch's largest activations, since the
    /// work can be done in the layout of any of them.
    pub fn lane_padding(&self, count: &Count) -> f64 {
        let activations = || count.transfers.iter().filter(|transfer| transfer.kind != BufferKind::Weight);
        let largest = activations().map(|transfer| transfer.distinct).max().unwrap_or(0);
        let large = activations().filter(|transfer| transfer.distinct >= largest / 2);
        let paddings = large.map(|transfer| {
            // A tile smaller than a register is already charged a whole one.
            let beyond = (transfer.elements.tile as f64 / self.elements()).min(1.0);
            (padding(transfer.contiguity.minor_tile[1] as f64, self.lanes) * beyond).max(1.0)
        });
        paddings.reduce(f64::min).unwrap_or(1.0)
    }

    /// The order that moves to the end the two axes that pad least, if that saves much.
    pub fn least_padded_order(&self, ty: &TensorType) -> Option<Dims> {
        let axes = (0..ty.rank()).rev().filter(|&axis| ty.shape[axis] > 1).collect_vec();
        let growth = |&(minor, second): &(usize, usize)| {
            let rows = ty.shape[second] as u64;
            padding(ty.shape[minor] as f64, self.lanes) * self.row_padding(rows, rows)
        };
        let pairs = axes.iter().copied().cartesian_product(axes.iter().copied()).filter(|(a, b)| a != b);
        let written = pairs.clone().next()?;
        let (minor, second) = pairs.min_by(|a, b| growth(a).total_cmp(&growth(b)))?;
        let others = (0..ty.rank()).filter(|&axis| axis != minor && axis != second);
        (growth(&(minor, second)) <= WORTHWHILE * growth(&written)).then(|| others.chain([second, minor]).collect())
    }

    /// A tensor with few rows has shorter tiles.
    fn row_padding(&self, rows: u64, extent: u64) -> f64 {
        padding(rows as f64, self.sublanes.min(extent.next_power_of_two() as f64))
    }
}
