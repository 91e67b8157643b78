//! What a trace says of each kernel.

use fusewright_graph::DType;
use fusewright_graph::testing::random_program;
use fusewright_passes::Fusion;
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{lower, scheduled};

#[test]
fn a_trace_follows_values_through_reshapes_and_frees_them() {
    let source =
        "fn main(x: f32[500, 500]) { let y = exp(x); return reshape(y @ y, [250000]) + reshape(y, [250000]); }";
    let graph = lower(source, &fusewright_lang::Options::default());
    let trace = scheduled(&graph, &Chip::builtin("tpu-v5e").unwrap(), Fusion::None).trace();
    let product = trace.kernels.iter().position(|kernel| kernel.macs > 0).unwrap();
    let (first, dot) = (&trace.kernels[0], &trace.kernels[product]);
    assert_eq!((first.vector_ops, dot.macs, dot.product), (250_000, 125_000_000, Some(DType::F32)));
    assert_eq!((first.producers.len(), &dot.producers[..]), (0, &[0][..]));
    assert_eq!(trace.kernels.last().unwrap().producers.len(), 2);
    assert_eq!((first.live_bytes, dot.live_bytes, trace.weight_bytes), (trace.input_bytes, 2 * trace.input_bytes, 0));
}

#[test]
fn a_trace_agrees_with_its_schedule() {
    let chip = Chip::builtin("h100").unwrap();
    for seed in 0..20 {
        let schedule = scheduled(&random_program(seed, 40), &chip, Fusion::Greedy);
        let trace = schedule.trace();
        for (position, (traced, kernel)) in trace.kernels.iter().zip_eq(schedule.kernels()).enumerate() {
            assert!(traced.producers.iter().all(|&producer| producer < position), "seed {seed}");
            assert!(traced.macs == 0 || kernel.kind.product_bits().is_some(), "seed {seed}: {}", kernel.name);
            assert!(trace.weight_bytes + trace.input_bytes + traced.live_bytes <= schedule.peak_memory_bytes());
        }
    }
}
