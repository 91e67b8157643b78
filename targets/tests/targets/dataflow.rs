//! The mechanisms that a dataflow chip's file may switch on.

use std::sync::Arc;

use fusewright_graph::{DType, Precision};
use fusewright_kernel::{Body, BufferSet, Cost, Counter, Demand, Request, Target};
use fusewright_targets::Chip;
use itertools::iproduct;

use crate::harness::{body, chip, cost, kernel, schedule};

const FAST_MEMORY: &str = "dram.bandwidth_bytes_per_s=1e15";

fn convolution(channels: usize, side: usize, filters: usize) -> Arc<Body> {
    let inputs = format!("x: i8[1, {channels}, {side}, {side}], w: i8[{filters}, {channels}, 3, 3]");
    body(&format!("fn main({inputs}) {{ return conv2d(x, w, padding=1); }}"), &[])
}

/// A product that fits in one tile, so that no figure changes its plan, and `result` as a function of its `y`.
fn one_tile(result: &str, set: &[&str]) -> Cost {
    let source = format!("fn main(x: f32[64, 64]) {{ weight w: f32[64, 64]; let y = x @ w; return {result}; }}");
    cost(&chip("edge-npu", &[&[FAST_MEMORY, "array.step_cycles=1e4"], set].concat()), &body(&source, &[]))
}

fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-3, "{found} against {expected}");
}

#[test]
fn a_narrow_layer_pays_for_a_whole_block_of_channels() {
    for dataflow in ["array.dataflows=weight-stationary", "array.dataflows=output-stationary"] {
        let busy = |block, channels| {
            let chip = chip("edge-npu", &[dataflow, block, FAST_MEMORY]);
            cost(&chip, &convolution(channels, 64, 64)).time.matrix.0
        };
        assert_near(busy("array.channel_block=64", 3), busy("array.channel_block=64", 64));
        assert!(busy("array.channel_block=1", 3) * 8.0 < busy("array.channel_block=1", 64), "{dataflow}");
    }
}

#[test]
fn the_widest_strip_of_a_tall_image_leaves_room_for_few_channels() {
    // Both layers have the same multiply-accumulates.
    let buffer_time = |side, filters| cost(&chip("eyeriss", &[]), &convolution(64, side, filters)).time.onchip;
    assert!(buffer_time(112, 32) > buffer_time(28, 512) * 3.0);
}

#[test]
fn a_strip_uses_the_pes_that_its_sets_cover() {
    let chip = chip("eyeriss", &["array.efficiency=1", FAST_MEMORY, "levels.buffer.bandwidth_bytes_per_cycle=1e6"]);
    for (side, pes) in [(13, 156.0), (14, 168.0), (27, 162.0), (56, 168.0)] {
        let cost = cost(&chip, &convolution(64, side, 64));
        let active = 168.0 * (cost.floor / cost.time.matrix);
        assert!((0.97 * pes..pes + 0.01).contains(&active), "{active} PEs for {side} rows");
    }
}

#[test]
fn narrower_sums_spare_the_buffer() {
    let energy = |width| one_tile("y", &[width]).energy.onchip;
    assert!(energy("array.sum_bytes=2") < energy("array.sum_bytes=4"));
}

#[test]
fn an_array_may_fall_short_of_its_rate_and_wait_for_its_sums_to_drain() {
    let busy = |set| one_tile("y", &["array.dataflows=output-stationary", set]).time.matrix.0;
    assert_near(busy("array.drain_cycles=32"), (64.0 + 32.0) / 64.0 * busy("array.drain_cycles=0"));
    assert_near(busy("array.efficiency=0.5"), 2.0 * busy("array.efficiency=1"));
}

#[test]
fn the_output_stage_takes_a_few_operations_on_a_layers_results() {
    let vector = |result, ops| one_tile(result, &[ops]).time.vector.0;
    let epilogue = "relu(y * 2 + 1)";
    assert_near(vector(epilogue, "array.output_ops=2") * 3.0, vector(epilogue, "array.output_ops=0"));
    assert_eq!(vector("gelu(y + 1)", "array.output_ops=12"), 0.0);
    for left in ["sum(y)", "exp(x @ x)"] {
        assert_near(vector(left, "array.output_ops=12"), vector(left, "array.output_ops=0"));
    }
}

