//! The random programs of the property tests.

use std::ops::Range;
use std::panic::catch_unwind;

use fusewright::graph::Graph;
use fusewright::graph::testing::{random_arguments, random_program};
use itertools::Itertools;

use crate::tangle::tangled_program;
use crate::{Build, is_thorough};

#[test]
fn random_programs_give_the_interpreters_values() {
    check(0..if is_thorough() { 300 } else { 36 }, |seed| random_program(seed, 40), Build::numbered);
}

#[test]
fn random_programs_pass_the_sanitisers() {
    let seeds = 1000..if is_thorough() { 1060 } else { 1012 };
    check(seeds, |seed| random_program(seed, 40), |seed| Build::numbered(seed).sanitised());
}

#[test]
fn loops_states_and_results_may_share_memory() {
    check(0..if is_thorough() { 60 } else { 18 }, tangled_program, |seed| Build::numbered(seed).sanitised());
}

fn check(seeds: Range<u64>, program: fn(u64) -> Graph, build: fn(u64) -> Build) {
    let run = |seed| {
        let graph = program(seed);
        build(seed).check(&graph, &random_arguments(&graph, seed), &format!("seed {seed}"));
    };
    assert_eq!(seeds.filter(|&seed| catch_unwind(|| run(seed)).is_err()).collect_vec(), [0; 0], "the seeds that fail");
}
