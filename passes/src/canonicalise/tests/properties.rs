//! Whole programs: random ones, and one that is very deep.

use fusewright_graph::testing::random_program;
use fusewright_graph::{BinaryOp, DType};

use super::{Sketch, checked};
use crate::canonicalise::{canonicalise, hoist};

#[test]
fn random_programs_keep_their_values() {
    let hoists = |&seed: &u64| !checked(&random_program(seed, 50), &format!("seed {seed}")).1.load.outputs().is_empty();
    assert!((0..1000).filter(hoists).count() > 50);
}

#[test]
fn depth_takes_no_stack() {
    let graph = Sketch::of(|s| {
        (0..20_000).fold(s.weight("w", &[2, 3]), |x, _| {
            let same =
                s.binary(BinaryOp::Mul, s.reshape(s.reshape(x, &[6]), &[2, 3]), s.splat(DType::F32, &[2, 3], 1.0));
            s.neg(same)
        })
    });
    let hoisted = hoist(&canonicalise(&graph).unwrap());
    assert_eq!([hoisted.load.len(), hoisted.run.len()], [20_001, 2]);
}
