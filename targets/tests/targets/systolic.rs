//! What is particular to systolic chips: the arrays' cycles, the cost of a step, and what their software adds.

use std::sync::Arc;

use fusewright_kernel::{Body, BufferSet, Cost, Counter, Request, Target};
use fusewright_targets::Chip;
use itertools::{Itertools, iproduct};

use crate::harness::{body, chip, cost, kernel, latency, schedule};

const UNLIMITED: &str = "power.limit_w=1e6";

fn product(dtype: &str, [m, n, k]: [u32; 3]) -> Arc<Body> {
    body(&format!("fn main(x: {dtype}[{m}, {k}], w: {dtype}[{k}, {n}]) {{ return x @ w; }}"), &[])
}

/// Attention of 16 heads of 128, with no mask.
fn attention(queries: u32, keys: u32) -> Arc<Body> {
    let inputs = format!("q: bf16[16, {queries}, 128], k: bf16[16, {keys}, 128], v: bf16[16, {keys}, 128]");
    body(&format!("fn main({inputs}) {{ return softmax(einsum(\"hqd,hkd->hqk\", q, k)) @ v; }}"), &[])
}

fn pinned(chip: &Chip, body: &Arc<Body>, tile: &str, dataflow: Option<&str>) -> Cost {
    let mut request = Request::default();
    (request.pinned.tile, request.pinned.dataflow) = (tile.parse().ok(), dataflow.map(str::to_owned));
    assert!(request.pinned.tile.as_ref().unwrap().suits(body), "{tile}");
    chip.schedule(body, &request).unwrap()[0].cost
}

/// SCALE-Sim reports the index of the last cycle, which is one less than their number.
#[test]
fn one_array_without_double_buffering_takes_scale_sims_cycles() {
    let shapes = [[1, 1, 2], [4, 4, 4], [1, 300, 260], [300, 1, 9], [128, 128, 1], [33, 129, 257], [500, 64, 96]];
    for (side, [m, n, k]) in iproduct!([32, 128], shapes) {
        let array = ["mxu.count=1", "mxu.double_buffered=false", "mxu.stationary=weight,input,output", "clock_hz=1e9"];
        let chip = chip("tpu-v5e", &[&array[..], &[&format!("mxu.side={side}")]].concat());
        let f = |length: u32| length.div_ceil(side);
        for (dataflow, last_cycle) in [
            ("weight-stationary", f(k) * f(n) * (3 * side + m - 2) - 1),
            ("input-stationary", f(k) * f(m) * (3 * side + n - 2) - 1),
            ("output-stationary", f(m) * f(n) * (2 * side + k - 2) - 1),
        ] {
            let cost = pinned(&chip, &product("bf16", [m, n, k]), &format!("{m}x{n}/{k}"), Some(dataflow));
            assert_eq!((cost.time.matrix.0 * 1e9).round(), f64::from(last_cycle + 1), "{dataflow} {m}x{n}/{k}");
        }
    }
}

#[test]
fn small_windows_pay_for_their_steps() {
    let (chip, body) = (chip("tpu-v5e", &[]), product("bf16", [8192; 3]));
    let [small, large] = ["128x128/128", "512x1024/1024"].map(|tile| pinned(&chip, &body, tile, None).latency);
    assert!((12.0..19.0).contains(&(small / large)), "{}", small / large);
}

#[test]
fn hidden_traffic_still_takes_the_scratchpads_ports() {
    let (chip, body) = (chip("tpu-v5e", &[UNLIMITED, "dram.bandwidth_bytes_per_s=1e15"]), product("bf16", [4096; 3]));
    let wider = chip.with([("vmem.bandwidth_bytes_per_s".to_owned(), "1e15".to_owned())]).unwrap();
    let [usual, wide] = [&chip, &wider].map(|chip| pinned(chip, &body, "1024x1024/1024", None));
    assert!(usual.time.onchip < usual.time.matrix);
    assert!(((usual.latency - wide.latency).0 / (usual.dram_bytes.0 / 18e12) - 1.0).abs() < 0.03);
}

#[test]
fn only_a_thin_product_runs_on_the_vector_unit() {
    let on_arrays = |shape| cost(&chip("tpu-v5e", &[]), &product("bf16", shape)).time.matrix.0 > 0.0;
    assert_eq!([[16, 16, 16], [4, 16, 16]].map(on_arrays), [true, false]);
}

