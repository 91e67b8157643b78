//! The search that every family steers: start from the family's usual tiles, shrink them until they fit, then climb.
//!
//! It is deterministic, and prices a bounded number of plans.

mod space;

use fusewright_kernel::{Body, Cost, Count, Counter, Plan, Refusal, Request};
use itertools::iproduct;
use rustc_hash::FxHashSet;

use self::space::{OCTAVE, Point, Space};

/// The most plans that a climb prices.
const BUDGET: usize = 200;

/// A step must gain this share, so that a climb ends where the differences stop mattering.
const LEAST_GAIN: f64 = 1e-3;

/// The weight of resources that are busy but do not bound a launch. It leads a climb across plateaus.
const SLACK_WEIGHT: f64 = 0.01;

/// What a family tells the search about its chip.
pub(crate) struct Habits<'a> {
    /// The tiles to start from. The first is shrunk if none fits.
    pub seeds: &'a [Seed],
    /// Tiles of at least this size are kept multiples of it.
    pub quantum: usize,
    /// Outer loops are spread until there are this many blocks. With none, every loop is spread, as a grid.
    pub blocks: Option<f64>,
    /// The bytes that one core holds.
    pub capacity: f64,
}

/// A usual tile.
#[derive(Clone, Copy)]
pub(crate) struct Seed {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// The volume of the whole tile, which axes other than a product's rows and columns make up.
    pub elements: usize,
}

/// A plan's cost with the family's other choices, or the bytes that it would need on chip.
pub(crate) type Priced<Choices> = Result<(Cost, Choices), TooLarge>;

/// How many times too large a plan is for the memory that it strains most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct TooLarge(pub f64);

/// The best plan found.
pub(crate) struct Found<'a, Choices> {
    pub plan: Plan,
    pub cost: Cost,
    pub choices: Choices,
    /// The blocks of the first seed: what the grid would be if its size were no concern.
    pub natural_blocks: u64,
    counter: Counter<'a>,
}

impl<Choices> Found<'_, Choices> {
    pub fn count(&mut self) -> &Count {
        self.counter.count(&self.plan)
    }
}

pub(crate) fn search<'a, Choices>(
    body: &'a Body,
    request: &Request,
    habits: &Habits<'_>,
    price: impl Fn(&Count) -> Priced<Choices>,
) -> Result<Found<'a, Choices>, Refusal> {
    let space = Space::new(body, habits);
    let (counter, plan) = (Counter::new(body), Plan::whole(body));
    let mut climber = Climber { space: &space, request, price, counter, plan, seen: FxHashSet::default(), best: None };
    let first = space.seed(&habits.seeds[0]);
    space.write(first, &mut climber.plan);
    let natural_blocks = climber.counter.count(&climber.plan).blocks;
    for seed in habits.seeds {
        climber.improves(space.seed(seed));
    }
    let shrunk = if climber.best.is_none() { climber.shrink(first) } else { Ok(()) };
    climber.climb();
    let Climber { counter, mut plan, best, .. } = climber;
    let Some(Best { point, cost, choices, .. }) = best else {
        let needed = shrunk.err().map_or(f64::MAX, |TooLarge(times)| times * habits.capacity);
        return Err(Refusal::TooLarge { needed: needed.ceil() as u64, capacity: habits.capacity as u64 });
    };
    space.write(point, &mut plan);
    Ok(Found { plan, cost, choices, natural_blocks, counter })
}

struct Climber<'a, 's, Choices, Price> {
    space: &'s Space<'s>,
    request: &'s Request,
    price: Price,
    counter: Counter<'a>,
    /// Scratch.
    plan: Plan,
    seen: FxHashSet<Point>,
    best: Option<Best<Choices>>,
}

struct Best<Choices> {
    point: Point,
    height: f64,
    cost: Cost,
    choices: Choices,
}

impl<Choices, Price: Fn(&Count) -> Priced<Choices>> Climber<'_, '_, Choices, Price> {
    /// Halves whichever group helps most, or else the largest, until the plan fits or every tile is one element.
    fn shrink(&mut self, mut point: Point) -> Result<(), TooLarge> {
        let Err(mut least) = self.visit(point) else { return Ok(()) };
        while self.best.is_none() {
            let space = self.space;
            let halved = (0..space.groups()).filter_map(|group| Some((space.moved(point, group, -OCTAVE)?, group)));
            let tried = halved.map(|(next, group)| (self.visit(next).err(), -point.rungs[group], next));
            let (excess, _, next) = tried.reduce(|a, b| if (b.0, b.1) < (a.0, a.1) { b } else { a }).ok_or(least)?;
            point = next;
            least.0 = excess.map_or(least.0, |TooLarge(times)| times.min(least.0));
        }
        Ok(())
    }

    /// Takes each kind of step for as long as it gains: long ones until none does, then short ones too.
    fn climb(&mut self) {
        let budget = self.seen.len() + BUDGET;
        while self.seen.len() < budget && (self.vary() | self.resize(OCTAVE) || self.trade(OCTAVE) || self.refine()) {}
    }

    fn refine(&mut self) -> bool {
        self.resize(1) || self.trade(1)
    }

    fn vary(&mut self) -> bool {
        let variants = self.best.as_ref().map(|best| self.space.variants(best.point));
        variants.into_iter().flatten().fold(false, |gained, point| self.improves(point) | gained)
    }

    /// Grows or shrinks one group.
    fn resize(&mut self, rungs: i8) -> bool {
        let steps = iproduct!(0..self.space.groups(), [rungs, -rungs]);
        steps.fold(false, |gained, (group, rungs)| self.follow(|space, from| space.moved(from, group, rungs)) | gained)
    }

    /// Grows one group at the expense of another.
    fn trade(&mut self, rungs: i8) -> bool {
        let groups = 0..self.space.groups();
        iproduct!(groups.clone(), groups)
            .filter(|(up, down)| up != down)
            .any(|(up, down)| self.follow(|space, from| space.moved(space.moved(from, up, rungs)?, down, -rungs)))
    }

    /// Repeats a step from the best point while it gains, and says whether it ever did.
    fn follow(&mut self, step: impl Fn(&Space<'_>, Point) -> Option<Point>) -> bool {
        let mut gained = false;
        while let Some(next) = self.best.as_ref().and_then(|best| step(self.space, best.point))
            && self.improves(next)
        {
            gained = true;
        }
        gained
    }

    fn improves(&mut self, point: Point) -> bool {
        self.seen.insert(point) && self.visit(point) == Ok(true)
    }

    /// Prices a point, and says whether it is the new best.
    fn visit(&mut self, point: Point) -> Result<bool, TooLarge> {
        self.space.write(point, &mut self.plan);
        let (cost, choices) = (self.price)(self.counter.count(&self.plan))?;
        let busy = cost.time.matrix + cost.time.vector + cost.time.onchip + cost.time.offchip;
        let height = self.request.score(&cost).0 * (1.0 + SLACK_WEIGHT * (busy / cost.latency));
        let is_best = self.best.as_ref().is_none_or(|best| height < best.height * (1.0 - LEAST_GAIN));
        if is_best {
            self.best = Some(Best { point, height, cost, choices });
        }
        Ok(is_best)
    }
}
