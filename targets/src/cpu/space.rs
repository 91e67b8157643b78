//! The plans that a CPU's search chooses among: vector axes, loop orders and tile sizes.

use std::cmp::Reverse;

use fusewright_kernel::{Axis, AxisSet, Body, Plan};
use itertools::Itertools;
use smallvec::SmallVec;

/// The most ways to put a kernel's products across the lanes that are tried.
const MOST_VECTOR_CHOICES: usize = 16;

/// A tile size is looked for among the divisors of an extent up to here.
const LARGEST_DIVISOR: usize = 1024;

/// The rows of a product, and the elements of any other tile, that a search starts from.
const SEED_ROWS: usize = 64;
const SEED_ELEMENTS: usize = 4096;

pub(super) type Axes = SmallVec<[Axis; 4]>;

/// A plan's loop order, and the number of its loops that threads share.
pub(super) type Order = (SmallVec<[Axis; 12]>, usize);

pub(super) struct Space<'a> {
    body: &'a Body,
    lanes: usize,
    /// The parallel axes, in the order in which the largest result lies in memory.
    written: Vec<Axis>,
    /// The axes along which some activation is contiguous.
    minor: AxisSet,
}

impl<'a> Space<'a> {
    pub fn new(body: &'a Body, lanes: usize) -> Self {
        let written = body.parallel_axes().iter().sorted_by_key(|&axis| Reverse(body.result_stride(axis))).collect();
        Self { body, lanes, written, minor: body.contiguous_axes() }
    }

    /// The lists of vector axes to try. Each product may put its columns, its rows, its batch or its depth across the
    /// lanes. Later products come first, since an earlier one's columns are their depth.
    pub fn vector_axes(&self) -> Vec<Axes> {
        let choices = self.body.products().map(|product| {
            let parts = [product.columns, product.rows, product.batch, product.depth - product.taps];
            let best = parts.into_iter().filter_map(|axes| {
                let worth = |&axis: &Axis| {
                    let is_minor = self.minor.meets(self.body.bases(axis.into()) | axis.into());
                    (self.body.extent(axis).min(self.lanes) * (1 + usize::from(is_minor)), self.body.extent(axis))
                };
                axes.iter().max_by_key(worth)
            });
            let longest = best.clone().map(|axis| self.body.extent(axis).min(self.lanes)).max().unwrap_or(0);
            best.filter(|&axis| 2 * self.body.extent(axis) > longest).collect_vec()
        });
        let choices = choices.filter(|axes| !axes.is_empty()).collect_vec();
        if choices.is_empty() {
            return vec![Axes::new()];
        }
        let lists = choices.iter().rev().map(|axes| axes.iter().copied().enumerate()).multi_cartesian_product();
        // Products that are alike, or that feed each other, mostly do best with the same part across the lanes.
        let lists = lists.sorted_by_key(|list| !list.iter().map(|choice| choice.0).all_equal());
        lists
            .map(|list| list.into_iter().map(|choice| choice.1).unique().collect())
            .unique()
            .take(MOST_VECTOR_CHOICES)
            .collect()
    }

    /// The loop orders to try. The first spreads every loop, in the order in which the result lies.
    pub fn orders(&self) -> Vec<Order> {
        let (mut last_groups, folded) = (vec![AxisSet::EMPTY], self.body.folded_axes());
        if let Some(product) = self.body.products().last() {
            last_groups.extend([product.columns, product.rows].map(|axes| self.body.bases(axes)));
        }
        last_groups.push(folded);
        let orders = last_groups.into_iter().flat_map(|last| {
            let order: SmallVec<_> = self.written.iter().copied().sorted_by_key(|&axis| last.contains(axis)).collect();
            let outer = order.iter().filter(|&&axis| !last.contains(axis)).count();
            [order.len(), outer, 0].map(|spread| (order.clone(), spread))
        });
        orders.unique().collect()
    }

    /// The axes that are worth tiling, outermost first.
    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        self.written.iter().copied().chain((self.body.folded_axes() - self.body.parallel_axes()).iter())
    }

    /// The tile sizes to try along an axis: about two for each doubling, and divisors of the extent where there are any.
    pub fn sizes(&self, axis: Axis, in_lanes: AxisSet) -> Vec<usize> {
        let extent = self.body.extent(axis);
        let is_folded = !self.body.parallel_axes().contains(axis);
        let unit = if in_lanes.contains(axis) && extent > self.lanes {
            self.lanes
        } else if is_folded {
            4
        } else {
            1
        };
        let units = extent.div_ceil(unit);
        let divisors = (1..=units.min(LARGEST_DIVISOR)).filter(|size| units.is_multiple_of(*size)).collect_vec();
        let rungs =
            std::iter::successors(Some(1_usize), |&size| size.checked_mul(2)).flat_map(|size| [size, size * 3 / 2]);
        let near = |rung: usize| {
            let close = divisors.iter().copied().filter(|&size| 5 * size.abs_diff(rung) <= rung);
            close.min_by_key(|size| size.abs_diff(rung)).unwrap_or(rung)
        };
        let sizes = rungs.take_while(|&rung| rung < units).map(near).chain([units.div_ceil(2), units]);
        sizes.map(|size| (size * unit).min(extent)).sorted().dedup().collect()
    }

    /// Sets the tile sizes to start from: whole folds, four vectors of a product's columns, and some rows.
    pub fn seed(&self, plan: &mut Plan, in_lanes: AxisSet) {
        let (folded, has_product) = (self.body.folded_axes(), self.body.products().next().is_some());
        let mut room = if has_product { SEED_ROWS } else { SEED_ELEMENTS };
        for &axis in self.written.iter().rev() {
            let wanted = match axis {
                _ if folded.contains(axis) => self.body.extent(axis),
                _ if has_product && in_lanes.contains(axis) => 4 * self.lanes,
                _ => room,
            };
            let size = self.sizes(axis, in_lanes).into_iter().min_by_key(|size| size.abs_diff(wanted));
            plan.tiles[axis.index()] = size.expect("the extent is a size");
            if !has_product || !in_lanes.contains(axis) {
                room = (room / plan.tile(axis)).max(1);
            }
        }
    }
}
