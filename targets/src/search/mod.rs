//! The search that every family steers: start from the family's usual tiles, shrink them until they fit, then climb.
//!
//! It is deterministic, and prices a bounded number of plans.

mod groups;
mod ladder;
mod space;

use fusewright_kernel::{Body, Cost, Count, Counter, Plan, Refusal, Request, Weights};
use itertools::{Itertools, iproduct};
use rustc_hash::FxHashSet;

use self::ladder::OCTAVE;
use self::space::{Point, Space};

/// The most plans that a climb prices.
const BUDGET: usize = 200;

/// The [fuel](Counter::count_within) for counting one plan, for finding any plan that fits, and for the climb after.
const FUEL: [u64; 3] = [1 << 20, 1 << 23, 1 << 18];

/// A step must gain this share, so that a climb ends where the differences stop mattering.
const LEAST_GAIN: f64 = 1e-3;

/// A climb ends within this share of the least time that any plan could take.
const AT_FLOOR: f64 = 0.01;

/// Within this share of it, the longest and the finest steps find too little to pay for their time.
const NEAR_FLOOR: f64 = 0.1;

/// The weight of resources that are busy but do not bound a launch. It leads a climb across plateaus.
const SLACK_WEIGHT: f64 = 0.01;

/// A plan that holds more than this share of a core's memory has no room to double.
const CRAMPED: f64 = 0.5;

/// What a family tells the search about its chip.
pub(crate) struct Habits<'a> {
    /// The tiles to start from. The first is shrunk until it fits.
    pub seeds: &'a [Seed],
    /// A small tile to climb from as well, if the first climb ends short of room.
    pub modest: Option<&'a Seed>,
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
    pub natural_blocks: f64,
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
    let space = Space::new(body, habits, request);
    let (counter, plan, seen) = (Counter::new(body), Plan::whole(body), FxHashSet::default());
    let mut climber = Climber {
        space: &space,
        request,
        price,
        counter,
        plan,
        seen,
        fuel: FUEL[1],
        io_bytes: body.io_bytes() as f64,
        best: None,
    };
    let first = space.seed(&habits.seeds[0]);
    space.write(first, &mut climber.plan);
    let natural_blocks = body.parallel_axes().iter().map(|axis| climber.plan.trips(body, axis) as f64).product();
    let nearest = climber.shrink(first);
    for seed in &habits.seeds[1..] {
        climber.improves(space.seed(seed));
    }
    // A pinned tile cannot shrink, and may fit only in another loop order.
    if climber.best.is_none() && request.pinned.tile.is_some() {
        space.variants(first).for_each(|point| _ = climber.improves(point));
    }
    climber.climb();
    if let Some(seed) = habits.modest.filter(|_| climber.is_cramped(habits.capacity)) {
        climber.climb_again(space.seed(seed));
    }
    let Climber { counter, mut plan, best, .. } = climber;
    let Some(Best { point, cost, choices, .. }) = best else {
        let (needed, capacity) = ((nearest.0 * habits.capacity).ceil() as u64, habits.capacity as u64);
        return Err(if nearest == UNCOUNTED { Refusal::TooIntricate } else { Refusal::TooLarge { needed, capacity } });
    };
    space.write(point, &mut plan);
    Ok(Found { plan, cost, choices, natural_blocks, counter })
}

/// A plan that could not be counted is further from fitting than any that could.
const UNCOUNTED: TooLarge = TooLarge(f64::INFINITY);

struct Climber<'a, 's, Choices, Price> {
    space: &'s Space<'s>,
    request: &'s Request,
    price: Price,
    counter: Counter<'a>,
    /// Scratch.
    plan: Plan,
    /// Plans and not points, since evening out gives many points one plan.
    seen: FxHashSet<Plan>,
    fuel: u64,
    io_bytes: f64,
    best: Option<Best<Choices>>,
}

struct Best<Choices> {
    point: Point,
    height: f64,
    cost: Cost,
    choices: Choices,
}

