//! The kernels that each family chooses for the programs in `programs`.
//!
//! Each program has a dim `n`. It is compiled as written for the snapshot, and run with a small `n`.

use std::fmt::Write;

use fusewright_kernel::Numerics;
use fusewright_passes::{Compilation, CompileError, Fusion, LayoutMode, Options, compile};
use fusewright_targets::Chip;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled, shrunken};

const ATTENTION: &str = include_str!("programs/attention.fw");
const CONVOLUTIONS: &str = include_str!("programs/convolutions.fw");

#[test]
fn chosen_kernels() {
    insta::glob!("programs/*.fw", |path| {
        let source = std::fs::read_to_string(path).unwrap();
        let graph = lower(&source, &fusewright_lang::Options::default());
        let small = lower(&source, &fusewright_lang::Options::default().with_dim("n", 12));
        let mut listing = source.clone();
        for name in FAMILIES {
            writeln!(listing, "\n{name}").unwrap();
            for kernel in scheduled(&graph, &Chip::builtin(name).unwrap(), Fusion::Saturate).kernels() {
                writeln!(listing, "  {}, {}", kernel.ops, kernel.layout()).unwrap();
            }
            assert_runs_as_reported(&small, &scheduled(&small, &shrunken(name, 128 << 10), Fusion::Saturate), name);
        }
        insta::assert_snapshot!(listing);
    });
}

fn on_h100(source: &str, change: impl FnOnce(&mut Options)) -> Compilation {
    let mut options = Options::default();
    change(&mut options);
    compile(&lower(source, &fusewright_lang::Options::default()), &Chip::builtin("h100").unwrap(), &options).unwrap()
}

#[test]
fn a_fixed_layout_keeps_every_tensor_as_written_and_is_slower() {
    let [auto, fixed] = [LayoutMode::Auto, LayoutMode::Fixed].map(|mode| on_h100(CONVOLUTIONS, |it| it.layout = mode));
    assert!(fixed.kernels().iter().all(|kernel| kernel.layout() == "as written"));
    assert!(auto.latency() < fixed.latency());
}

#[test]
fn without_fusion_each_kernel_has_one_op() {
    let schedule = on_h100(ATTENTION, |options| options.fusion = Fusion::None);
    assert!(schedule.kernels().iter().all(|kernel| kernel.ops.names.len() == 1));
    assert_eq!(schedule.latency(), schedule.unfused_latency());
}

#[test]
fn greedy_fusion_keeps_products_apart() {
    let schedule = on_h100(ATTENTION, |options| options.fusion = Fusion::Greedy);
    assert!(schedule.kernels().iter().all(|kernel| kernel.ops.names.iter().filter(|&&op| op == "dot").count() <= 1));
}

#[test]
fn kernels_that_share_nothing_or_that_wait_for_a_third_are_not_merged() {
    let kernels =
        |results| on_h100(&format!("fn main(x: f32[64, 64], y: f32[64, 64]) {{ return {results}; }}"), |_| ());
    let counts = ["exp(x), sin(x)", "exp(x), sin(y)", "x + sort(exp(x))"].map(|it| kernels(it).kernels().len());
    assert_eq!(counts, [1, 2, 3]);
}

#[test]
fn strict_numerics_forgo_the_online_softmax() {
    let [relaxed, strict] = [Numerics::Relaxed, Numerics::Strict].map(|it| on_h100(ATTENTION, |o| o.numerics = it));
    assert!(relaxed.latency() * 1.5 < strict.latency());
}

#[test]
fn an_op_that_no_tile_fits_is_named() {
    let graph = lower("fn main(x: f64[64]) {\n return x * exp(x); }", &fusewright_lang::Options::default());
    let error = compile(&graph, &shrunken("tpu-v5e", 1024), &Options::default()).unwrap_err();
    assert!(matches!(&error, CompileError::Unschedulable { reason, .. } if reason.contains("1024")), "{error}");
    assert_eq!(error.place().unwrap().as_str(), "test.fw:2");
}