#[test]
fn the_roofline_allows_for_an_output_stage() {
    let mut layer = Demand::default();
    (layer.macs, layer.vector_ops, layer.product) = (1e6, 1e6, Some((DType::I8, Precision::Default)));
    let vector = |ops| chip("edge-npu", &[ops]).roofline(&layer, &Request::default()).time.vector.0;
    assert!(vector("array.output_ops=0") > 0.0 && vector("array.output_ops=4") == 0.0);
}

#[test]
fn narrow_elements_share_a_lane_for_a_maximum_but_not_for_a_sum() {
    let gain = |dtype: &str, fold: &str| {
        let body = body(&format!("fn main(x: {dtype}[128, 128]) {{ return {fold}(x, axis=0); }}"), &[]);
        let vector = |set: &[&str]| cost(&chip("edge-npu", &[&[FAST_MEMORY], set].concat()), &body).time.vector;
        vector(&[]) / vector(&["vector.lane_bytes=4"])
    };
    assert_near(gain("i8", "max"), 4.0);
    assert_near(gain("f32", "max"), 1.0);
    assert_near(gain("f16", "sum"), 1.0);
}

#[test]
fn a_polynomial_takes_plain_slots() {
    let vector = |result| one_tile(result, &["vector.slots_per_special_op=12"]).time.vector.0;
    assert_near(vector("rsqrt(y)"), 12.0 * vector("-y"));
}

#[test]
fn each_product_of_a_kernel_is_set_up() {
    let added = |result| one_tile(result, &["array.setup_cycles=5000"]).latency.0 - one_tile(result, &[]).latency.0;
    assert_near(added("y"), 5e-6);
    assert_near(added("y @ w"), 10e-6);
}

#[test]
fn the_vector_unit_may_wait_for_the_array() {
    let [beside, after] = ["overlap.vector=1", "overlap.vector=0"]
        .map(|overlap| one_tile("tanh(y)", &[overlap, "levels.buffer.bandwidth_bytes_per_cycle=1e6"]));
    assert_near((after.latency - beside.latency).0, beside.time.vector.min(beside.time.matrix).0);
}

#[test]
fn dma_that_cannot_overlap_adds_its_time_and_prefetches_nothing() {
    let [hidden, serial] = ["overlap.dma=1", "overlap.dma=0"].map(|overlap| chip("edge-npu", &[overlap]));
    let costs = [&hidden, &serial].map(|chip| cost(chip, &kernel("matmul", &[])));
    assert_eq!(costs.map(|cost| cost.latency > cost.time.matrix + cost.time.offchip), [false, true]);
    let early = [hidden, serial].map(|chip| chip.prefetch(&costs[0], &costs[0], &Cost::default(), 1000).bytes);
    assert_eq!(early, [1000, 0]);
}

#[test]
fn more_bandwidth_or_clock_never_slows_a_plan() {
    let names = Chip::builtin_names().filter(|name| chip(name, &[]).family().name() == "dataflow");
    for (name, program) in iproduct!(names, ["linear_gelu", "stem", "depthwise", "attention", "gemv"]) {
        let (base, body) = (chip(name, &["power.limit_w=1e6"]), kernel(program, &[]));
        let launch = schedule(&base, &body).remove(0);
        let count = Counter::new(&body).count(&launch.plan).clone();
        let latency = |chip: &Chip| chip.reprice(&launch, &count, BufferSet::EMPTY, &Request::default()).latency;
        for figure in base.figures().iter().filter(|it| it.key.contains("bandwidth") || it.key == "clock_hz") {
            let faster = base.with([(figure.key.clone(), (1.5 * figure.value).to_string())]).unwrap();
            assert!(latency(&faster) <= latency(&base) * 1.000_001, "{program} on {name}: {}", figure.key);
        }
    }
}
