//! The work that a schedule really does, and that no rate passes a chip's peak.

use fusewright::graph::testing::random_program;
use fusewright::{Chip, LoadOptions, Model, Options, Report, Target, load_chip};
use itertools::Itertools;

use crate::{FAMILIES, Sandbox, name_of, number, programs_in, unwrapped};

fn report(name: &str, chip: &str) -> Report {
    let model = Model::load(format!("tests/cli/work/{name}.fw"), &LoadOptions::default()).unwrap();
    model.compile(&load_chip(chip, &[]).unwrap(), &Options::default()).unwrap().report()
}

#[track_caller]
pub fn assert_within_peaks(model: &Model, chip: &Chip, context: &str) {
    const FULL: f64 = 1.0 + 1e-9;
    let compiled = model.compile(chip, &Options::default()).unwrap();
    let (report, context) = (compiled.report(), format!("{context} on {}", chip.name()));
    let shares = [report.service.utilisation.compute, report.service.utilisation.memory].into_iter().flatten();
    let busy = report.time.terms().into_iter().map(|(_, time_s)| time_s / report.latency_s.max(f64::MIN_POSITIVE));
    for share in shares.chain(busy) {
        assert!((0.0..=FULL).contains(&share), "{context}: {:?} {:?}", report.service.utilisation, report.time);
    }
    for (kernel, span) in
        report.kernels.iter().zip(compiled.module().timeline().spans).filter(|it| it.0.bound != "host")
    {
        let computing: f64 =
            span.products.iter().map(|&(dtype, macs)| macs as f64 / chip.peaks(dtype).macs_per_s).sum();
        let moving = kernel.dram_bytes as f64 / chip.peaks(fusewright::graph::DType::F32).bytes_per_s;
        assert!(computing.max(moving).max(kernel.time.link_s) <= FULL * kernel.latency_s, "{context}: {kernel:?}");
    }
    let by_kernel = report.kernels.iter().map(|it| u128::from(it.executed_macs) * u128::from(it.count));
    assert_eq!(report.executed_macs, by_kernel.sum(), "{context}");
}

#[test]
fn no_chip_passes_its_peaks_at_any_size() {
    let chips = Chip::builtin_names().chain(["host"]).map(|name| load_chip(name, &[]).unwrap()).collect_vec();
    let mut rng = fastrand::Rng::with_seed(14);
    for (path, chip) in programs_in("tests/cli/work").into_iter().sorted().cartesian_product(&chips) {
        let n = rng.i64(1..64) << rng.u32(0..5);
        let model = Model::load(&path, &LoadOptions::default().with_dim("n", n)).unwrap();
        assert_within_peaks(&model, chip, &format!("{} at n={n}", name_of(&path)));
    }
}

#[test]
fn a_cpu_pays_for_a_window_that_is_narrow_beside_its_cache() {
    let model = Model::load("tests/cli/work/late_window.fw", &LoadOptions::default()).unwrap();
    assert_within_peaks(&model, &load_chip("host", &[]).unwrap(), "a late window");
}

#[test]
fn no_chip_passes_its_peaks_on_random_programs() {
    for (seed, chip) in (0..).zip(Chip::builtin_names()) {
        let text = fusewright_lang::ir::print(&random_program(seed, 30));
        let model = Model::parse("random.fwir", text, &LoadOptions::default()).unwrap();
        assert_within_peaks(&model, &load_chip(chip, &[]).unwrap(), &format!("seed {seed}"));
    }
}

#[test]
fn what_is_skipped_shared_or_done_at_load_is_not_executed() {
    for chip in FAMILIES.into_iter().chain(["xeon-8480"]) {
        let executed = |name| report(name, chip).executed_macs;
        assert_eq!(executed("at_load"), 2048 * 2048, "{chip}");
        assert_eq!(executed("shared"), 2048 * 2048 * 2048, "{chip}");
        // Of seven taps along each axis, three meet the image.
        assert_eq!(executed("padded"), 256 * 256 * 256 * 9 * 9, "{chip}");
        assert_eq!(executed("experts"), 257 * 1024 * 1024, "{chip}");
    }
    assert_eq!(report("reassociated", "tpu-v5e").executed_macs, 2 * 2048 * 16 * 16);
    let [causal, windowed] = ["causal", "windowed"].map(|name| report(name, "h100"));
    assert!((causal.macs / 2..causal.macs * 3 / 5).contains(&causal.executed_macs), "{}", causal.executed_macs);
    assert!((windowed.macs / 32..windowed.macs / 12).contains(&windowed.executed_macs), "{}", windowed.executed_macs);
}

#[test]
fn every_rate_counts_the_lesser_of_the_written_and_the_executed_work() {
    let sandbox = Sandbox::new();
    sandbox.write("causal.fw", std::fs::read("tests/cli/work/causal.fw").unwrap());
    // The second convolution's halo has the first computed twice.
    let weights = "weight a: f16[16, 16, 3, 3]; weight b: f16[16, 16, 3, 3];";
    let chain = format!("fn main(x: f16[1, 16, 512, 512]) {{ {weights} return conv2d(relu(conv2d(x, a)), b); }}");
    sandbox.write("chain.fw", chain);
    for (line, lesser, greater) in
        [("causal.fw", "executed_macs", "macs"), ("chain.fw -t edge-npu --price 1", "macs", "executed_macs")]
    {
        let report = sandbox.json(&format!("compile {line}"));
        let ops = 2.0 * number(&report[lesser]);
        assert!(number(&report[lesser]) < number(&report[greater]), "{line}");
        let usd = number(&report["usd_per_million_runs"]) / 1e6;
        for (rate, per) in [("ops_per_j", number(&report["energy_j"])), ("ops_per_usd", usd)] {
            assert!((number(&report[rate]) * per / ops - 1.0).abs() < 1e-9, "{line}: {rate}");
        }
        assert!(unwrapped(&sandbox.stdout(&format!("compile {line}"))).contains("MAC executed"), "{line}");
    }
}

#[test]
fn each_type_counts_against_its_own_peak() {
    let (report, chip) = (report("mixed", "a100"), load_chip("a100", &[]).unwrap());
    let bf16_peak = chip.peaks(fusewright::graph::DType::BF16).macs_per_s;
    let at_peak = [(2048.0_f64, 2.0), (1024.0, 1.0), (256.0, 0.5), (2048.0, 4.0)];
    let at_peak_s: f64 = at_peak.iter().map(|(side, rate)| side.powi(3) / (rate * bf16_peak)).sum();
    assert!((report.service.utilisation.compute.unwrap() * report.latency_s / at_peak_s - 1.0).abs() < 1e-9);
}
