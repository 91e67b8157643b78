//! Properties of random programs.

use fusewright_graph::testing::random_program;
use fusewright_passes::Fusion;

use crate::{FAMILIES, assert_runs_as_reported, scheduled, shrunken};

/// A few hundred elements. The TPU pads each buffer to a whole 8x128 tile.
const ONCHIP_BYTES: [u64; 3] = [2 << 10, 64 << 10, 2 << 10];

#[test]
fn schedules_compute_and_move_what_they_report_and_saturation_never_loses() {
    let (mut tiles, mut kernels, mut wins) = (0, 0, 0);
    for seed in 0..150 {
        let graph = random_program(seed, 50);
        let family = seed as usize % FAMILIES.len();
        let chip = shrunken(FAMILIES[family], ONCHIP_BYTES[family]);
        let modes = [Fusion::None, Fusion::Greedy, Fusion::GreedyAll, Fusion::Saturate];
        let [none, greedy, greedy_all, saturate] = modes.map(|fusion| {
            let (schedule, context) = (scheduled(&graph, &chip, fusion), format!("seed {seed}, {fusion}"));
            tiles += assert_runs_as_reported(&graph, &schedule, &context);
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
    assert!(2 * tiles > 3 * kernels && wins > 10, "too easy: {tiles} tiles in {kernels} kernels, and {wins} wins");
}

#[test]
fn compiling_twice_gives_the_same_schedule() {
    let (graph, chip) = (random_program(7, 300), shrunken("h100", 4 << 10));
    let [first, second] = [(); 2].map(|()| format!("{:?}", scheduled(&graph, &chip, Fusion::Saturate).kernels()));
    assert_eq!(first, second);
}