#[test]
fn converting_f16_slows_no_other_type_and_no_weight() {
    let [free, dear] = [0, 20].map(|slots| {
        chip("tpu-v5e", &[UNLIMITED, "types.f16.passes=1", &format!("types.f16.conversion_slots={slots}")])
    });
    let [f16, bf16] = ["f16", "bf16"].map(|dtype| product(dtype, [2048; 3]));
    assert_eq!([latency(&free, &f16), latency(&dear, &bf16)], [latency(&free, &bf16); 2]);

    let vector = |body| [&free, &dear].map(|chip| pinned(chip, body, "512x512/512", None).time.vector.0);
    let weighted = body("fn main(x: f16[2048, 2048]) { weight w: f16[2048, 2048]; return x @ w; }", &[]);
    let [three, two] = [&f16, &weighted].map(vector).map(|[free, dear]| dear - free);
    assert!((three / two - 1.5).abs() < 1e-9, "{three} {two}");
}

#[test]
fn a_product_hides_none_of_the_traffic_of_its_conversions() {
    let (chip, body) = (chip("tpu-v5e", &[UNLIMITED, "types.f16.conversion_slots=1e-9"]), product("f16", [2048; 3]));
    let cost = pinned(&chip, &body, "1024x2048/2048", None);
    assert!(cost.latency >= cost.time.matrix + cost.time.offchip, "{cost:?}");
}

#[test]
fn a_hand_written_kernel_has_its_activations_copied_but_not_its_cache() {
    let [bare, staging] = [0, 1].map(|copies| chip("tpu-v5e", &[&format!("compiler.staging_copies={copies}")]));
    let staged = |body: &Arc<Body>, resident| {
        let launch = &schedule(&bare, body)[0];
        let count = Counter::new(body).count(&launch.plan).clone();
        let [bare, staging] = [&bare, &staging].map(|it| it.reprice(launch, &count, resident, &Request::default()));
        assert_eq!(staging.latency > bare.latency, staging.dram_bytes > bare.dram_bytes);
        (staging.dram_bytes - bare.dram_bytes).0
    };
    // Each of four tensors is read and written once more.
    let copy = 2.0 * f64::from(16 * 512 * 128 * 2);
    assert_eq!([512, 8192].map(|keys| staged(&attention(512, keys), BufferSet::EMPTY)), [4.0 * copy; 2]);
    assert_eq!(staged(&attention(512, 512), BufferSet::EMPTY.with(0)), 3.0 * copy);
    for generated in ["linear_gelu", "softmax", "convolution"] {
        assert_eq!(staged(&kernel(generated, &[]), BufferSet::EMPTY), 0.0, "{generated}");
    }
}

#[test]
fn a_hand_written_kernel_takes_a_step_for_each_head() {
    let time =
        |step: &str| pinned(&chip("tpu-v5e", &[step]), &attention(1024, 1024), "8x1024x128/1024x128", None).latency;
    assert!(((time("vmem.step_s=2e-6") - time("vmem.step_s=1e-6")).0 / 1e-6 - 15.0).abs() < 1e-6);
}

/// The search may end in another local optimum, which is worth a few parts in a hundred.
#[test]
fn more_bandwidth_clock_or_memory_never_slows_a_kernel() {
    let bodies =
        [product("f16", [3000, 1500, 2000]), attention(2048, 2048), kernel("softmax", &[]), kernel("gemv", &[])];
    let chips = Chip::builtin_names().map(|name| chip(name, &[UNLIMITED]));
    let keys = ["dram.bandwidth_bytes_per_s", "vmem.bandwidth_bytes_per_s", "clock_hz", "onchip_bytes"];
    for (chip, key) in chips.filter(|chip| chip.family().name() == "systolic").cartesian_product(keys) {
        let value = chip.figures().iter().find(|figure| figure.key == key).unwrap().value;
        let better = chip.with([(key.to_owned(), (2.0 * value).to_string())]).unwrap();
        for body in &bodies {
            let launch = &schedule(&chip, body)[0];
            let repriced =
                better.reprice(launch, Counter::new(body).count(&launch.plan), BufferSet::EMPTY, &Request::default());
            assert!(repriced.latency <= launch.cost.latency, "{key} of {}", chip.name());
            assert!(cost(&better, body).latency <= launch.cost.latency * 1.03, "{key} of {}", chip.name());
        }
    }
}
