//! How the time and heap of compiling grow with a program, from its text to its report.
//!
//! `cargo bench --bench scaling`
//!
//! The decoder should take under 2 s and 1 GB. Each of the other [`programs`] should take at most 15 times as long at
//! ten times its usual size.

mod programs;

use std::hint::black_box;
use std::sync::Once;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use fusewright::{LoadOptions, Model, Options, Report, load_chip};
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
    let [one, two] = [1, 2].map(|layers| ops(&parse("decoder.fw", DECODER, &with(layers))));
    let layers = 1 + DECODER_OPS.div_ceil(two - one);
    bench(criterion, "decoder.fw", layers, DECODER, &with(layers));
}

fn irregular(criterion: &mut Criterion) {
    for shape in programs::SHAPES {
        for parts in [shape.parts, 10 * shape.parts] {
            bench(criterion, shape.file, parts, &(shape.text)(parts), &LoadOptions::default());
        }
    }
}

fn bench(criterion: &mut Criterion, file: &str, parts: usize, text: &str, options: &LoadOptions) {
    let (compile, first) = (|| compile(&parse(file, black_box(text), options)), Once::new());
    let mut group = criterion.benchmark_group(file);
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(parts as u64));
    group.bench_function(format!("{parts} parts"), |bencher| {
        first.call_once(|| {
            HEAP.reset_peak_usage();
            let kernels = compile().kernel_count;
            println!("\n{file}: {kernels} kernels, {:.0} MB of heap at the peak", HEAP.peak_usage() as f64 / 1e6);
        });
        bencher.iter(compile);
    });
    group.finish();
}

fn parse(file: &str, text: &str, options: &LoadOptions) -> Model {
    Model::parse(file, text, options).unwrap_or_else(|error| panic!("{error}"))
}

/// The nodes that are not parameters.
fn ops(model: &Model) -> usize {
    model.graph().len() - model.graph().parameters().len()
}

fn compile(model: &Model) -> Report {
    let chip = load_chip("h100", &[]).expect("it is built in");
    model.compile(&chip, &Options::default()).expect("the chip runs every op").report()
}

criterion_group!(benches, decoder, irregular);
criterion_main!(benches);
