//! What the target says of each distinct kernel. Layers repeat, so every answer is kept.

use std::sync::Arc;

use fusewright_kernel::{BufferSet, Cost, Count, Counter, Launch, Request, Room, Target};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::program::Scheduled;

pub(super) struct Kernels<'t> {
    pub target: &'t dyn Target,
    request: Request,
    /// By the address of the schedule, which the entry keeps alive.
    known: IndexMap<usize, Known, FxBuildHasher>,
}

#[derive(Clone, Copy)]
pub(super) struct KernelId(usize);

struct Known {
    scheduled: Arc<Scheduled>,
    /// By launch.
    counts: Vec<Count>,
    room: Room,
    costs: FxHashMap<BufferSet, Arc<[Cost]>>,
}

impl<'t> Kernels<'t> {
    pub fn new(target: &'t dyn Target, request: Request) -> Self {
        Self { target, request, known: IndexMap::default() }
    }

    pub fn intern(&mut self, scheduled: &Arc<Scheduled>) -> KernelId {
        let entry = self.known.entry(Arc::as_ptr(scheduled).addr());
        let id = KernelId(entry.index());
        entry.or_insert_with(|| {
            let launches = || scheduled.launches.iter();
            let counts = launches().map(|launch| Counter::new(&launch.body).count(&launch.plan).clone()).collect_vec();
            let rooms = launches().zip(&counts).map(|running| self.target.room(Some(running)));
            let room = rooms.reduce(Room::meet).expect("a kernel has a launch");
            let costs = [(BufferSet::EMPTY, launches().map(|launch| launch.cost).collect())].into_iter().collect();
            Known { scheduled: scheduled.clone(), counts, room, costs }
        });
        id
    }

    /// What is free throughout its launches.
    pub fn room(&self, kernel: KernelId) -> Room {
        self.known[kernel.0].room
    }

    /// By launch, its cost when these buffers are on chip. None is slower for it.
    pub fn costs(&mut self, kernel: KernelId, resident: BufferSet) -> &Arc<[Cost]> {
        let Known { scheduled, counts, costs, .. } = &mut self.known[kernel.0];
        let reprice = |(launch, count): (&Launch, &Count)| {
            let cost = launch.repriced(self.target, count, resident, &self.request);
            if cost.latency <= launch.cost.latency { cost } else { launch.cost }
        };
        costs.entry(resident).or_insert_with(|| scheduled.launches.iter().zip(&*counts).map(reprice).collect())
    }

    /// How much its score falls if this buffer alone is on chip.
    pub fn gain(&mut self, kernel: KernelId, buffer: usize) -> f64 {
        let [cold, warm] = [BufferSet::EMPTY, BufferSet::EMPTY.with(buffer)].map(|resident| {
            let costs = self.costs(kernel, resident).clone();
            costs.iter().map(|cost| self.request.score(cost).0).sum::<f64>()
        });
        cold - warm
    }

    /// The bytes of a buffer that its first launch is sure to load, at addresses that are known beforehand.
    pub fn foreseeable_bytes(&self, kernel: KernelId, buffer: usize) -> Option<u64> {
        let Known { scheduled, counts, .. } = &self.known[kernel.0];
        // A stand-in's addresses only look regular.
        let is_exact = std::ptr::eq(scheduled.launches[0].executed(), &scheduled.launches[0]);
        let loads = counts[0].transfers.iter().filter(|it| it.buffer == buffer && !it.is_store);
        let bytes = loads.clone().map(|load| load.dtype.bytes(load.distinct.min(load.elements.total))).max();
        bytes.filter(|_| is_exact && loads.clone().all(|load| !load.is_indirect))
    }
}
