//! How the time and heap of compiling grow with a program, from its text to its report.
//!
//! `cargo bench --bench scaling`
//!
//! The decoder should take under 2 s and 1 GB, and the larger irregular graph at most 15 times as long as the smaller.

use std::hint::black_box;
use std::sync::Once;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use fusewright::{LoadOptions, Model, Options, Report, load_chip};
use itertools::Itertools;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const DECODER_OPS: usize = 50_000;

const DECODER: &str = "
    dim layers = 1;
    dim seq = 512;
    dim width = 1024;
    dim heads = 16;

    fn project(x, features) {
        weight w: bf16[x.shape[-1], features];
        return x @ w;
    }

    fn norm(x) {
        weight gain: bf16[width];
        return rms_norm(x, gain);
    }

    fn by_head(x) {
        return project(x, width).reshape(seq, heads, width / heads).transpose(0, 1);
    }

    fn attend(x) {
        let mixed = scaled_dot_product_attention(by_head(x), by_head(x), by_head(x), is_causal=true);
        return project(mixed.transpose(0, 1).reshape(seq, width), width);
    }

    fn feed_forward(x) {
        return project(silu(project(x, 4 * width)) * project(x, 4 * width), width);
    }

    fn main(x: bf16[seq, width]) {
        for layer in 0..layers {
            x += attend(norm(x));
            x += feed_forward(norm(x));
        }
        return x;
    }";

fn decoder(criterion: &mut Criterion) {
    let with = |layers: usize| LoadOptions::default().with_dim("layers", layers as i64);
    let [one, two] = [1, 2].map(|layers| ops(&parse(DECODER, &with(layers))));
    bench(criterion, "decoder", DECODER, &with(1 + DECODER_OPS.div_ceil(two - one)));
}

fn irregular(criterion: &mut Criterion) {
    for layers in [100, 1000] {
        bench(criterion, "irregular", &unlike_layers(layers), &LoadOptions::default());
    }
}

/// No two layers have the same width, so no kernel's price serves twice.
fn unlike_layers(layers: usize) -> String {
    const ENDINGS: [&str; 5] =
        ["relu(x)", "x + gelu(x)", "softmax(x, axis=-1)", "x * sigmoid(x)", "x - mean(x, axis=0)"];
    // Multiples of a prime visit the widths in a scattered order, so that both sizes span the same range.
    let width = |layer: usize| 256 + 8 * (layer * 389 % 1024);
    let layer = |n: usize| {
        let (inputs, outputs, ending) = (width(n), width(n + 1), ENDINGS[n % ENDINGS.len()]);
        format!(
            "weight w{n}: f16[{inputs}, {outputs}];\nweight b{n}: f16[{outputs}];\nx = x @ w{n} + b{n};\nx = {ending};\n"
        )
    };
    format!("fn main(x: f16[256, {}]) {{\n{}return x;\n}}", width(0), (0..layers).map(layer).join(""))
}

fn bench(criterion: &mut Criterion, name: &str, text: &str, options: &LoadOptions) {
    let (ops, first) = (ops(&parse(text, options)), Once::new());
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(ops as u64));
    group.bench_function(format!("{ops} ops"), |bencher| {
        first.call_once(|| {
            HEAP.reset_peak_usage();
            let kernels = compile(text, options).kernel_count;
            println!("\n{name}: {kernels} kernels, {:.0} MB of heap at the peak", HEAP.peak_usage() as f64 / 1e6);
        });
        bencher.iter(|| compile(black_box(text), options));
    });
    group.finish();
}

fn parse(text: &str, options: &LoadOptions) -> Model {
    Model::parse("bench.fw", text, options).unwrap_or_else(|error| panic!("{error}"))
}

/// The nodes that are not parameters.
fn ops(model: &Model) -> usize {
    model.graph().len() - model.graph().parameters().len()
}

fn compile(text: &str, options: &LoadOptions) -> Report {
    let chip = load_chip("h100", &[]).expect("it is built in");
    parse(text, options).compile(&chip, &Options::default()).expect("the chip runs every op").report()
}

criterion_group!(benches, decoder, irregular);
criterion_main!(benches);
