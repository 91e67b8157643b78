//! What other crates' property tests assume of random programs.

use std::collections::HashSet;
use std::mem::discriminant;

use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{DType, interpret};

use crate::{ints, tensor};

#[test]
fn programs_are_tame_and_reach_every_op() {
    let mut kinds = HashSet::new();
    for seed in 0..1000 {
        let graph = random_program(seed, 40);
        kinds.extend(graph.ids().map(|id| discriminant(&graph[id].op)));
        let results = interpret(&graph, &random_arguments(&graph, seed)).unwrap();
        assert!(!results.is_empty(), "seed {seed}");
        for value in results.iter().flat_map(|result| result.to_f64()) {
            assert!(value.abs() < 1e4, "seed {seed} gives {value}");
        }
    }
    assert_eq!(kinds.len(), 25);
}

#[test]
fn a_seed_fixes_the_program() {
    assert_eq!(random_program(1, 30), random_program(1, 30));
    assert_ne!(random_program(1, 30), random_program(2, 30));
}

#[test]
fn rounding_errors_and_equal_specials_are_close() {
    let values = |x: f64| [tensor(DType::F32, &[3], &[x, f64::NAN, f64::INFINITY])];
    assert_close(&values(1.00001), &values(1.0), "rounding");
}

#[test]
#[should_panic(expected = "element 1 of result 0")]
fn an_infinity_does_not_widen_the_tolerance() {
    let values = |x: f64| [tensor(DType::F32, &[2], &[f64::INFINITY, x])];
    assert_close(&values(1.01), &values(1.0), "floats");
}

#[test]
#[should_panic(expected = "is 1000001, not 1000000")]
fn integers_must_be_equal() {
    assert_close(&[ints(&[], &[1_000_001])], &[ints(&[], &[1_000_000])], "integers");
}
