//! Each mechanism of the CPU's model shows in a plan or in an estimate.

use std::sync::Arc;

use fusewright_kernel::simd::{Structure, Term, Vectorised};
use fusewright_kernel::{Body, Bound, BufferSet, Codegen, Counter, Launch, Mapping, Request, Target};
use fusewright_targets::Chip;

use crate::harness::{body, channels_last, chip, kernel, latency};

const XEON: &str = "xeon-8480";

fn for_c() -> Request {
    let mut request = Request::default();
    request.codegen = Codegen::C;
    request
}

fn launches(overrides: &[&str], body: &Arc<Body>) -> Vec<Launch> {
    chip(XEON, &[&["cores=4"], overrides].concat()).schedule(body, &for_c()).unwrap()
}

fn seconds(overrides: &[&str], body: &Arc<Body>) -> f64 {
    launches(overrides, body).iter().map(|launch| launch.cost.latency.0).sum()
}

fn loops(Launch { body, plan, .. }: &Launch) -> Vectorised {
    Vectorised::new(body, &Structure::of(body, plan, plan.simd.as_ref().unwrap()))
}

fn product(dtype: &str, [m, k, n]: [usize; 3]) -> Arc<Body> {
    let result = if dtype == "i8" { "i32" } else { dtype };
    let weight = format!("weight w: {dtype}[{k}, {n}];");
    body(&format!("fn main(x: {dtype}[{m}, {k}]) {{ {weight} return matmul(x, w, dtype={result}); }}"), &[])
}

#[test]
fn a_large_product_comes_near_the_peak_with_a_tile_that_fits_the_registers() {
    for (bytes, registers) in [(64, 32), (32, 16), (16, 32)] {
        let figures = [("bytes", bytes), ("registers", registers), ("lanes", bytes / 2)];
        let figures = figures.map(|(key, value)| format!("vector.{key}={value}"));
        let launch = &launches(&figures.each_ref().map(String::as_str), &product("f32", [1024; 3]))[0];
        let Mapping::Threads(mapping) = &launch.mapping else { panic!("{}", launch.mapping) };
        let ([rows, vectors], share) = (mapping.registers[0], launch.cost.floor / launch.cost.latency);
        assert!((8..registers - vectors).contains(&(rows * vectors)), "{bytes}: {}", launch.mapping);
        assert!(share > 0.7 && launch.cost.bound == Bound::Compute, "{bytes}: {:?}", launch.cost);
        assert_eq!(loops(launch).sweeps.iter().map(|sweep| sweep.packed.len()).sum::<usize>(), 1);
    }
}

#[test]
fn bytes_multiply_four_to_a_lane_unless_the_depth_is_odd() {
    let takes_words = |depth| {
        let sweeps = loops(&launches(&[], &product("i8", [256, depth, 256]))[0]).sweeps;
        sweeps.iter().filter_map(|sweep| sweep.reduction.as_ref()).any(|fold| matches!(fold.term, Term::Dot4 { .. }))
    };
    assert_eq!([1024, 1023].map(takes_words), [true, false]);
    let [bytes, floats] = ["i8", "f32"].map(|dtype| seconds(&[], &product(dtype, [1024; 3])));
    assert!(bytes < floats / 2.5, "{bytes} against {floats}");
    assert!(seconds(&["vector.byte_macs_per_lane=1"], &product("i8", [1024; 3])) > 2.5 * bytes);
}

#[test]
fn libraries_use_the_matrix_unit_and_c_does_not() {
    let body = product("bf16", [2048; 3]);
    let (library, c) = (latency(&chip(XEON, &["cores=4"]), &body), seconds(&[], &body));
    assert!(library < c / 4.0, "{library} against {c}");
}

#[test]
fn a_product_of_one_row_takes_as_long_as_its_weights_unless_they_are_in_the_cache() {
    let (chip, body) = (chip(XEON, &["cores=4"]), product("f32", [1, 2048, 2048]));
    let launch = &launches(&[], &body)[0];
    let streaming = 4.0 * 2048.0 * 2048.0 / (4.0 * 10e9);
    assert!((1.0..1.25).contains(&(launch.cost.latency.0 / streaming)), "{:?}", launch.cost);
    let count = Counter::new(&body).count(&launch.plan).clone();
    let [cold, warm] =
        [BufferSet::EMPTY, BufferSet::EMPTY.with(1)].map(|it| chip.reprice(launch, &count, it, &for_c()));
    assert_eq!(cold, launch.cost);
    assert!(warm.latency < cold.latency && warm.dram_bytes.0 < cold.dram_bytes.0 / 100.0, "{warm:?}");
}

#[test]
fn small_work_stays_on_one_thread_and_a_long_sum_is_split() {
    assert_eq!(launches(&[], &product("f32", [1, 32, 64]))[0].mapping.to_string(), "1x4 registers, 1 task");
    let halves = launches(&[], &body("fn main(x: f32[4194304]) { return sum(x); }", &[]));
    assert_eq!(halves[0].mapping.to_string(), "4 tasks, fold split in 4");
}

#[test]
fn a_padded_image_is_staged_and_a_change_of_layout_is_a_transposition() {
    let source = "fn main(x: f32[1, 64, 56, 56]) { weight w: f32[64, 64, 3, 3]; return conv2d(x, w, padding=1); }";
    let program = loops(&launches(&[], &channels_last(&body(source, &[]), &chip(XEON, &[])))[0]);
    let fold = program.sweeps.iter().find_map(|sweep| sweep.reduction.as_ref()).unwrap();
    assert!(fold.term.operands().iter().all(|&operand| program.exprs[operand].location().is_some()));
    assert!(program.sweeps.iter().all(|sweep| sweep.vector.is_some() && sweep.turns.is_none()));

    let program = loops(&launches(&[], &body("fn main(x: f32[300, 500]) { return x.T; }", &[]))[0]);
    assert!(matches!(&program.sweeps[..], [sweep] if sweep.turns.is_some()));
}

#[test]
fn a_causal_mask_nearly_halves_an_attention() {
    let [full, causal] = [false, true].map(|is_causal| {
        let inputs = "q: f32[8, 2048, 64], k: f32[8, 2048, 64], v: f32[8, 2048, 64]";
        let result = format!("scaled_dot_product_attention(q, k, v, is_causal={is_causal})");
        seconds(&[], &body(&format!("fn main({inputs}) {{ return {result}; }}"), &[]))
    });
    assert!((0.5..0.62).contains(&(causal / full)), "{causal} against {full}");
}

#[test]
fn only_a_cpu_takes_c_and_only_a_gpu_takes_triton() {
    let mut blocks = Request::default();
    blocks.codegen = Codegen::Blocks;
    let refusal =
        |name, request: &Request| chip(name, &[]).schedule(&kernel("matmul", &[]), request).unwrap_err().to_string();
    assert!(refusal("h100", &for_c()).contains("`host`") && refusal(XEON, &blocks).contains("`h100`"));
}

#[test]
fn a_file_based_on_the_xeon_opens_in_the_family_whose_figures_it_gives() {
    let family = |line: &str| {
        let text = format!("format = 1\nname = 'mine'\ndescription = 'Mine'\nbase = 'Xeon Platinum 8480'\n{line}");
        Chip::parse("mine.toml", &text, &[]).unwrap().family().to_string()
    };
    assert_eq!(["cores = 28", "family = 'cpu'", "cache.l3_bytes = 1e7"].map(family), ["cpu"; 3]);
    assert_eq!(["l2.capacity_bytes = 1e7", "tensor.efficiency = 0.5", "family = 'gpu'"].map(family), ["gpu"; 3]);
}
