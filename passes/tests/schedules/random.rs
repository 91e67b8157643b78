//! Properties of random programs.

use fusewright_graph::testing::random_program;
use fusewright_passes::Fusion;
use fusewright_schedule::Span;

use crate::{FAMILIES, assert_runs_as_reported, scheduled, shrunken};

/// A few hundred elements. The TPU pads each buffer to a whole 8x128 tile.
const ONCHIP_BYTES: [u64; 3] = [2 << 10, 64 << 10, 2 << 10];

/// A kind of kernel that the programs must reach, and how to tell it.
type Kind = (&'static str, fn(&Span) -> bool);

const KINDS: [Kind; 6] = [
    ("several outputs", |kernel| kernel.outputs > 1 && kernel.ops.names.len() > 1),
    ("a softmax between products", |kernel| has_in_order(kernel, &["dot", "exp", "dot"])),
    ("a norm before a product", |kernel| has_in_order(kernel, &["reduce", "rsqrt", "dot"])),
    ("a chain of convolutions", |kernel| has_in_order(kernel, &["conv", "conv"])),
    ("a gather and more", |kernel| has_in_order(kernel, &["gather"]) && kernel.ops.names.len() > 1),
    ("an update and more", |kernel| has_in_order(kernel, &["update"]) && kernel.ops.names.len() > 1),
];

fn has_in_order(kernel: &Span, wanted: &[&str]) -> bool {
    let mut ops = kernel.ops.names.iter();
    wanted.iter().all(|wanted| ops.any(|op| op == wanted))
}

#[test]
fn schedules_compute_and_move_what_they_report_and_saturation_never_loses() {
    let (mut tiles, mut kernels, mut wins, mut reached) = (0, 0, 0, [0; KINDS.len()]);
    for seed in 0..150 {
        let graph = random_program(seed, 50);
        let family = seed as usize % FAMILIES.len();
        let chip = shrunken(FAMILIES[family], ONCHIP_BYTES[family]);
        let modes = [Fusion::None, Fusion::Greedy, Fusion::GreedyAll, Fusion::Saturate];
        let [none, greedy, greedy_all, saturate] = modes.map(|fusion| {
            let (schedule, context) = (scheduled(&graph, &chip, fusion), format!("seed {seed}, {fusion}"));
            tiles += assert_runs_as_reported(&graph, &schedule, &context);
            for (times, (_, is_of_kind)) in reached.iter_mut().zip(KINDS) {
                *times += schedule.kernels().iter().filter(|kernel| is_of_kind(kernel)).count();
            }
            kernels += schedule.kernels().len() as u64;
            assert!(schedule.kernels().iter().all(|it| it.cost.onchip_bytes <= ONCHIP_BYTES[family]), "{context}");
            schedule.latency().0
        });
        assert!(
            saturate <= greedy_all.min(greedy).min(none) * (1.0 + 1e-9),
            "seed {seed}: {saturate} s against {greedy} and {none}"
        );
        wins += usize::from(saturate < greedy);
    }
    KINDS.iter().zip(reached).for_each(|((kind, _), times)| assert!(times >= 3, "{times} kernels have {kind}"));
    assert!(2 * tiles > 3 * kernels && wins > 10, "too easy: {tiles} tiles in {kernels} kernels, and {wins} wins");
}

#[test]
fn compiling_twice_gives_the_same_schedule() {
    let (graph, chip) = (random_program(7, 300), shrunken("h100", 4 << 10));
    let [first, second] = [(); 2].map(|()| format!("{:?}", scheduled(&graph, &chip, Fusion::Saturate).kernels()));
    assert_eq!(first, second);
}

#[test]
fn the_default_is_within_a_hundredth_of_the_exact_extractor() {
    let mut proven = 0;
    for seed in 0..60 {
        let (graph, family) = (random_program(seed, 50), seed as usize % FAMILIES.len());
        let chip = shrunken(FAMILIES[family], ONCHIP_BYTES[family]);
        let [default, exact] = [Fusion::Saturate, Fusion::Exact].map(|fusion| scheduled(&graph, &chip, fusion));
        assert_runs_as_reported(&graph, &exact, &format!("seed {seed}"));
        assert!((1.0..=1.01).contains(&(default.latency() / exact.latency())), "seed {seed}");
        proven += usize::from(!exact.warnings().iter().any(|warning| warning.contains("not proven")));
    }
    assert!(proven >= 55, "only {proven} were solved");
}

#[test]
fn the_exact_extractor_says_when_it_gives_up() {
    let schedule = scheduled(&random_program(1, 2500), &shrunken("h100", 64 << 10), Fusion::Exact);
    assert!(schedule.warnings().iter().any(|warning| warning.contains("exceeds the limit of 2500 nodes")));
}
