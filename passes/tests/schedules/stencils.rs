//! Shifted slices of one tensor are read once, so the gradient of a pool does not expand its windows.

use fusewright_lang::stablehlo;
use fusewright_passes::Fusion;
use fusewright_targets::Chip;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled, shrunken};

/// How many times over a TPU reads `x`, when the result is as large.
fn reads(sum: &str) -> u64 {
    let source = |side| format!("fn main(x: f32[{side}, {side}]) {{ let y = exp(x); return {sum}; }}");
    let small = lower(&source(24), &Default::default());
    assert_runs_as_reported(&small, &scheduled(&small, &shrunken("h100", 2 << 10), Fusion::Saturate), sum);
    let large = lower(&source(4096), &Default::default());
    let schedule = scheduled(&large, &Chip::builtin("tpu-v5e").unwrap(), Fusion::Saturate);
    schedule.kernels().iter().map(|kernel| kernel.tile_bytes).sum::<u64>() / (4 * 4000 * 4000) - 1
}

#[test]
fn the_taps_of_a_stencil_share_a_tile() {
    assert_eq!(reads("x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]"), 1);
    assert_eq!(reads("y[:-2] * y[1:-1] - y[2:]"), 1);
}

#[test]
fn slices_that_lie_far_apart_share_none() {
    assert_eq!(reads("x[:-20] + x[18:-2] + x[20:]"), 3);
}

/// The gradient of a max pool over `[batch, side, side, channels]`.
fn gradient([batch, channels]: [usize; 2], [side, size, stride, padding]: [usize; 4]) -> fusewright_graph::Graph {
    let windows = (side + 2 * padding - size) / stride + 1;
    let [x, g] = [side, windows].map(|side| format!("tensor<{batch}x{side}x{side}x{channels}xf32>"));
    let source = format!(
        r#"func.func @main(%x: {x}, %g: {g}) -> {x} {{
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          %y = "stablehlo.select_and_scatter"(%x, %g, %zero) <{{
            window_dimensions = array<i64: 1, {size}, {size}, 1>, window_strides = array<i64: 1, {stride}, {stride}, 1>,
            padding = dense<[[0, 0], [{padding}, {padding}], [{padding}, {padding}], [0, 0]]> : tensor<4x2xi64>
          }}> ({{
          ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %keeps = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
            stablehlo.return %keeps : tensor<i1>
          }}, {{
          ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %sum = stablehlo.add %a, %b : tensor<f32>
            stablehlo.return %sum : tensor<f32>
          }}) : ({x}, {g}, tensor<f32>) -> {x}
          return %y : {x}
        }}"#
    );
    stablehlo::lower("test.mlir", &source, &Default::default()).unwrap().graph
}

#[test]
fn the_gradient_of_a_max_pool_moves_a_few_times_its_tensors() {
    for (name, [size, stride, padding]) in itertools::iproduct!(FAMILIES, [[3, 2, 1], [3, 1, 1], [2, 2, 0]]) {
        let (chip, context) = (Chip::builtin(name).unwrap(), format!("{name}, {size} by {stride}"));
        let small = gradient([1, 2], [7, size, stride, padding]);
        assert_runs_as_reported(&small, &scheduled(&small, &chip, Fusion::Saturate), &context);
        let large = gradient([8, 128], [64, size, stride, padding]);
        let own: u64 = large.parameters().iter().map(|it| large[it.id].ty.bytes()).sum::<u64>() + 4 * 8 * 128 * 64 * 64;
        let moved: f64 =
            scheduled(&large, &chip, Fusion::Saturate).kernels().iter().map(|it| it.cost.dram_bytes.0).sum();
        assert!(moved < 4.0 * own as f64, "{context}: {moved} bytes for {own}");
    }
}
