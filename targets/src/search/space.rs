//! The plans that a search considers for one body.
//!
//! A search chooses only the volume of each [group](super::groups)'s tile, from a [ladder](super::ladder), and the
//! volume is laid out from the group's minor axis outward. So a body of any rank has a handful of choices, and an
//! epilogue adds none.

use fusewright_kernel::{Axis, AxisSet, Body, Codegen, Plan, ProductAxes, Request};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::groups::{GROUPS, Role, partition, role};
use super::ladder::{power_of_two_below, rung_covering, volume_at};
use super::{Habits, Seed};

/// One plan of a space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Point {
    /// By group, the volume's place on the ladder.
    pub rungs: [i8; GROUPS],
    /// The position of the loop order.
    pub order: u8,
    /// Whether tiles of pixels are squarish blocks that divide the image, not strips.
    pub blocky: bool,
}

pub(super) struct Space<'a> {
    body: &'a Body,
    habits: &'a Habits<'a>,
    groups: SmallVec<[Group; 6]>,
    orders: SmallVec<[Order; 3]>,
    taps: AxisSet,
    /// The caller's tile sizes, which leave only the loop order to choose.
    pinned: Option<SmallVec<[usize; 12]>>,
    /// Whether a tile that does not cover its axis is a power of two.
    in_blocks: bool,
}

struct Group {
    /// From the minor axis outward.
    axes: SmallVec<[Axis; 4]>,
    role: Role,
    is_parallel: bool,
    /// The rung at which one tile covers the group.
    top: i8,
}

struct Order {
    axes: SmallVec<[Axis; 12]>,
    /// How many of the first may be spread.
    spreadable: usize,
}

