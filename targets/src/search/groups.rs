//! Axes that play the same part in every store and fold form a *group*, such as the pixels of a convolution.

use fusewright_kernel::{AxisSet, Body, ProductAxes, Walk};
use smallvec::SmallVec;

/// The most groups. Any further axes join the last.
pub(super) const GROUPS: usize = 12;

/// What a group is to a body. Parallel loops nest in this order unless the search finds a better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The batch of a product, and every axis of a body that has none.
    Plain,
    Rows,
    Columns,
    Depth,
    /// The depth of a product that feeds another. If one tile covers it, an operand can stay for all the other's steps.
    InnerDepth,
    /// Tiling it repeats a fold, as along the row of a softmax, or widens a halo.
    Whole,
}

impl Role {
    pub fn is_depth(self) -> bool {
        matches!(self, Self::Depth | Self::InnerDepth)
    }
}

/// Splits the tileable axes into sets that no store, fold or product tells apart.
pub(super) fn partition(body: &Body, products: &[ProductAxes], walks: &[Walk]) -> SmallVec<[AxisSet; 6]> {
    let tileable = (body.parallel_axes() | body.folded_axes()).iter();
    let all: AxisSet = tileable.filter(|&axis| !body.is_derived(axis) && body.extent(axis) > 1).collect();
    let mut sets: SmallVec<[AxisSet; 6]> = Some(all).filter(|all| !all.is_empty()).into_iter().collect();
    let refine = |sets: &mut SmallVec<[AxisSet; 6]>, by: AxisSet| {
        for position in 0..sets.len() {
            let set = sets[position];
            if set.meets(by) && !set.is_subset(by) && sets.len() < GROUPS {
                sets[position] = set - by;
                sets.push(set & by);
            }
        }
    };
    let parts = products.iter().flat_map(|product| [product.batch, product.rows, product.columns]);
    let cuts = std::iter::once(body.parallel_axes()).chain(parts).chain(body.scopes());
    cuts.for_each(|axes| refine(&mut sets, body.bases(axes)));
    // A transpose needs length along two minor axes, so the second gets a volume of its own.
    if let Some(largest) = walks.first().filter(|_| products.is_empty()) {
        let comparable = walks.iter().filter(|walk| !walk.is_weight && walk.bytes >= largest.bytes / 4);
        for &minor in comparable.filter_map(|walk| walk.axes.first()) {
            let set = sets.iter().copied().find(|set| set.contains(minor)).unwrap_or_default();
            if largest.axes.iter().find(|&&axis| set.contains(axis)).is_some_and(|&leader| leader != minor) {
                refine(&mut sets, minor.into());
            }
        }
    }
    sets
}

/// The part that a group plays in the last product that has it.
pub(super) fn role(body: &Body, products: &[ProductAxes], set: AxisSet) -> Role {
    let spans = |product: &ProductAxes| body.bases(product.batch | product.rows | product.columns | product.depth);
    let last = products.iter().rposition(|product| spans(product).meets(set));
    let is_among = |axes: AxisSet| set.meets(body.bases(axes));
    if set.meets(body.parallel_axes()) {
        // A product whose result has an axis of other stores lies in another nest, which this loop does not repeat.
        let stores = body.scopes().filter(|axes| axes.meets(set) && axes.is_subset(body.parallel_axes()));
        let nest = stores.collect::<AxisSet>() | body.folded_axes();
        let nested = || products.iter().filter(|product| spans(product).is_subset(nest));
        let repeats_a_fold = set.meets(body.folded_axes()) || !nested().all(|product| spans(product).meets(set));
        return match nested().next_back() {
            _ if repeats_a_fold => Role::Whole,
            Some(product) if is_among(product.rows) => Role::Rows,
            Some(product) if is_among(product.columns) => Role::Columns,
            _ => Role::Plain,
        };
    }
    match last.map(|last| (&products[last], last + 1 == products.len())) {
        None => Role::Plain,
        Some((product, _)) if set.is_subset(product.taps) || !is_among(product.depth) => Role::Whole,
        Some((_, true)) => Role::Depth,
        Some((_, false)) => Role::InnerDepth,
    }
}
