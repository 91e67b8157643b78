//! Whole graphs: regions, arguments and limits.

use std::sync::Arc;

use fusewright_graph::{
    BinaryOp, CompareOp, DType, Graph, Id, Op, Padding, Region, Role, ScalarOp, Source, Tensor, TensorType, UnaryOp,
    Window, check_memory, evaluate, interpret,
};
use itertools::Itertools;

use crate::{dims, ints, run, tensor};

const ADD: Op = Op::Map(ScalarOp::Binary(BinaryOp::Add));
const LESS: Op = Op::Map(ScalarOp::Compare(CompareOp::Lt));
const NEG: Op = Op::Map(ScalarOp::Unary(UnaryOp::Neg));

/// A graph of scalar parameters.
fn region(dtypes: &[DType], body: impl FnOnce(&mut Graph, &[Id]) -> Vec<Id>) -> Region {
    let mut graph = Graph::default();
    let declare = |&dtype| graph.parameter("x", Role::Input, TensorType::scalar(dtype), Source::default()).unwrap();
    let parameters = dtypes.iter().map(declare).collect_vec();
    body(&mut graph, &parameters).into_iter().for_each(|result| graph.output(result));
    Arc::new(graph)
}

fn push(graph: &mut Graph, op: Op, operands: &[Id]) -> Id {
    graph.push(op, operands, Source::new("model.fw:3")).unwrap()
}

/// Steps `(a, b)` to `(b, a + b)` while `a < 50`.
fn fibonacci(trips: Option<u64>) -> Region {
    let pair = [DType::I32; 2];
    let condition = region(&pair, |graph, x| {
        let end = push(graph, Op::Constant(ints(&[], &[50])), &[]);
        vec![push(graph, LESS, &[x[0], end])]
    });
    let body = region(&pair, |graph, x| vec![x[1], push(graph, ADD, x)]);
    region(&pair, |graph, x| graph.push_all(Op::Loop { condition, body, trips }, x, Source::new("fib.fw:2")).unwrap())
}

fn refusal(graph: &Graph, arguments: &[Tensor]) -> String {
    interpret(graph, arguments).unwrap_err().to_string()
}

#[test]
fn a_general_reduction_takes_its_taps_in_order_and_pads_with_its_initial_value() {
    let digits = region(&[DType::I32; 2], |graph, x| {
        let ten = push(graph, Op::Constant(ints(&[], &[10])), &[]);
        let shifted = push(graph, Op::Map(ScalarOp::Binary(BinaryOp::Mul)), &[x[0], ten]);
        vec![push(graph, ADD, &[shifted, x[1]])]
    });
    let padding = Padding { low: 1, ..Padding::default() };
    let op = Op::ReduceWith { windows: vec![Window { size: 2, padding, ..Window::UNIT }], combine: digits };
    assert_eq!(evaluate(&op, &[&ints(&[3], &[1, 2, 3]), &ints(&[], &[9])]).unwrap(), [ints(&[3], &[991, 912, 923])]);
}

#[test]
fn a_loop_carries_its_values() {
    let results = interpret(&fibonacci(None), &[ints(&[], &[0]), ints(&[], &[1])]).unwrap();
    assert_eq!(results, [ints(&[], &[55]), ints(&[], &[89])]);
}

#[test]
fn a_count_of_trips_that_the_condition_contradicts_does_not_run() {
    let message = refusal(&fibonacci(Some(2)), &[ints(&[], &[0]), ints(&[], &[1])]);
    assert!(message.starts_with("a loop says `trips=2`, but its condition gives 10"), "{message}");
}

#[test]
fn an_endless_or_overlong_loop_is_refused() {
    let message = "a loop at fib.fw:2 exceeds the interpreter's limit of 1000000 trips in one run; check that it ends";
    assert_eq!(refusal(&fibonacci(None), &[ints(&[], &[0]), ints(&[], &[0])]), message);
    assert_eq!(refusal(&fibonacci(Some(1 << 40)), &[ints(&[], &[0]), ints(&[], &[1])]), message);
}

#[test]
fn a_choice_out_of_range_takes_the_last_branch() {
    let branches = vec![region(&[DType::I32], |_, x| x.to_vec()), region(&[DType::I32], |g, x| vec![push(g, NEG, x)])];
    let choose = |choice| run(Op::Conditional(branches.clone()), &[&ints(&[], &[choice]), &ints(&[], &[5])]).to_f64();
    assert_eq!([0, 1, 2, -1].map(choose), [[5.0], [-5.0], [-5.0], [-5.0]]);
}

#[test]
fn a_sort_is_stable_under_any_comparator() {
    let (keys, labels) = (ints(&[3, 2], &[2, 7, 1, 7, 2, 3]), ints(&[3, 2], &[0, 1, 2, 3, 4, 5]));
    let plain = region(&[DType::I32; 4], |graph, x| vec![push(graph, LESS, &x[..2])]);
    let opaque = region(&[DType::I32; 4], |graph, x| {
        let first = push(graph, Op::Barrier, &x[..1]);
        vec![push(graph, LESS, &[first, x[1]])]
    });
    for before in [plain, opaque] {
        let sorted = evaluate(&Op::Sort { axis: 0, before }, &[&keys, &labels]).unwrap();
        assert_eq!(sorted, [ints(&[3, 2], &[1, 3, 2, 7, 2, 7]), ints(&[3, 2], &[2, 5, 0, 1, 4, 3])]);
    }
}

#[test]
fn an_inconsistent_order_still_permutes() {
    let values = (0..200).map(|i| if i % 3 == 0 { f64::NAN } else { f64::from(i * 37 % 101) }).collect_vec();
    let before = region(&[DType::F32; 2], |graph, x| vec![push(graph, LESS, x)]);
    let bag = |x: &Tensor| x.iter().map(|element| element.as_int()).sorted().collect_vec();
    for x in [tensor(DType::F32, &[200], &values), tensor(DType::F32, &[0, 2], &values[..0])] {
        assert_eq!(bag(&run(Op::Sort { axis: 0, before: before.clone() }, &[&x])), bag(&x));
    }
}

#[test]
fn arguments_are_checked() {
    let identity = region(&[DType::F32], |_, x| x.to_vec());
    assert_eq!(refusal(&identity, &[]), "the program takes 1 arguments, not 0");
    assert_eq!(refusal(&identity, &[ints(&[1], &[0])]), "`x` must be f32[], not i32[1]");
}

#[test]
fn memory_counts_only_live_values() {
    let chain = |keep_all: bool| {
        region(&[DType::F32], |graph, x| {
            let mut values = vec![push(graph, Op::Broadcast { shape: dims(&[1 << 28]), axes: dims(&[]) }, x)];
            for link in 0..8 {
                values.push(push(graph, NEG, &[values[link]]));
            }
            values.split_off(if keep_all { 0 } else { 8 })
        })
    };
    assert_eq!(check_memory(&chain(false)), Ok(()));
    assert_eq!(
        refusal(&chain(true), &[tensor(DType::F32, &[], &[0])]),
        "with f32[268435456] at model.fw:3 the program exceeds the interpreter's limit of 2^30 elements held at once; \
         run it at a smaller size"
    );
    let huge = Op::Iota { ty: TensorType::new(DType::I8, &[1 << 40]), axis: 0 };
    assert!(evaluate(&huge, &[]).unwrap_err().to_string().contains("limit"));
}
