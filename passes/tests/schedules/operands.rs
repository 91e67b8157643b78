//! The layouts that products ask of their operands.

use fusewright_graph::Op;
use fusewright_passes::{Backend, Compilation, LayoutMode, Options, compile};
use fusewright_targets::Chip;

use crate::{assert_runs_as_reported, lower};

fn compiled(text: &str, layout: LayoutMode) -> Compilation {
    let mut options = Options::default().for_backend(Backend::Triton);
    options.layout = layout;
    compile(&lower(text, &Default::default()), &Chip::builtin("h100").unwrap(), &options).unwrap()
}

fn gain(text: &str) -> f64 {
    compiled(text, LayoutMode::Fixed).latency() / compiled(text, LayoutMode::Auto).latency()
}

fn transposes_at_load(schedule: &Compilation) -> usize {
    let load = &schedule.module().load_graph;
    load.ids().filter(|&id| matches!(load[id].op, Op::Transpose(_))).count()
}

#[test]
fn an_operand_whose_batch_axis_is_innermost_is_copied() {
    let program = |m: usize| {
        format!(r#"fn main(a: f16[{m}, {m}, 16], b: f16[{m}, {m}, 16]) {{ return einsum("mkb,knb->bmn", a, b); }}"#)
    };
    assert!(gain(&program(512)) > 2.0);
    assert_runs_as_reported(&lower(&program(12), &Default::default()), &compiled(&program(12), LayoutMode::Auto), "");
}

#[test]
fn triton_gets_weights_transposed_unless_they_have_16_bits_or_another_reader() {
    let program = |dtype: &str, result: &str| {
        format!("fn main(x: {dtype}[4096, 4096]) {{ weight w: {dtype}[4096, 4096]; return {result}; }}")
    };
    let cases = [("i8", "x @ w", 1), ("f32", "x @ w", 1), ("f16", "x @ w", 0), ("f32", "x @ w + w", 0)];
    for (dtype, result, transposes) in cases {
        let text = program(dtype, result);
        assert_eq!(transposes_at_load(&compiled(&text, LayoutMode::Auto)), transposes, "{text}");
        assert_eq!(gain(&text) > 1.05, transposes > 0, "{text}");
    }
}

/// One weight is the program's own, and the other is itself made at load.
#[test]
fn transposed_weights_keep_their_values() {
    let text = r#"fn main(x: f32[2, 64, 96]) {
        weight v: f32[2, 96, 80]; weight w: f32[80, 72]; weight scale: f32[72];
        return barrier(einsum("bmk,bkn->bmn", x, v)) @ w * scale;
    }"#;
    let schedule = compiled(text, LayoutMode::Auto);
    assert_eq!(transposes_at_load(&schedule), 2);
    assert_runs_as_reported(&lower(text, &Default::default()), &schedule, text);
}
