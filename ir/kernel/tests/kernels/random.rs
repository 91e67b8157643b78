//! Random sets of ops from random programs.

use std::collections::BTreeSet;

use fastrand::Rng;
use fusewright_graph::testing::{random_arguments, random_program};
use fusewright_graph::{Graph, Id};
use fusewright_kernel::{Kernel, is_fusible};

use crate::harness::{Trial, all_values};

#[test]
fn random_kernels_match_the_interpreter_and_their_count() {
    let (mut built, mut online, mut skipping, mut split, mut lighter) = (0, 0, 0, 0, 0);
    for seed in 0..600 {
        let graph = &random_program(seed, 40);
        let values = &all_values(graph, &random_arguments(graph, seed));
        let rng = &mut Rng::with_seed(seed);
        for attempt in 0..8 {
            let (ops, roots) = random_ops(graph, rng);
            let Ok(kernel) = &Kernel::build(graph, &ops, &roots) else { continue };
            let trial = Trial { graph, values, kernel, roots: &roots, name: &format!("seed {seed}, set {attempt}") };
            // A result of 32 bits is held too closely to lose a rounding to 16.
            let is_half = |id: &Id| graph[*id].ty.dtype.bits() == 16;
            let shows_roundings = ops.iter().any(is_half) && !roots.iter().all(is_half);
            for body in [Some(kernel.body.clone()), kernel.body.online()].into_iter().flatten() {
                let skips = body.clone().skipping_masked_tiles();
                built += 1;
                online += usize::from(body != kernel.body);
                skipping += usize::from(skips != body);
                trial.run(&skips, false, rng);
                let lightened = skips.lightened();
                if lightened != skips && !shows_roundings {
                    lighter += 1;
                    trial.run(&lightened, rng.bool(), rng);
                }
                split += usize::from(trial.run(&skips, true, rng));
            }
        }
    }
    let reached = [built, online, skipping, split, lighter];
    assert!(built > 3000 && reached.iter().all(|&kind| kind > 50), "too few of some kind of kernel: {reached:?}");
}

/// One to three roots, and a random part of what they depend on.
fn random_ops(graph: &Graph, rng: &mut Rng) -> (Vec<Id>, Vec<Id>) {
    let fusible: Vec<_> = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect();
    let roots: BTreeSet<_> = (0..[1, 1, 2, 3][rng.usize(..4)]).filter_map(|_| rng.choice(&fusible).copied()).collect();
    let (mut ops, greed) = (roots.clone(), rng.u8(6..=11));
    for &id in fusible.iter().rev() {
        let is_read = ops.iter().any(|&user| graph[user].operands.contains(&id));
        if is_read && rng.u8(..10) < greed {
            ops.insert(id);
        }
    }
    (ops.into_iter().collect(), roots.into_iter().collect())
}
