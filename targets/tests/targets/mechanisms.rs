//! Each mechanism of each model shows in an estimate.

use std::sync::Arc;

use fusewright_graph::{DType, TensorType};
use fusewright_kernel::{Body, Bound, Counter, Demand, Numerics, Refusal, Request, Target};
use fusewright_targets::Chip;

use crate::harness::{FAMILIES, MAINSTREAM, body, channels_last, chip, cost, kernel, latency, schedule};

const FAST_MEMORY: &str = "dram.bandwidth_bytes_per_s=1e15";
const UNLIMITED: &str = "power.limit_w=1e6";

fn matmul(chip: &Chip, m: i64, k: i64, n: i64) -> f64 {
    latency(chip, &kernel("matmul", &[("m", m), ("k", k), ("n", n)]))
}

#[test]
fn a_large_product_comes_near_the_datasheet_peak() {
    for (name, peak) in
        [("a100", 312e12), ("h100", 989e12), ("tpu-v4", 275e12), ("tpu-v5e", 197e12), ("edge-npu", 4.1e12)]
    {
        let cost = cost(&chip(name, &[]), &kernel("matmul", &[]));
        let at_peak = 2.0 * 4096_f64.powi(3) / peak;
        assert!((cost.floor.0 / at_peak - 1.0).abs() < 0.002, "{name}: {cost:?}");
        assert!(at_peak / cost.latency.0 > 0.7, "{name}: {cost:?}");
    }
}

#[test]
fn narrow_weights_decode_near_the_speed_of_memory() {
    let time = |chip: &Chip, dtype: &str, weights: &str| {
        let source = format!(
            "fn main(x: bf16[1, 8192]) {{
                weight w: {dtype}[64, 128, 16384]; weight s: bf16[64, 1, 16384]; weight z: u4[64, 1, 16384];
                return x @ reshape({weights}, 8192, -1);
            }}"
        );
        latency(chip, &body(&source, &[]))
    };
    for name in ["a100", "h100", "t4", "tpu-v6e", "edge-npu"] {
        let chip = &chip(name, &[]);
        let wide = time(chip, "bf16", "w");
        for (dtype, weights, gain) in
            [("i4", "w as bf16", 3.3), ("u4", "dequantize(w, s, z)", 3.0), ("i8", "dequantize(w, s)", 1.8)]
        {
            let narrow = time(chip, dtype, weights);
            assert!(narrow * gain < wide && wide < narrow * 4.5, "{name}, {weights}: {narrow} against {wide}");
        }
    }
    // A weight that takes more than unpacking passes through shared memory.
    let a100 = &chip("a100", &[]);
    assert!(time(a100, "i4", "abs(w as bf16)") > 2.0 * time(a100, "i4", "w as bf16"));
}

#[test]
fn the_power_limit_slows_the_chip() {
    for (name, limit) in [("h100", 400.0), ("tpu-v5e", 100.0), ("edge-npu", 1.0)] {
        let costs =
            [UNLIMITED, &format!("power.limit_w={limit}")].map(|set| cost(&chip(name, &[set]), &kernel("matmul", &[])));
        let [free, limited] = costs;
        assert_eq!([free.bound, limited.bound], [Bound::Compute, Bound::Power], "{name}");
        assert!(limited.latency > free.latency * 1.2, "{name}");
        assert!(((limited.energy.total() / limited.latency).0 - limit).abs() < 1e-6, "{name}");
    }
}

#[test]
fn an_epilogue_does_not_cost_a_product_its_plan() {
    let bare = "dim m = 1; dim k = 1; dim n = 1; fn main(x: bf16[m, k], skip: bf16[m, n]) {
        weight w: bf16[k, n]; weight bias: bf16[n];";
    for name in MAINSTREAM {
        let chip = chip(name, &[]);
        for (m, k, n) in [(4096, 4096, 4096), (2048, 1024, 4096), (512, 3072, 768), (8, 4096, 4096), (197, 768, 2304)] {
            let time = |result: &str| {
                latency(&chip, &body(&format!("{bare} return {result}; }}"), &[("m", m), ("k", k), ("n", n)]))
            };
            let (product, fused, apart) =
                (time("x @ w"), time("relu(x @ w + bias) + skip"), time("relu(skip + bias) + skip"));
            assert!(
                fused < product + apart && fused < product * 1.25,
                "{name}, {m}x{k}x{n}: {fused} against {product}"
            );
        }
    }
}

