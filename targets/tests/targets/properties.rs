//! What holds of every schedule, on random bodies and on extreme ones.

use std::sync::Arc;

use fusewright_graph::testing::random_program;
use fusewright_kernel::{Body, Counter, Demand, Kernel, Refusal, Request, Target, is_fusible};
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::harness::{FAMILIES, body, chip};

/// A chip of each family as it is, and with little memory on chip.
fn chips() -> Vec<Chip> {
    let small = FAMILIES.into_iter().zip([16 << 10, 128 << 10, 4 << 10]);
    let shrunk = small.map(|(name, bytes)| chip(name, &[&format!("onchip_bytes={bytes}")]));
    Chip::builtin_names().map(|name| chip(name, &[])).chain(shrunk).collect()
}

fn check(chip: &Chip, body: &Arc<Body>, context: &str) -> Result<(), Refusal> {
    let figure = |key: &str| chip.figures().iter().find(|figure| figure.key == key).unwrap().value;
    let (request, capacity) = (Request::default(), figure("onchip_bytes"));
    let launches = chip.schedule(body, &request)?;
    for (launch, again) in launches.iter().zip_eq(chip.schedule(body, &request)?) {
        let (cost, mut counter) = (launch.cost, Counter::new(&launch.body));
        let (count, watts) = (counter.count(&launch.plan), (cost.energy.total() / cost.latency).0);
        let context = format!("{context} on {} with {capacity} bytes: {cost:?}", chip.name());
        assert!((&launch.plan, cost) == (&again.plan, again.cost), "repeatable: {context}");
        assert!(cost.floor <= cost.latency && cost.latency.0.is_finite(), "floor: {context}");
        assert!(figure("power.idle_w") <= watts && watts <= figure("power.limit_w") * 1.000_001, "power: {context}");
        assert!(count.footprint.total <= cost.onchip_bytes && cost.onchip_bytes as f64 <= capacity, "fit: {context}");
        let parallel = launch.body.parallel_axes().iter();
        assert!(launch.plan.order.iter().copied().sorted().eq(parallel), "order: {context}");

        let mut least = Demand::default();
        least.bytes = cost.dram_bytes.0;
        assert!(chip.roofline(&least, &request).latency <= cost.latency * 1.000_001, "roofline: {context}");
    }
    Ok(())
}

#[test]
fn random_bodies_get_sound_schedules_and_single_ops_always_get_one() {
    let (chips, mut fused) = (chips(), 0);
    for seed in 0..60 {
        let graph = &random_program(seed, 40);
        let ops = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect_vec();
        for run in [1, 4, 12].into_iter().flat_map(|length| ops.chunks(length)) {
            let is_read = |id| run.iter().any(|&user| graph[user].operands.contains(&id));
            let roots = run.iter().copied().filter(|&id| !is_read(id)).collect_vec();
            let Ok(Kernel { body, .. }) = Kernel::build(graph, run, &roots) else { continue };
            let body = Arc::new(body.online().unwrap_or(body).skipping_masked_tiles());
            for chip in &chips {
                let result = check(chip, &body, &format!("seed {seed}, {run:?}"));
                assert!(result.is_ok() || run.len() > 1, "seed {seed}, {run:?} on {}: {result:?}", chip.name());
                fused += usize::from(result.is_ok() && run.len() > 1);
            }
        }
    }
    assert!(fused > 2000, "{fused}");
}

#[test]
fn extreme_bodies_get_schedules() {
    let rank_16 = ["3"; 16].join(", ");
    let programs = [
        ("x: f32[huge]", "-x"),
        ("x: f32[huge]", "sum(x)"),
        ("x: f32[huge - 1]", "softmax(x)"),
        ("x: f32[huge / 2]", "concatenate([x, x], axis=0)"),
        ("x: i64", "iota(huge) + x"),
        ("x: f16[huge]", "einsum(\"i,i->\", x, x)"),
        ("x: f16[4194304, 4194304]", "einsum(\"ij->ji\", x)"),
        ("x: i8[524288, 524288]", "x @ x"),
        ("x: f64[1, 1]", "x @ x"),
        ("x: f16[1, 1, 1, huge / 2], w: f16[1, 1, 1, 101]", "conv2d(x, w, padding=[0, 50])"),
        ("x: f16[1, 4, 1048576, 1048576], w: f16[4, 4, 3, 3]", "conv2d(x, w, padding=1)"),
        ("x: f16[1, 1, 4096, 4096], w: f16[1, 1, 1024, 1024]", "conv2d(x, w)"),
        ("x: f16[1, 1, 1, huge]", "max_pool2d(x, [1, 100], stride=1)"),
        (&format!("x: f32[{rank_16}]"), "einsum(\"abcdefghijklmnop->ponmlkjihgfedcba\", x)"),
        (&format!("x: f32[{rank_16}]"), "sum(x, axis=[0, 2, 4, 6, 8, 10, 12, 14])"),
    ];
    let chips = chips();
    for (inputs, result) in programs {
        let body = body(&format!("dim huge = {}; fn main({inputs}) {{ return {result}; }}", 1_u64 << 44), &[]);
        for chip in &chips {
            assert_eq!(check(chip, &body, result), Ok(()), "{result} on {}", chip.name());
        }
    }
}

#[test]
fn a_window_over_too_many_irregular_tiles_is_refused() {
    let body = body("dim n = 1000000007; fn main(x: f16[n, 3]) { return reshape(exp(x), [3, n]); }", &[]);
    let refusal = chip("h100", &["onchip_bytes=64"]).schedule(&body, &Request::default()).unwrap_err();
    assert_eq!(refusal, Refusal::TooIntricate);
}
