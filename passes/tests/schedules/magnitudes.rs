//! The contract of relaxed numerics: where the written program keeps its value, at any magnitudes, so does a schedule.

use fastrand::Rng;
use fusewright_graph::{DType, Graph, Role, Tensor, interpret};
use fusewright_passes::{Options, compile};
use itertools::{Itertools, iproduct};

use crate::forms::forcing_every_identity;
use crate::{lower, shrunken};

/// What each relaxed rewrite matches, and its near misses. `T` is the type under test.
const PROGRAMS: &[&str] = &[
    "x @ w * s",
    "(x @ w + b) / s",
    "x @ w * 1e-30",
    "x @ w / 50176",
    "(x * g) @ w * s",
    "(x / g) @ w",
    "x * g * s",
    "((x * g + b) as f32 * s as f32) as T",
    "(x @ w) as f64 * s as f64",
    "((x as f32 * g as f32) as T) @ w",
    "x - g + b",
    "(x - g) as f32 + b as f32",
    "batch_norm(x @ w + b, g, s * 0, s)",
    "x @ w @ v",
    "x @ w @ v * s",
    "(x as f32 * 3) as T as f32 + y as f32",
    "rms_norm(x) @ w",
    "rms_norm(x, eps=0) @ w",
    "sum(normalize(x) * normalize(y), 1)",
    "x / max(abs(x), 1, true) @ w",
    "x / sum(abs(x), 1, true) @ y",
    "sum(square(x / max(abs(x), 1, true)), 1)",
    "sum(x * sum(y, 1, true), 1)",
    "softmax(x) @ y",
    "(softmax(x) * y) @ z",
    "softmax(x) * y / max(abs(y), 1, true) @ w",
    "exp(x) / sum(exp(x), 1, true) @ y",
    "exp(x - min(x, 1, true)) / sum(exp(x - min(x, 1, true)), 1, true) @ y",
    "logsumexp(x, 1)",
    "softmax(x - max(x, 1, true)) @ y",
    "softmax(joined - max(joined, 1, true))[:, :-1] @ z",
    "softmax(where(causal, x @ y, -inf)) @ z",
    "softmax(where(causal, x @ y, -6e4)) @ z",
    "softmax(where(causal, (x @ y) as f32, -65504)) as T @ z",
];

/// What each identity matches, and its near misses. They are tried with every identity forced.
const FORMS: &[&str] = &[
    "mean(x @ w + b, 0)",
    "sum(x @ w + y, 0)",
    "mean(x - y, 0) @ w",
    "(x[:, None] + y) @ w",
    "(x[:, None] - y) @ w",
    "(x - mean(x, 1, true)) @ w",
    "x @ w - mean(x @ w, 1, true)",
    "sum(square(x[:, None] - y), 2)",
    "x @ w + (x @ v[:, :2]) @ w[:2]",
    "x @ w @ v[:, :1]",
    "concat([broadcast_to(g, x.shape), x], 1) @ concat([w, v], 0)",
    "avg_pool2d(conv2d(x.reshape(1, -1, 4, 6), w[..., None, None]), 2)",
    "conv2d(resize(x.reshape(1, -1, 4, 6), scale_factor=2, mode=\"bilinear\"), w[..., None, None])",
    "conv2d(resize(x.reshape(1, 8, 8, 9), scale_factor=2), w.reshape(8, 8, 3, 3), padding=1)",
];

/// It is no power of two, so that no sum of equal terms equals a shift.
const N: usize = 24;