#[test]
fn strict_numerics_cost_f32_products_in_full() {
    let (body, mut strict) = (kernel("f32_product", &[]), Request::default());
    strict.numerics = Numerics::Strict;
    for name in FAMILIES {
        let chip = chip(name, &[]);
        let full = &chip.schedule(&body, &strict).unwrap()[0];
        assert!(full.cost.latency > cost(&chip, &body).latency * 2.0, "{name}");
        let expected: &[&str] = if name == "h100" { &[] } else { &["f32 products are emulated by 6 passes in bf16"] };
        assert_eq!(full.warnings, expected);
    }
}

#[test]
fn what_cannot_fit_is_refused() {
    for name in FAMILIES {
        let refusal =
            chip(name, &["onchip_bytes=4"]).schedule(&kernel("matmul", &[]), &Request::default()).unwrap_err();
        assert!(matches!(refusal, Refusal::TooLarge { needed: 5.., capacity: 4 }), "{name}: {refusal}");
    }
}

#[test]
fn a_gpu_pays_for_the_tail_of_its_last_wave() {
    // Each row is one block, since it has a fold of its own and nearly fills an SM.
    let chip = chip("h100", &[FAST_MEMORY, "l2.bandwidth_bytes_per_s=1e15", "launch_s=0", UNLIMITED]);
    let rows = |rows| latency(&chip, &kernel("softmax", &[("rows", rows), ("length", 65536)]));
    assert!(rows(132) < rows(100) * 1.02 && rows(133) > rows(132) * 1.5, "{:?}", [100, 132, 133].map(rows));
}

#[test]
fn a_gpu_splits_a_fold_only_when_the_grid_is_small_and_the_fold_long() {
    let launches = |m, k| schedule(&chip("h100", &[]), &kernel("matmul", &[("m", m), ("k", k), ("n", m)])).len();
    assert_eq!([launches(128, 65536), launches(128, 256), launches(4096, 65536)], [2, 1, 1]);
}

#[test]
fn a_gpus_cache_serves_what_blocks_share() {
    let body = kernel("matmul", &[("m", 8192), ("n", 8192)]);
    let chip = |set: &str| chip("a100", &["l2.dirty_share=0", set]);
    let launch = &schedule(&chip("l2.usable_share=0.5"), &body)[0];
    let (cached, asked) = (launch.cost.dram_bytes.0, Counter::new(&body).count(&launch.plan).tile_bytes() as f64);
    assert!(body.io_bytes() as f64 <= cached && cached < asked / 4.0);
    assert_eq!(cost(&chip("l2.capacity_bytes=1e9"), &body).dram_bytes.0, body.io_bytes() as f64);
    assert!(cost(&chip("l2.usable_share=0"), &body).dram_bytes.0 > cached);
}

/// How many times slower a kernel on an A100 is with the second of two values.
fn sensitivity(body: &Arc<Body>, key: &str, values: [f64; 2]) -> f64 {
    let [before, after] = values.map(|value| latency(&chip("a100", &[UNLIMITED, &format!("{key}={value}")]), body));
    after / before
}

