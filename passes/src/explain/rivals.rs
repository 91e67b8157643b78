//! The tiles, layouts and dataflows nearest to a kernel's own. Each is priced as the pin that asks for it.

use fusewright_graph::Dims;
use fusewright_kernel::{Axis, Body, Bound, Buffer, Launch, Plan, Target, Tile};
use fusewright_schedule::{AxisOrder, telling_buffers};
use itertools::Itertools;

use super::{Explainer, Site, Trial};
use crate::pin::{self, Choice};
use crate::program::{Action, Scheduled};
use crate::{CompileError, Misfit, Pin};

/// The most tiles that are priced for one kernel.
const MOST_TILES: usize = 48;

/// The other values of one key of a pin.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rivals {
    /// `tile`, `layout` or `dataflow`.
    pub key: &'static str,
    /// Those that the chip can run, the best by the objective first.
    pub priced: Vec<Rival>,
    /// How many more do not fit on chip.
    pub too_large: usize,
}

/// A schedule that was not chosen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rival {
    /// What asks for it.
    pub pin: Pin,
    /// What it costs.
    pub trial: Trial,
}

impl Explainer<'_> {
    /// Nothing for a step that has no schedule to choose.
    pub(super) fn rivals(&mut self, site: &Site) -> Vec<Rivals> {
        let Action::Kernel { scheduled, .. } = &site.region.steps[site.step].action else { return Vec::new() };
        let launch = &scheduled.launches[site.launch];
        if launch.cost.bound == Bound::Host {
            return Vec::new();
        }
        let unused = |dataflow: &String| !launch.mapping.dataflows().contains(dataflow);
        let values = [
            ("tile", tiles(scheduled, site.launch)),
            ("layout", layouts(&scheduled.body, self.target)),
            ("dataflow", self.target.dataflows().into_iter().filter(unused).map(Choice::Dataflow).collect()),
        ];
        let rivals = values.into_iter().map(|(key, values)| self.price(site.name, key, values));
        rivals.filter(|rivals| rivals.priced.len() + rivals.too_large > 0).collect()
    }

    fn price(&mut self, kernel: &str, key: &'static str, choices: Vec<Choice>) -> Rivals {
        let mut rivals = Rivals { key, priced: Vec::new(), too_large: 0 };
        for pin in choices.into_iter().map(|choice| Pin { kernels: kernel.to_owned(), choice }) {
            let mut changed = self.program.clone();
            match pin::apply(std::slice::from_ref(&pin), &mut changed, self.target, self.request) {
                Ok(_) => rivals.priced.push(Rival { pin, trial: self.trial(changed, kernel) }),
                Err(CompileError::Unpinnable { misfit: Misfit::TooLarge { .. }, .. }) => rivals.too_large += 1,
                // It is no alternative, as a dataflow is none for a kernel with no product.
                Err(_) => {}
            }
        }
        rivals.priced.sort_by(|a, b| a.trial.extra_score.0.total_cmp(&b.trial.extra_score.0));
        rivals
    }
}

/// A split kernel in one piece, then the tiles with one size doubled or halved, then those with one of each.
pub(super) fn tiles(scheduled: &Scheduled, position: usize) -> Vec<Choice> {
    let Launch { body, plan, .. } = &scheduled.launches[position];
    let resized = |plan: &Plan, axis: Axis, size: usize| {
        let mut plan = plan.clone();
        plan.tiles[axis.index()] = size.min(body.extent(axis));
        plan
    };
    let doubled = |plan: &Plan, axis| resized(plan, axis, plan.tile(axis).saturating_mul(2));
    let halved = |plan: &Plan, axis| resized(plan, axis, plan.tile(axis).div_ceil(2));
    let axes = body.parallel_axes().iter().chain(body.folded_axes().iter()).filter(|&axis| !body.is_derived(axis));
    let steps = axes.clone().flat_map(|axis| [doubled(plan, axis), halved(plan, axis)]);
    let trades = axes.clone().cartesian_product(axes).filter(|(up, down)| up != down);
    let nearby = steps.chain(trades.map(|(up, down)| halved(&doubled(plan, up), down))).filter(|other| other != plan);

    let unsplit = (position == 0 && scheduled.launches.len() > 1).then(|| {
        let mut whole = Plan::whole(&scheduled.body);
        whole.tiles.iter_mut().zip(&plan.tiles).for_each(|(extent, &tile)| *extent = tile.min(*extent));
        Tile::of(&whole, &scheduled.body)
    });
    let tiles = unsplit.into_iter().chain(nearby.map(|plan| Tile::of(&plan, body)));
    tiles.unique().take(MOST_TILES).map(Choice::Tile).collect()
}

/// Every other pair of orders for the largest input and the result.
fn layouts(body: &Body, target: &dyn Target) -> Vec<Choice> {
    let buffers = telling_buffers(body).into_iter().flatten().map(|buffer| &body.buffers()[buffer]);
    let pairs = buffers.map(|buffer| orders(buffer, target)).multi_cartesian_product();
    pairs.skip(1).map(|pair| Choice::Layout([&pair[0], &pair[pair.len() - 1]].map(|it| AxisOrder::new(it)))).collect()
}

/// A buffer's own order first, then as written, the target's choice, and with the second or the last but one axis innermost.
fn orders(Buffer { ty, layout, .. }: &Buffer, target: &dyn Target) -> Vec<Dims> {
    let innermost = |minor: usize| (0..ty.rank()).filter(|&axis| axis != minor).chain([minor]).collect::<Dims>();
    let moved = (ty.rank() > 1).then(|| [innermost(1), innermost(ty.rank() - 2)]).into_iter().flatten();
    let orders = [layout.order.clone(), (0..ty.rank()).collect()].into_iter().chain(target.preferred_order(ty, None));
    // An axis of extent 1 changes no address, wherever it is.
    orders
        .chain(moved)
        .unique_by(|order| order.iter().copied().filter(|&axis| ty.shape[axis] > 1).collect_vec())
        .collect()
}