impl<'a> Space<'a> {
    pub fn new(body: &'a Body, habits: &'a Habits<'a>, request: &Request) -> Self {
        let pinned = request.pinned.tile.as_ref().and_then(|tile| tile.sizes(body));
        let in_blocks = request.codegen == Codegen::Blocks;
        let products: SmallVec<[ProductAxes; 2]> = body.products().collect();
        let taps = products.iter().map(|product| product.taps).collect();
        let walks = body.walks();
        let minor_first = walks.iter().flat_map(|walk| &walk.axes).copied();
        // Blocks share no halo between taps, so they are better filled with channels.
        let ranked: SmallVec<[Axis; 32]> = if in_blocks {
            minor_first.filter(|&axis| !AxisSet::contains(taps, axis)).collect()
        } else {
            AxisSet::iter(taps).chain(minor_first).collect()
        };
        let parallel = body.parallel_axes();
        let group = |set: AxisSet| {
            let mut axes: SmallVec<[Axis; 4]> = set.iter().collect();
            axes.sort_by_key(|axis| ranked.iter().position(|ranked| ranked == axis).unwrap_or(usize::MAX));
            let top = rung_covering(axes.iter().fold(1, |volume, &axis| body.extent(axis).saturating_mul(volume)));
            // Rounding down at each axis can leave the last a little short.
            let top = top + i8::from(axes.len() > 1);
            Group { axes, role: role(body, &products, set), is_parallel: set.meets(parallel), top }
        };
        let groups = partition(body, &products, &walks).into_iter().map(group).sorted_by_key(|group| group.role);
        let mut space =
            Self { body, habits, groups: groups.collect(), orders: SmallVec::new(), taps, pinned, in_blocks };
        space.orders = space.orders();
        space
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// The point nearest to a family's usual tile.
    pub fn seed(&self, seed: &Seed) -> Point {
        // The larger operand is the one to stay put.
        let swaps = self.habits.blocks.is_some() && self.orders.len() > 1 && seed.columns > seed.rows;
        let mut point = Point { order: swaps.into(), ..Point::default() };
        let mut left = rung_covering(seed.elements);
        // Smaller groups go first, and leave what they cannot use to the larger.
        let by_size = self.groups.iter().enumerate().sorted_by_key(|(_, group)| (group.role == Role::Plain, group.top));
        let mut sharing = self.groups.iter().filter(|group| group.role == Role::Plain).count() as i8;
        for (position, group) in by_size {
            let wanted = match group.role {
                Role::Rows => rung_covering(seed.rows),
                Role::Columns => rung_covering(seed.columns),
                Role::Depth => rung_covering(seed.depth * self.factor_for_taps(group)),
                Role::InnerDepth => rung_covering(4 * seed.depth * self.factor_for_taps(group)),
                Role::Whole => rung_covering(self.habits.capacity as usize),
                Role::Plain => {
                    sharing -= 1;
                    power_of_two_below(left / (sharing + 1))
                }
            };
            point.rungs[position] = wanted.min(group.top);
            if !group.role.is_depth() {
                left = (left - point.rungs[position] + 1).clamp(0, left);
            }
        }
        point
    }

    /// The point with one group's volume moved along the ladder, unless it is already at that end.
    pub fn moved(&self, mut point: Point, group: usize, rungs: i8) -> Option<Point> {
        let before = point.rungs[group];
        point.rungs[group] = before.saturating_add(rungs).clamp(0, self.groups[group].top);
        (point.rungs[group] != before && self.pinned.is_none()).then_some(point)
    }

    /// The point with no loop over an axis that is only folded.
    pub fn with_whole_folds(&self, mut point: Point) -> Point {
        let folded = point.rungs.iter_mut().zip(&self.groups).filter(|(_, group)| !group.is_parallel);
        folded.for_each(|(rung, group)| *rung = group.top);
        point
    }

    /// The points of the same volumes in other loop orders and shapes.
    pub fn variants(&self, point: Point) -> impl Iterator<Item = Point> + use<> {
        let has_pixels = self.groups.iter().any(|group| self.is_pixels(group));
        let reshaped = has_pixels.then_some(Point { blocky: !point.blocky, ..point });
        let Point { rungs, blocky, .. } = point;
        (0..self.orders.len() as u8).map(move |order| Point { rungs, order, blocky }).chain(reshaped)
    }

    /// Makes `plan` the plan at this point.
    pub fn write(&self, point: Point, plan: &mut Plan) {
        for (group, &rung) in self.groups.iter().zip(&point.rungs) {
            let volume = if rung == group.top { usize::MAX } else { volume_at(rung) };
            group.axes.iter().for_each(|axis| plan.tiles[axis.index()] = 1);
            let left = if point.blocky && self.is_pixels(group) { self.block(group, volume, plan) } else { volume };
            self.fill(group, left, plan);
        }
        if let Some(tiles) = &self.pinned {
            plan.tiles.clone_from(tiles);
        }
        let order = &self.orders[usize::from(point.order)];
        plan.order.clone_from(&order.axes);
        plan.spread = order.spreadable;
        if let Some(wanted) = self.habits.blocks {
            let blocks = order.axes[..order.spreadable].iter().scan(1.0, |blocks, &axis| {
                Some(std::mem::replace(blocks, *blocks * plan.trips(self.body, axis) as f64))
            });
            plan.spread = blocks.take_while(|&blocks| blocks < wanted).count();
        }
    }

    /// Grows the tiles by `left` in all, each axis to its extent before the next.
    fn fill(&self, group: &Group, mut left: usize, plan: &mut Plan) {
        for (position, &axis) in group.axes.iter().enumerate() {
            let (extent, tile) = (self.body.extent(axis), &mut plan.tiles[axis.index()]);
            let room = tile.saturating_mul(left);
            if room >= extent {
                (*tile, left) = (extent, if left == usize::MAX { left } else { room / extent });
                continue;
            }
            let is_aligned = group.role.is_depth() || position == 0;
            let size = if group.role.is_depth() { volume_at(rung_covering(room + 1) - 1) } else { room };
            let quantum = if is_aligned && size >= self.habits.quantum { self.habits.quantum } else { 1 };
            // The least tile that makes no more trips leaves the least overhang.
            *tile = size.min(extent.div_ceil(extent.div_ceil(size)).next_multiple_of(quantum));
            if self.in_blocks {
                *tile = tile.next_power_of_two().min(extent);
            }
            return;
        }
    }

    /// Doubles the tiles in turn while they divide their axes, and returns the part of `volume` that is left.
    fn block(&self, group: &Group, mut volume: usize, plan: &mut Plan) -> usize {
        loop {
            let divides = |axis: &&Axis| self.body.extent(**axis).is_multiple_of(2 * plan.tile(**axis));
            match group.axes.iter().filter(divides).min_by_key(|&&axis| plan.tile(axis)) {
                Some(axis) if volume > 1 && volume < usize::MAX => plan.tiles[axis.index()] *= 2,
                _ => return volume,
            }
            volume /= 2;
        }
    }

    fn is_pixels(&self, group: &Group) -> bool {
        group.role == Role::Rows && group.axes.len() > 1 && !self.taps.is_empty()
    }

    /// A convolution's usual tile has every tap, and for that somewhat fewer channels than a plain product's.
    fn factor_for_taps(&self, group: &Group) -> usize {
        let taps = group.axes.iter().filter(|&&axis| self.taps.contains(axis) && !self.in_blocks);
        taps.fold(1, |volume: usize, &axis| volume.saturating_mul(self.body.extent(axis)).min(1 << 16)).isqrt()
    }

    /// A loop over a `Whole` group is innermost and stays within a block, so that the fold is not repeated.
    /// A grid may spread it all the same; nested loops may instead swap which operand stays put.
    fn orders(&self) -> SmallVec<[Order; 3]> {
        let parallel = || self.groups.iter().filter(|group| group.is_parallel);
        let kept: usize = parallel().filter(|group| group.role == Role::Whole).map(|group| group.axes.len()).sum();
        let order = |key: fn(Role) -> Role| {
            let nested = parallel().sorted_by_key(|group| key(group.role));
            let axes = nested.flat_map(|group| group.axes.iter().rev().copied());
            let units = self.body.parallel_axes().iter().filter(|&axis| self.body.extent(axis) == 1);
            let axes: SmallVec<_> = units.chain(axes).collect();
            Order { spreadable: axes.len() - kept, axes }
        };
        let mut orders: SmallVec<[Order; 3]> = smallvec![order(|role| role)];
        let has = |role| parallel().any(|group| group.role == role);
        if self.habits.blocks.is_none() && kept > 0 {
            orders.push(Order { axes: orders[0].axes.clone(), spreadable: orders[0].axes.len() });
        } else if self.habits.blocks.is_some() && has(Role::Rows) && has(Role::Columns) {
            orders.push(order(|role| if role == Role::Rows { Role::Depth } else { role }));
        }
        orders
    }
}
