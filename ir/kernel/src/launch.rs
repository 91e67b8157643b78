//! What a target answers when it is asked for a schedule: launches, or a refusal.

use std::sync::Arc;

use crate::{Body, BufferSet, Cost, Count, Grouping, Mapping, OrderKind, Pinned, Plan, Request, Target};

/// One launch of a body under a plan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Launch {
    /// What is computed.
    pub body: Arc<Body>,
    /// How it is tiled.
    pub plan: Plan,
    /// What it costs.
    pub cost: Cost,
    /// The target's other choices.
    pub mapping: Mapping,
    /// What this launch's estimate approximates, such as an emulated type.
    pub warnings: Vec<String>,
    /// What the caller fixed. It still holds when the launch is repriced.
    pub pinned: Pinned,
    /// The launch that computes the values, if this one's body is only a stand-in for costing.
    pub(crate) stands_for: Option<Box<Self>>,
    /// What a block language runs in its place, if it is a grouped product.
    pub grouping: Option<Arc<Grouping>>,
}

/// Why a body has no schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Even the smallest tiles tried are too large.
    #[error("its smallest tiles need {needed} bytes on chip, and the chip has {capacity}")]
    TooLarge {
        /// The least footprint found.
        needed: u64,
        /// What the chip holds.
        capacity: u64,
    },
    /// Every plan tried has too many tiles that differ, under a window or a mask, to count them.
    #[error("its windows or masks are over the limit on the tiles that can be counted")]
    TooIntricate,
    /// The chip cannot run these operations in one kernel.
    #[error("{0}")]
    Unsupported(String),
}

impl Launch {
    /// A launch with no mapping and no warning.
    pub fn new(body: Arc<Body>, plan: Plan, cost: Cost) -> Self {
        Self {
            body,
            plan,
            cost,
            mapping: Mapping::Plain,
            warnings: Vec::new(),
            pinned: Pinned::default(),
            stands_for: None,
            grouping: None,
        }
    }

    /// Searches one half of a split again, under a request that pins something.
    #[doc(hidden)]
    pub fn reschedule(&mut self, target: &dyn Target, request: &Request) -> Result<(), Refusal> {
        let request = request.pinning(&Pinned { split: Some(1), ..request.pinned.clone() });
        for mut found in target.schedule(&self.body, &request)?.into_iter().take(1) {
            if let (Mapping::Grid(new), Some(old)) = (&mut found.mapping, self.mapping.grid()) {
                new.split = old.split;
            }
            (self.plan, self.cost, self.mapping) = (found.plan, found.cost, found.mapping);
        }
        Ok(())
    }

    /// What the target [reprices](Target::reprice) it at, with the sort that a grouped product starts with.
    #[doc(hidden)]
    pub fn repriced(&self, target: &dyn Target, count: &Count, resident: BufferSet, request: &Request) -> Cost {
        let cost = target.reprice(self, count, resident, request);
        // A target that cannot reprice it answers with the cost that it has, sort included.
        self.grouping.as_ref().filter(|_| cost != self.cost).map_or(cost, |grouping| grouping.cost.then(&cost))
    }

    /// The order in which its blocks start, if it is a grid whose code is known.
    pub fn order(&self) -> Option<OrderKind> {
        let launched = self.grouping.as_ref().map_or(self, |grouping| &grouping.product);
        launched.mapping.grid().filter(|grid| grid.registers.is_some()).map(|grid| grid.order.kind())
    }

    /// The launch to execute: this one, unless it is priced on a [stand-in](Body::schedule).
    #[doc(hidden)]
    pub fn executed(&self) -> &Self {
        self.stands_for.as_deref().unwrap_or(self)
    }
}
