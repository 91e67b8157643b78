//! Whole programs: random ones, and one that is very deep.

use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{BinaryOp, DType, interpret};

use super::{Sketch, checked};
use crate::Rules;
use crate::canonicalise::{canonicalise, canonicalise_by, hoist, rule_names};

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

#[test]
fn each_named_rule_can_be_switched_off() {
    let graphs = (0..150).map(|seed| random_program(seed, 50)).collect::<Vec<_>>();
    let mut changed = 0;
    for name in rule_names() {
        let mut rules = Rules::default();
        rules.disable(name);
        for graph in &graphs {
            let without = canonicalise_by(graph, &rules).unwrap();
            if without != canonicalise(graph).unwrap() {
                let arguments = random_arguments(graph, 0);
                assert_close(&interpret(&without, &arguments).unwrap(), &interpret(graph, &arguments).unwrap(), name);
                changed += 1;
            }
        }
    }
    assert!(changed > 50, "too easy: {changed} programs changed");
}