impl<Choices, Price: Fn(&Count) -> Priced<Choices>> Climber<'_, '_, Choices, Price> {
    /// Halves whichever group helps most, or else the largest, until a plan fits or every tile is one element.
    /// Returns how near the last came.
    fn shrink(&mut self, start: Point) -> TooLarge {
        self.is_new(start);
        let Err(mut nearest) = self.visit(start) else { return UNCOUNTED };
        // Whole windows are the quickest to count.
        let space = self.space;
        let mut candidates = vec![if nearest == UNCOUNTED { space.with_whole_folds(start) } else { start }];
        while self.best.is_none() {
            let tried = candidates.drain(..).map(|point| (self.visit(point).err(), point));
            let Some((excess, point)) = tried.reduce(|a, b| if b.0 < a.0 { b } else { a }) else { break };
            nearest = excess.unwrap_or(nearest);
            let largest_first = (0..space.groups()).sorted_by_key(|&group| -point.rungs[group]);
            candidates.extend(largest_first.filter_map(|group| space.moved(point, group, -OCTAVE)));
        }
        nearest
    }

    /// Takes each kind of step for as long as it gains: doublings until none does, then other lengths too.
    fn climb(&mut self) {
        let budget = self.seen.len() + BUDGET;
        self.fuel = self.fuel.min(FUEL[2]);
        while self.seen.len() < budget
            && !self.is_within(AT_FLOOR)
            && (self.vary() | self.resize(OCTAVE) || self.trade(OCTAVE) || self.refine())
        {}
    }

    /// Climbs from another start, and keeps the better end.
    fn climb_again(&mut self, start: Point) {
        let first = self.best.take();
        self.shrink(start);
        self.climb();
        self.best = first.into_iter().chain(self.best.take()).min_by(|a, b| a.height.total_cmp(&b.height));
    }

    /// Whether the best plan is slow and nearly fills the memory. Most steps from there do not fit, or cost the second
    /// buffer, so where a climb stops is an accident of the capacity.
    fn is_cramped(&self, capacity: f64) -> bool {
        let is_full = |best: &Best<_>| best.cost.onchip_bytes as f64 > capacity * CRAMPED;
        self.best.as_ref().is_some_and(is_full) && !self.is_within(NEAR_FLOOR)
    }

    fn refine(&mut self) -> bool {
        self.resize(1) || !self.is_within(NEAR_FLOOR) && (self.trade(1) || self.resize(2 * OCTAVE))
    }

    /// Whether the best plan moves each byte once, and takes little longer than that or its products must.
    /// That says nothing of its energy. The launch is left out, or its share would drown what tells small kernels apart.
    fn is_within(&self, share: f64) -> bool {
        self.best.as_ref().is_some_and(|Best { cost, .. }| {
            let (busy, floor) = (cost.latency - cost.time.launch, cost.floor.max(cost.time.offchip));
            cost.dram_bytes.0 <= self.io_bytes * (1.0 + AT_FLOOR) && busy <= floor * (1.0 + share)
        }) && self.request.weights == Weights::default()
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
        self.is_new(point) && self.visit(point) == Ok(true)
    }

    /// Notes a point's plan as seen, and says whether it was not before.
    fn is_new(&mut self, point: Point) -> bool {
        self.space.write(point, &mut self.plan);
        self.seen.insert(self.plan.clone())
    }

    /// Prices a point, and says whether it is the new best.
    fn visit(&mut self, point: Point) -> Result<bool, TooLarge> {
        self.space.write(point, &mut self.plan);
        let mut fuel = self.fuel.min(FUEL[0]);
        self.fuel -= fuel;
        let count = self.counter.count_within(&self.plan, &mut fuel);
        self.fuel += fuel;
        let (cost, choices) = (self.price)(count.ok_or(UNCOUNTED)?)?;
        let busy = cost.time.matrix + cost.time.vector + cost.time.onchip + cost.time.offchip;
        let height = self.request.score(&cost).0 * (1.0 + SLACK_WEIGHT * (busy / cost.latency));
        let is_best = self.best.as_ref().is_none_or(|best| height < best.height * (1.0 - LEAST_GAIN));
        if is_best {
            self.best = Some(Best { point, height, cost, choices });
        }
        Ok(is_best)
    }
}
