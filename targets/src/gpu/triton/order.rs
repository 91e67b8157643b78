//! The order in which the blocks of a grid start, and what another than the best one loses.

use fusewright_kernel::{AxisSet, BlockOrder, OrderKind};

use super::form::Form;

impl Form<'_> {
    /// The order of the kind that is pinned, if the kernel has one. Otherwise blocks that run together share their
    /// operands in the cache, and none that is long starts last.
    pub fn order(&self, at_once: f64, pinned: Option<OrderKind>) -> Option<BlockOrder> {
        match pinned {
            Some(OrderKind::LongestFirst) => self.longest_first(),
            Some(OrderKind::Grouped) => self.grouped(at_once).map(|(order, _)| order),
            Some(_) => Some(BlockOrder::RowMajor),
            None => {
                let grouped = || self.grouped(at_once).filter(|&(_, gains)| gains).map(|(order, _)| order);
                Some(self.longest_first().or_else(grouped).unwrap_or_default())
            }
        }
    }

    /// The axes of the columns and the tiles along them, if groups would make a wave squarer than whole rows do.
    pub fn wide_rows(&self, at_once: f64) -> Option<(AxisSet, f64)> {
        match self.grouped(at_once)? {
            (BlockOrder::Grouped { columns, .. }, true) => Some((columns, self.trips(columns))),
            _ => None,
        }
    }

    /// The order that starts with the blocks to which a mask leaves most, if those come last as written.
    pub fn longest_first(&self) -> Option<BlockOrder> {
        let body = self.body;
        let masks = body.folds().flat_map(|(_, fold)| fold.visible.iter().map(move |index| (fold.axes, index)));
        let ends = masks.filter(|(folded, index)| folded.iter().any(|axis| index.coefficient(axis) < 0));
        let &(axis, _) = ends.flat_map(|(_, index)| index.terms()).find(|term| term.1 > 0)?;
        body.parallel_axes().contains(axis).then_some(BlockOrder::LongestFirst(axis))
    }

    /// Groups of the last product's rows, and whether they gain anything.
    fn grouped(&self, at_once: f64) -> Option<(BlockOrder, bool)> {
        let dot = self.dots.last()?;
        let axes = self.count.products[dot.product].axes;
        // A patch of the grid that is square in elements reads the least.
        let rows = (at_once * dot.columns as f64 / dot.rows as f64).sqrt();
        let height = 1 << rows.max(2.0).log2().floor() as u32;
        let gains = rows >= 2.0 && self.trips(axes.columns) > at_once / rows;
        Some((BlockOrder::Grouped { rows: axes.rows, columns: axes.columns, height }, gains))
    }

    fn trips(&self, axes: AxisSet) -> f64 {
        axes.iter().map(|it| (self.body.extent(it) as f64 / self.count.extents[it.index()] as f64).ceil()).product()
    }
}
