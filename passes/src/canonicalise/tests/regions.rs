//! Loops and conditionals.

use std::sync::Arc;

use fusewright_graph::{BinaryOp, CompareOp, DType, Graph, Id, Op, Region, ScalarOp};

use super::{Sketch, checked, formula};

/// A region over an empty tensor, a table, a block and a position.
fn region(build: impl FnOnce(&Sketch, [Id; 4]) -> Id) -> Region {
    Arc::new(Sketch::of(|s| build(s, carried(s))))
}

fn carried(s: &Sketch) -> [Id; 4] {
    [s.input("e", &[0]), s.input("table", &[4]), s.input("block", &[2]), s.index()]
}

fn step() -> Region {
    region(|s, [empty, table, block, i]| {
        s.output(s.neg(empty));
        s.output(s.push(Op::Update([0][..].into()), &[s.reshape(table, &[4]), block, i]));
        s.output(block);
        s.binary(BinaryOp::Add, i, s.constant(DType::I32, &[], &[1.0]))
    })
}

fn region_formulas(graph: &Graph) -> Vec<String> {
    graph.ids().flat_map(|id| graph[id].op.regions()).map(|region| formula(region)).collect()
}

#[test]
fn a_loop_drops_empty_values_and_overwrites_the_others() {
    let below = Op::Map(ScalarOp::Compare(CompareOp::Lt));
    let condition = region(|s, [.., i]| s.push(below, &[i, s.constant(DType::I32, &[], &[9.0])]));
    let graph = Sketch::of(|s| {
        let first = s.output(s.push(Op::Loop { condition, body: step(), trips: None }, &carried(s)));
        s.output(s.push(Op::Result(3), &[first]));
        s.update(s.push(Op::Result(1), &[first]))
    });
    let canonical = checked(&graph, "loop").0;
    assert_eq!(formula(&canonical), "[]; result(loop(table, block, i)); update(loop(table, block, i), new, i)");
    assert_eq!(region_formulas(&canonical), ["compare(i, 9)", "update(table, block, i); block; add(i, 1)"]);
}

#[test]
fn a_branch_does_not_own_its_parameters() {
    let graph = Sketch::of(|s| {
        let [empty, table, block, i] = carried(s);
        s.push(Op::Result(1), &[s.push(Op::Conditional(vec![step()]), &[i, empty, table, block, i])])
    });
    assert_eq!(region_formulas(&checked(&graph, "branch").0), ["update(copy(table), block, i); block; add(i, 1)"]);
}
