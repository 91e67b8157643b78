//! A cost model from scratch: one core behind a scratchpad. This file is the whole command line, with that chip added.
//!
//! ```sh
//! cargo run --example new_target -- compile examples/mlp.fw -t pebble
//! cargo run --example new_target -- sweep examples/mlp.fw -t pebble --set onchip_bytes=65536..1048576
//! ```

use std::process::ExitCode;
use std::sync::Arc;

use fusewright::target::units::{Bytes, BytesPerSecond, Cycles, Hertz, Seconds, Watts};
use fusewright::target::{
    Body, Bound, BufferSet, Cost, Count, Counter, Demand, Fields, Launch, Plan, Refusal, Request, Target,
};
use fusewright::{Error, Registry};

/// `calibrate` fits the figures that have a range. `explain` doubles the clock, the bandwidth and the scratchpad.
const PEBBLE: &str = r#"
format = 1
name = "pebble"
description = "A made-up core with a scratchpad"
family = "scratchpad"

clock_hz = { value = 1e9, assumed = "made up" }
macs_per_cycle = { value = 4096, assumed = "made up" }
lanes = { value = 256, assumed = "made up" }
onchip_bytes = { value = 262144, assumed = "made up" }
power_w = { value = 5, assumed = "made up" }
launch_s = { value = 2e-6, range = [0.5e-6, 20e-6], assumed = "made up" }

[dram]
capacity_bytes = { value = 4e9, assumed = "made up" }
bandwidth_bytes_per_s = { value = 50e9, assumed = "made up" }
efficiency = { value = 0.9, range = [0.3, 1], assumed = "made up" }
"#;

struct Scratchpad {
    name: String,
    clock: Hertz,
    macs_per_cycle: f64,
    lanes: f64,
    onchip_bytes: u64,
    power: Watts,
    launch: Seconds,
    memory_bytes: u64,
    bandwidth: BytesPerSecond,
    efficiency: f64,
}

fn main() -> Result<ExitCode, Error> {
    Ok(fusewright::cli::main(registry()?))
}

fn registry() -> Result<Registry, Error> {
    Registry::default().with_family("scratchpad", Scratchpad::read)?.with_chip(PEBBLE)
}

impl Target for Scratchpad {
    fn name(&self) -> &str {
        &self.name
    }

    /// Starts from one tile, and halves an axis until it fits: each time the one that frees most for what it costs.
    fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        let (mut plan, mut counter) = (Plan::whole(body), Counter::new(body));
        let mut price = |plan: &Plan| self.price(counter.count(plan));
        let mut free = (body.parallel_axes() | body.folded_axes()).iter().collect::<Vec<_>>();
        free.retain(|&axis| !body.is_derived(axis));
        if let Some(tiles) = request.pinned.tile.as_ref().and_then(|tile| tile.sizes(body)) {
            (plan.tiles, free) = (tiles, Vec::new());
        }
        let mut cost = price(&plan);
        while cost.onchip_bytes > self.onchip_bytes {
            let halved = free.iter().filter(|&&axis| plan.tile(axis) > 1).map(|&axis| {
                let mut smaller = plan.clone();
                smaller.tiles[axis.index()] = plan.tile(axis).div_ceil(2);
                (price(&smaller), smaller)
            });
            let toll = |cost: &Cost| request.score(cost).0 * cost.onchip_bytes as f64;
            let too_large = Refusal::TooLarge { needed: cost.onchip_bytes, capacity: self.onchip_bytes };
            (cost, plan) = halved.min_by(|a, b| toll(&a.0).total_cmp(&toll(&b.0))).ok_or(too_large)?;
        }
        Ok(vec![Launch::new(Arc::clone(body), plan, cost)])
    }

    /// Nothing stays on chip between kernels, since the model keeps the default `room`.
    fn reprice(&self, _: &Launch, count: &Count, _: BufferSet, _: &Request) -> Cost {
        self.price(count)
    }

    fn roofline(&self, demand: &Demand, _: &Request) -> Cost {
        self.cost(Bytes(demand.bytes), demand.macs, demand.vector_ops)
    }

    fn startup(&self) -> Cost {
        Cost::default()
    }

    fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    fn caveats(&self) -> Vec<String> {
        vec!["every type runs at one rate, and the power is the same whatever runs".to_owned()]
    }
}

