//! Models whose repeated block is solved once.

use fusewright_passes::Fusion;
use itertools::Itertools;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled, shrunken};

/// A mask that all layers share, a cache that each updates, and other work before and after.
const DECODER: &str = "fn main(x: f32[6, 20], at: i32) {
    let visible = iota(9) <= at;
    x = tanh(x);
    for layer in 0..11 {
        weight q: f32[20, 20];
        weight k: f32[20, 20];
        state keys: f32[9, 20];
        let y = rms_norm(x) / 4;
        keys = update(keys, y @ k, [at, 0]);
        x += softmax(where(visible, y @ q @ keys.T, -inf)) @ keys;
    }
    return sum(x, axis=1);
}";

#[test]
fn every_copy_computes_its_own_layer_with_the_same_kernels() {
    let graph = lower(DECODER, &Default::default());
    for (name, fusion) in FAMILIES.into_iter().cartesian_product([Fusion::None, Fusion::Saturate]) {
        let schedule = scheduled(&graph, &shrunken(name, 64 << 10), fusion);
        assert_runs_as_reported(&graph, &schedule, name);
        let most_alike = schedule.kernels().iter().counts_by(|kernel| (&kernel.ops, kernel.tile())).into_values().max();
        // Off the GPU, layers this small fuse across their boundaries.
        assert!(most_alike >= Some(8) || name != "h100" && fusion == Fusion::Saturate, "{name}, {fusion}");
    }
}