#[test]
fn a_schedule_loses_no_value_that_the_written_program_keeps() {
    let chips = [shrunken("h100", 2 << 10), shrunken("edge-npu", 1 << 10)];
    let (mut rng, mut lost) = (Rng::with_seed(0), Vec::new());
    for (position, (expression, dtype)) in
        iproduct!(PROGRAMS.iter().chain(FORMS), [DType::F16, DType::BF16, DType::F32]).enumerate()
    {
        let (written, exact) = (program(expression, dtype), program(expression, DType::F64));
        let options = if FORMS.contains(expression) { forcing_every_identity() } else { Options::default() };
        let schedule = compile(&written, &chips[position % 2], &options).unwrap();
        let tolerance = if dtype == DType::BF16 { 4e-2 } else { 1e-2 };
        // Beyond 2^60 and below its reciprocal, a norm's own squares leave the range.
        let reach = if expression.contains("rms_norm") || expression.contains("normalize") { 60 } else { 118 };
        let kept =
            std::iter::repeat_with(|| arguments(&written, dtype, reach, &mut rng)).take(200).filter_map(|arguments| {
                let wide = arguments.iter().map(|it| it.convert(DType::F64)).collect_vec();
                let [truth, own] = [(&exact, &wide), (&written, &arguments)].map(|(g, x)| interpret(g, x).unwrap());
                let largest = truth[0].to_f64().into_iter().fold(0.0, |most: f64, x| most.max(x.abs()));
                let is_ordinary =
                    largest > 1e3 * smallest(own[0].ty().dtype) && (largest < 1e36 || own[0].ty().dtype == DType::F64);
                (is_ordinary && agree(&own[0], &truth[0], tolerance / 4.0 * largest))
                    .then_some((arguments, own, largest))
            });
        let mut count = 0;
        for (arguments, own, largest) in kept.take(30) {
            let (got, _) = schedule.run(&arguments).unwrap();
            let firsts = arguments.iter().map(|it| it.to_f64()[0]).collect_vec();
            if !agree(&got[0], &own[0], tolerance * largest) {
                lost.push(format!("{expression} in {dtype}, from {firsts:?}"));
            }
            count += 1;
        }
        // In f16 this literal is 0.
        assert!(count >= 5 || dtype == DType::F16 && expression.contains("1e-30"), "{expression} in {dtype}: {count}");
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

fn program(expression: &str, dtype: DType) -> Graph {
    let source = format!(
        "fn main(x: T[{N}, {N}], y: T[{N}, {N}], z: T[{N}, {N}]) {{
            weight w: T[{N}, {N}]; weight v: T[{N}, {N}]; weight g: T[{N}]; weight s: T[{N}]; weight b: T[{N}];
            let causal = iota({N})[:, None] >= iota({N});
            let joined = concat([x, y[:, :1]], 1);
            return {expression};
        }}"
    );
    let wide = if dtype == DType::F64 { source.replace("f32", "f64") } else { source };
    lower(&wide.replace('T', &dtype.to_string()), &fusewright_lang::Options::default())
}

/// Small whole multiples of a power of two, which every type holds exactly. The exponents of inputs span
/// `input_reach`, and those of weights what the contract allows. Some tensors are equal throughout, and so cancel.
fn arguments(graph: &Graph, dtype: DType, input_reach: i32, rng: &mut Rng) -> Vec<Tensor> {
    let (is_uniform, mut exponent) = (rng.u8(..3) == 0, 0);
    let argument = |parameter: &fusewright_graph::Parameter| {
        let reach = match (dtype, parameter.role) {
            (DType::F16, _) => 14,
            (_, Role::Weight) => 48,
            _ => input_reach,
        };
        exponent = match rng.u8(..4) {
            0 => rng.i32(-4..=4),
            1 => exponent.clamp(-reach, reach),
            _ => rng.i32(-reach..=reach),
        };
        let (ty, sign) = (graph[parameter.id].ty.clone(), if rng.u8(..4) == 0 { -1 } else { 1 });
        let multiples = (0..ty.elements()).map(|_| sign * if is_uniform { 1 } else { rng.i32(-1..=3) }).collect_vec();
        Tensor::from_f64(ty, multiples.into_iter().map(|it| f64::from(it) * 2_f64.powi(exponent)))
    };
    graph.parameters().iter().map(argument).collect()
}

fn smallest(dtype: DType) -> f64 {
    if dtype == DType::F16 { 6.2e-5 } else { f32::MIN_POSITIVE.into() }
}

fn agree(a: &Tensor, b: &Tensor, slack: f64) -> bool {
    a.to_f64().into_iter().zip(b.to_f64()).all(|(x, y)| (x - y).abs() <= slack)
}