impl Scratchpad {
    fn read(fields: &mut Fields) -> Self {
        Self {
            name: fields.text("name"),
            clock: Hertz(fields.number("clock_hz", 1e3..=1e12)),
            macs_per_cycle: fields.whole("macs_per_cycle", 1.0..=1e9),
            lanes: fields.whole("lanes", 1.0..=1e9),
            onchip_bytes: fields.whole("onchip_bytes", 1.0..=1e12) as u64,
            power: Watts(fields.number("power_w", 1e-6..=1e6)),
            launch: Seconds(fields.number("launch_s", 0.0..=1.0)),
            memory_bytes: fields.whole("dram.capacity_bytes", 1.0..=1e15) as u64,
            bandwidth: BytesPerSecond(fields.number("dram.bandwidth_bytes_per_s", 1e3..=1e15)),
            efficiency: fields.number("dram.efficiency", 0.01..=1.0),
        }
    }

    fn price(&self, count: &Count) -> Cost {
        let macs = count.products.iter().map(|product| product.macs.total as f64).sum();
        let vector_ops = count.work.iter().map(|work| work.elements.total as f64).sum();
        let mut cost = self.cost(Bytes(count.tile_bytes() as f64), macs, vector_ops);
        cost.onchip_bytes = count.footprint.total;
        cost
    }

    /// Loads overlap with arithmetic, but the two units take turns.
    fn cost(&self, traffic: Bytes, macs: f64, vector_ops: f64) -> Cost {
        let mut cost = Cost::default();
        cost.time.launch = self.launch;
        cost.time.matrix = Cycles(macs / self.macs_per_cycle) / self.clock;
        cost.time.vector = Cycles(vector_ops / self.lanes) / self.clock;
        cost.time.offchip = traffic / (self.bandwidth * self.efficiency);
        let (compute, memory) = (cost.time.matrix + cost.time.vector, cost.time.offchip);
        cost.latency = self.launch + compute.max(memory);
        cost.floor = cost.time.matrix.max(traffic / self.bandwidth);
        cost.bound = match compute.max(memory) {
            busy if busy <= self.launch => Bound::Launch,
            busy if busy == compute => Bound::Compute,
            _ => Bound::Memory,
        };
        cost.energy.idle = self.power * cost.latency;
        cost.dram_bytes = traffic;
        cost
    }
}

#[cfg(test)]
#[path = "../tests/common/outside.rs"]
mod outside;

#[cfg(test)]
mod tests {
    use super::outside::{fitted, json, number};
    use super::registry;

    const PRODUCT: &str = "examples/matmul.fw";

    #[test]
    fn it_compiles_within_the_scratchpad_and_executes_what_it_counted() {
        let options = "tests/cli/programs/dense.fw --dim rows=24 --dim width=32 -t pebble --set onchip_bytes=1024";
        let [report, run] = ["compile", "run --random 0"].map(|it| json(registry(), &format!("{it} {options}")));
        assert!(number(&report["kernels"][0]["onchip_bytes"]) <= 1024.0);
        assert!(number(&report["tile_bytes"]) > number(&report["io_bytes"]));
        assert_eq!((&report["target"], &report["tile_bytes"]), (&"pebble".into(), &run["tile_bytes"]));
    }

    #[test]
    fn it_is_listed_among_all_chips() {
        assert_eq!(json(registry(), "targets").as_array().unwrap().last().unwrap()["family"], "scratchpad");
        let reports = json(registry(), "compare tests/cli/programs/dense.fw -t all");
        assert_eq!(reports.as_array().unwrap().last().unwrap()["target"], "pebble");
    }

    #[test]
    fn a_sweep_varies_its_figures() {
        let sweep = json(registry(), &format!("sweep {PRODUCT} -t pebble --set onchip_bytes=4096,1048576"));
        assert!(number(&sweep["rows"][0]["latency_s"]) > 2.0 * number(&sweep["rows"][1]["latency_s"]));
    }

    #[test]
    fn explain_finds_what_limits_it() {
        let explained = json(registry(), &format!("explain {PRODUCT} -t pebble --set macs_per_cycle=16"));
        assert!(number(&explained["doublings"][0]["gain"]) > 1.9 && explained["doublings"][1]["gain"].is_null());
        assert_eq!(json(registry(), &format!("explain {PRODUCT} dot_0 -t pebble"))["target"], "pebble");
    }

    #[test]
    fn calibrate_recovers_a_figure() {
        let found = fitted(registry, "pebble", "dram.efficiency", 0.6);
        assert!((found - 0.6).abs() < 0.02, "{found}");
    }
}