#[test]
fn each_cost_of_a_gpu_slows_the_kernels_that_meet_it_and_no_others() {
    let product = |m, k, n| kernel("matmul", &[("m", m), ("k", k), ("n", n)]);
    let attention = |keys: i64| {
        let text = "dim keys = 1; fn main(q: f16[512, 8, 128], k: f16[512, keys, 128], v: f16[512, keys, 128]) {
            return softmax(einsum(\"hqd,hkd->hqk\", q, k)) @ v; }";
        body(text, &[("keys", keys)])
    };
    let (large, streaming) = (product(4096, 4096, 4096), kernel("pointwise", &[]));
    let narrow = channels_last(&kernel("stem", &[]), &chip("a100", &[]));
    for (key, values, slowed, spared) in [
        ("tensor.depth_cycles", [10.0, 200.0], &product(16, 512, 64), &large),
        ("tensor.drain_per_cycle", [64.0, 4.0], &product(4096, 32, 4096), &product(1024, 65536, 4096)),
        ("tensor.filters", [8.0, 256.0], &narrow, &large),
        ("sm.memory_overlap", [1.0, 0.0], &product(128, 8192, 16384), &streaming),
        ("batched.side", [16.0, 256.0], &attention(1024), &large),
        ("batched.member_cycles", [0.0, 5000.0], &attention(4), &large),
        ("batched.memory_overlap", [1.0, 0.0], &attention(1024), &product(128, 8192, 16384)),
        ("l2.dirty_share", [0.5, 0.0], &body("fn main(x: f32[4000000]) { return -x; }", &[]), &product(1, 8192, 8192)),
    ] {
        let [slowed, spared] = [slowed, spared].map(|body| sensitivity(body, key, values));
        assert!(slowed > 1.15 && spared < 1.03, "{key}: {slowed} and {spared}");
    }
}

#[test]
fn multicast_relieves_a_gpus_cache() {
    let time = |set| matmul(&chip("h100", &["l2.bandwidth_bytes_per_s=2e12", set]), 4096, 4096, 4096);
    assert!(time("l2.multicast=1") > 1.5 * time("l2.multicast=2"));
}

#[test]
fn a_gpu_neither_splits_a_forward_convolution_nor_pads_the_parts_of_a_split() {
    let chip = chip("a100", &[]);
    let deep = body("fn main(x: f16[1, 512, 7, 7], w: f16[512, 512, 3, 3]) { return conv2d(x, w, padding=1); }", &[]);
    assert_eq!(schedule(&chip, &channels_last(&deep, &chip)).len(), 1);
    let split = body("fn main(x: f16[8, 65536], y: f16[65536, 256]) { return x @ y; }", &[]);
    assert_eq!((schedule(&chip, &split).len(), sensitivity(&split, "batched.side", [16.0, 256.0])), (2, 1.0));
}

#[test]
fn a_gpu_deepens_its_pipeline_to_hide_latency() {
    let stages = |set: &[&str]| {
        let mut request = Request::default();
        request.pinned.tile = Some("128x128/32".parse().unwrap());
        chip("a100", set).schedule(&kernel("matmul", &[]), &request).unwrap().remove(0).mapping.stages()
    };
    assert!(stages(&["l2.latency_s=2e-6", "sm.resident_blocks=1"]) > stages(&["sm.resident_blocks=1"]));
}

#[test]
fn a_strided_read_moves_whole_bursts() {
    let read = |slice: &str| body(&format!("fn main(x: f32[4096, 4096]) {{ return x[{slice}]; }}"), &[]);
    for name in FAMILIES {
        let chip = chip(name, if name == "h100" { &["l2.dirty_share=0"] } else { &[] });
        let bytes = |slice| cost(&chip, &read(slice)).dram_bytes.0 / f64::from(4096 * 4096);
        assert_eq!([bytes(":, :1024"), bytes(":, ::4")], [1.0 + 1.0, 4.0 + 1.0], "{name}");
    }
}

#[test]
fn a_gpus_convolutions_want_channels_last() {
    let (chip, written) = (chip("h100", &[]), kernel("convolution", &[]));
    assert!(latency(&chip, &written) > 1.15 * latency(&chip, &channels_last(&written, &chip)));
}

#[test]
fn a_systolic_array_takes_whole_blocks() {
    let chip = chip("tpu-v5e", &[FAST_MEMORY, "mxu.stationary=weight", UNLIMITED]);
    let depth = |k| matmul(&chip, 16384, k, 4096);
    assert!(depth(128) < depth(64) * 1.05 && depth(129) > depth(128) * 1.6, "{:?}", [64, 128, 129].map(depth));
}

#[test]
fn a_systolic_array_may_hold_either_operand() {
    // Held, 160 columns fill two blocks of 128. Streamed, they take 160 cycles.
    let time = |held| {
        matmul(&chip("tpu-v5e", &[FAST_MEMORY, UNLIMITED, "vmem.bandwidth_bytes_per_s=1e15", held]), 16384, 4096, 160)
    };
    assert!(time("mxu.stationary=weight") > time("mxu.stationary=weight,input") * 1.3);
}

#[test]
fn a_systolic_chip_pads_narrow_tensors_and_offers_a_better_order() {
    let chip = chip("tpu-v5e", &[]);
    let narrow = body("fn main(x: f32[4096, 16]) { return -x; }", &[]);
    assert_eq!(cost(&chip, &narrow).dram_bytes.0, 8.0 * narrow.io_bytes() as f64);
    let order = |shape: &[usize]| chip.preferred_order(&TensorType { dtype: DType::F32, shape: shape.into() }, None);
    assert_eq!([order(&[4096, 16]), order(&[4096, 128])], [Some([1, 0][..].into()), None]);
}

#[test]
fn a_second_systolic_core_takes_half_the_work() {
    let time = |cores| matmul(&chip("tpu-v4", &[cores, UNLIMITED]), 4096, 4096, 4096);
    assert!((1.8..2.05).contains(&(time("cores=1") / time("cores=2"))));
}

#[test]
fn a_depthwise_convolution_wastes_a_weight_stationary_array() {
    let depthwise =
        body("fn main(x: i8[1, 168, 58, 58], w: i8[168, 1, 3, 3]) { return conv2d(x, w, groups=168); }", &[]);
    let busy = |dataflow: &str| {
        let chip =
            chip("edge-npu", &[&format!("array.dataflows={dataflow}-stationary"), "vector.lanes=1", FAST_MEMORY]);
        cost(&chip, &depthwise).time.matrix
    };
    assert!(busy("weight") > busy("row") * 10.0);
}

#[test]
fn registers_in_the_pes_spare_the_buffer() {
    let buffer_time = |registers| {
        let chip = chip(
            "edge-npu",
            &[registers, "array.dataflows=weight-stationary", "levels.registers.bandwidth_bytes_per_cycle=1e9"],
        );
        cost(&chip, &kernel("matmul", &[])).time.onchip
    };
    assert!(
        buffer_time("levels.registers.capacity_bytes=6") > buffer_time("levels.registers.capacity_bytes=256") * 1.5
    );
}

#[test]
fn a_separate_weight_buffer_bounds_the_tile_of_weights() {
    let separate = chip(
        "edge-npu",
        &[
            "levels.buffer.holds=inputs,outputs",
            "levels.weights.holds=weights",
            "levels.weights.capacity_bytes=8192",
            "levels.weights.bandwidth_bytes_per_cycle=128",
            "levels.weights.energy_j_per_byte=1e-12",
        ],
    );
    let body = kernel("convolution", &[]);
    let held = |chip: &Chip| Counter::new(&body).count(&schedule(chip, &body)[0].plan).footprint.weights;
    assert!(held(&separate) <= 8192 && held(&chip("edge-npu", &[])) > 8192);
}

#[test]
fn what_an_npu_lacks_runs_on_its_host() {
    let bound = |set: &[&str], name| cost(&chip("edge-npu", set), &kernel(name, &[])).bound;
    assert_eq!([bound(&[], "sine"), bound(&["ops=sin"], "sine")], [Bound::Host, Bound::Memory]);
    assert_eq!([bound(&["ops=sin"], "embedding"), bound(&[], "embedding")], [Bound::Host, Bound::Memory]);

    let mut sort = Demand::default();
    (sort.bytes, sort.op) = (1e6, Some("sort"));
    let bounds = FAMILIES.map(|name| chip(name, &[]).roofline(&sort, &Request::default()).bound == Bound::Host);
    assert_eq!(bounds, [false, false, true]);
}
