//! The operations that a chip supports, and the processor that runs the others.

use fusewright_graph::{BinaryOp, ScalarOp, UnaryOp};
use fusewright_kernel::units::{Bytes, BytesPerSecond, Seconds, Watts};
use fusewright_kernel::{Bound, Cost, Count, Operation};
use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::file::{Fields, range};
use crate::platform::Platform;

/// The operations that are not functions of one or two elements.
const STRUCTURAL: [&str; 11] = [
    "dot",
    "convolution",
    "reduce",
    "cumulative",
    "gather",
    "scatter",
    "sort",
    "compare",
    "select",
    "convert",
    "bitcast",
];

#[derive(Clone, Debug)]
pub(super) struct Host {
    /// The operations that the chip lacks.
    foreign: Vec<&'static str>,
    ops_per_second: f64,
    bandwidth: BytesPerSecond,
    handover: Seconds,
    power: Watts,
}

impl Host {
    pub fn read(fields: &mut Fields) -> Self {
        let all = STRUCTURAL.into_iter().chain(UnaryOp::iter().map(Into::into)).chain(BinaryOp::iter().map(Into::into));
        let supported = fields.choices("ops", &all.clone().map(|name| (name, name)).collect_vec());
        Self {
            foreign: all.filter(|name| !supported.contains(name)).collect(),
            ops_per_second: fields.number("host.ops_per_s", range::BANDWIDTH),
            bandwidth: BytesPerSecond(fields.number("host.bandwidth_bytes_per_s", range::BANDWIDTH)),
            handover: Seconds(fields.number("host.handover_s", range::DELAY)),
            power: Watts(fields.number("host.power_w", range::POWER)),
        }
    }

    /// Whether the chip runs the operation itself.
    pub fn spares(&self, op: &str) -> bool {
        !self.foreign.contains(&op)
    }

    /// The operations of a count that the chip lacks.
    pub fn needed_for(&self, count: &Count) -> Vec<&'static str> {
        let products = count.products.iter().map(|p| if p.axes.taps.is_empty() { "dot" } else { "convolution" });
        let irregular = count.transfers.iter().filter(|transfer| transfer.is_irregular);
        let lookups = irregular.map(|transfer| if transfer.is_store { "scatter" } else { "gather" });
        let work = count.work.iter().filter_map(|work| name(work.operation));
        products.chain(lookups).chain(work).filter(|op| !self.spares(op)).unique().collect()
    }

    /// The cost of handing work over, doing it at the host's roofline, and handing back. The chip waits.
    pub fn cost(&self, ops: f64, bytes: Bytes, platform: &Platform) -> Cost {
        let mut cost = Cost::default();
        cost.time.offchip = (bytes / self.bandwidth).max(platform.dram.time(bytes));
        cost.time.host = Seconds(ops / self.ops_per_second).max(cost.time.offchip);
        cost.time.launch = self.handover;
        cost.latency = cost.time.launch + cost.time.host;
        (cost.floor, cost.bound, cost.dram_bytes) = (bytes / platform.dram.bandwidth, Bound::Host, bytes);
        cost.energy.idle = platform.waiting(cost.latency);
        cost.energy.arithmetic = self.power * cost.latency;
        cost.energy.offchip = platform.dram.energy * bytes;
        cost
    }
}

fn name(operation: Operation) -> Option<&'static str> {
    Some(match operation {
        Operation::Map(ScalarOp::Unary(op)) => op.into(),
        Operation::Map(ScalarOp::Binary(op)) => op.into(),
        Operation::Map(ScalarOp::Compare(_)) => "compare",
        Operation::Map(ScalarOp::Select) => "select",
        Operation::Map(ScalarOp::Convert(_)) => "convert",
        Operation::Map(ScalarOp::Bitcast(_)) => "bitcast",
        Operation::Reduce(_) => "reduce",
        _ => return None,
    })
}
