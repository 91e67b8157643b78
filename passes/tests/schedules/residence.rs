//! What stays on chip between kernels, and what is prefetched.

use std::sync::Arc;

use fusewright_graph::testing::random_program;
use fusewright_graph::{DType, Dims, TensorType};
use fusewright_kernel::{Body, BufferSet, Cost, Count, Demand, Launch, Refusal, Request, Target};
use fusewright_passes::{Compilation, Fusion, Options, compile};
use fusewright_schedule::{Dispatch, Span};
use fusewright_targets::Chip;

use crate::{FAMILIES, lower, scheduled, shrunken};

const TENSOR: u64 = 2 * 256 * 256;

/// Each op is a kernel, and `x` takes [`TENSOR`] bytes for each 256 rows.
fn unfused(chip: &Chip, rows: u64, statements: &str) -> Compilation {
    let source = format!("fn main(x: bf16[{rows}, 256]) {{ {statements} }}");
    scheduled(&lower(&source, &Default::default()), chip, Fusion::None)
}

/// By kernel, the off-chip traffic in units of [`TENSOR`].
fn traffic(chip: &Chip, rows: u64, statements: &str) -> Vec<u64> {
    let tensors = |kernel: &Span| (kernel.cost.dram_bytes.0 / TENSOR as f64).round() as u64;
    unfused(chip, rows, statements).kernels().iter().map(tensors).collect()
}

fn builtin(name: &str) -> Chip {
    Chip::builtin(name).unwrap()
}

#[test]
fn an_activation_stays_on_chip_but_inputs_and_results_travel() {
    for chip in FAMILIES.map(builtin) {
        assert_eq!(traffic(&chip, 256, "return exp(tanh(exp(x)));"), [1, 0, 1], "{}", chip.name());
        assert_eq!(traffic(&chip, 256, "let y = exp(x); return y, tanh(y);"), [2, 1], "{}", chip.name());
    }
}

#[test]
fn an_activation_that_is_too_large_does_not_stay() {
    for chip in FAMILIES.map(builtin) {
        assert_eq!(traffic(&chip, 256 << 11, "return tanh(exp(x));"), [2 << 11; 2], "{}", chip.name());
    }
}

#[test]
fn what_the_host_touches_does_not_stay() {
    assert_eq!(traffic(&builtin("edge-npu"), 256, "return exp(sin(exp(x)));"), [2; 3]);
}

#[test]
fn weights_stay_in_a_scratchpad_if_all_fit_and_never_in_a_cache() {
    let layers = |count| format!("for i in 0..{count} {{ weight w: bf16[256, 256]; x = barrier(x @ w); }} return x;");
    let second = |name, count| traffic(&builtin(name), 256, &layers(count))[1];
    assert_eq!([second("tpu-v5e", 3), second("edge-npu", 3)], [0, 0]);
    assert_eq!([second("h100", 3), second("edge-npu", 20)], [1, 1]);
}

#[test]
fn a_chip_may_keep_as_many_weights_as_fit_or_none() {
    let streamed = |kept: &str, count| {
        let overrides = [("kept_weights".to_owned(), kept.to_owned())];
        let layers = format!("for i in 0..{count} {{ weight w: bf16[256, 256]; x = barrier(x @ w); }} return x;");
        // The input and the result travel too.
        traffic(&builtin("edge-npu").with(overrides).unwrap(), 256, &layers).iter().sum::<u64>() - 2
    };
    assert_eq!([streamed("nothing", 3), streamed("all-or-nothing", 20), streamed("as-many-as-fit", 3)], [3, 20, 0]);
    let some = streamed("as-many-as-fit", 20);
    assert!((5..15).contains(&some) && streamed("as-many-as-fit", 30) == some + 10, "{some}");
}

#[test]
fn a_buffer_for_weights_keeps_no_activation_and_the_other_keeps_no_weight() {
    let with_weight_buffer = |bytes: u64| {
        let text = Chip::builtin_text("edge-npu").unwrap().replace(
            "[levels.buffer]\nholds = [\"weights\", ",
            &format!(
                "[levels.filters]\nholds = [\"weights\"]\ncapacity_bytes = {bytes}\nbandwidth_bytes_per_cycle = 256\n\
                 energy_j_per_byte = 1e-12\n[levels.buffer]\nholds = ["
            ),
        );
        Chip::parse("split", &text, &[]).unwrap()
    };
    let kept = |chip: Chip| {
        let schedule = unfused(&chip, 512, "weight w: bf16[256, 256]; return exp(x) @ w;");
        schedule.kernels()[0].kept_bytes / TENSOR
    };
    assert_eq!([TENSOR / 2, 4 * TENSOR, 15 * TENSOR].map(with_weight_buffer).map(kept), [2, 3, 1]);
}

/// A product that leaves the bus idle, and then one that waits for weights too large to stay.
const TWO_PRODUCTS: &str = "weight a: bf16[256, 1024]; weight b: bf16[1024, 131072]; return exp((x @ a)[:8] @ b);";

#[test]
fn weights_are_prefetched_while_a_product_leaves_the_bus_idle() {
    for chip in ["tpu-v5e", "edge-npu"].map(builtin) {
        let schedule = unfused(&chip, 256, TWO_PRODUCTS);
        let kernels = schedule.kernels();
        let saved = kernels.iter().map(|it| it.cost.energy.total().0).sum::<f64>() - schedule.energy().0;
        assert!(
            schedule.timeline().overlap().0 > 0.0 && saved + schedule.timeline().startup.energy.total().0 > 0.0,
            "{}",
            chip.name()
        );
        assert_eq!(kernels[0].prefetch.bytes, 0);
    }
}

#[test]
fn nothing_is_prefetched_without_dma_or_before_it_is_written() {
    assert_eq!(unfused(&builtin("h100"), 256, TWO_PRODUCTS).timeline().overlap().0, 0.0);
    assert_eq!(unfused(&builtin("edge-npu"), 256 << 6, "return tanh(exp(x));").timeline().overlap().0, 0.0);
}

#[test]
fn planning_respects_every_limit_and_never_loses() {
    let (mut keeping, mut hiding) = (0, 0);
    for seed in 0..60 {
        let family = seed as usize % FAMILIES.len();
        let (capacity, limit_w) = [(2 << 10, 700.0), (64 << 10, 140.0), (2 << 10, 5.0)][family];
        let (graph, chip) = (random_program(seed, 50), shrunken(FAMILIES[family], capacity));
        let planned = scheduled(&graph, &chip, Fusion::Saturate);
        let plain = compile(&graph, &Forgetful(&chip), &Options::default()).unwrap();
        assert!(planned.latency() <= plain.latency() * (1.0 + 1e-9), "seed {seed}");
        for Dispatch { cost, prefetch, kept_bytes, .. } in planned.kernels().iter().map(|span| &*span.dispatch) {
            let left = (cost.latency - prefetch.hidden) * (1.0 + 1e-9);
            assert!(cost.onchip_bytes <= capacity && *kept_bytes <= chip.room(None).total, "seed {seed}");
            assert!(cost.floor - prefetch.floor <= left, "seed {seed}");
            assert!((cost.energy.total() - prefetch.energy).0 <= limit_w * left.0, "seed {seed}");
            keeping += usize::from(*kept_bytes > 0);
            hiding += usize::from(prefetch.bytes > 0);
        }
    }
    assert!(keeping > 20 && hiding > 20, "too easy: {keeping} kernels keep a tensor, and {hiding} are prefetched");
}

/// A chip on which nothing outlasts a launch.
struct Forgetful<'a>(&'a Chip);

impl Target for Forgetful<'_> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        self.0.schedule(body, request)
    }

    fn roofline(&self, demand: &Demand, request: &Request) -> Cost {
        self.0.roofline(demand, request)
    }

    fn preferred_order(&self, ty: &TensorType, channels: Option<usize>) -> Option<Dims> {
        self.0.preferred_order(ty, channels)
    }

    fn native_tile(&self, dtype: DType) -> Option<[usize; 2]> {
        self.0.native_tile(dtype)
    }

    fn startup(&self) -> Cost {
        self.0.startup()
    }

    fn memory_bytes(&self) -> u64 {
        self.0.memory_bytes()
    }

    fn reprice(&self, launch: &Launch, _: &Count, _: BufferSet, _: &Request) -> Cost {
        launch.cost
    }
}
