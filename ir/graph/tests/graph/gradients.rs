//! Gradients against finite differences, in `f64`.

use std::collections::BTreeSet;
use std::sync::Arc;

use fusewright_graph::testing::{random_arguments, random_program};
use fusewright_graph::{
    BinaryOp, DType, Graph, Id, Op, Padding, Reducer, Region, Role, ScalarOp, Source, Tensor, TensorType, Window,
    interpret,
};
use itertools::Itertools;

const STEP: f64 = 1e-6;

#[test]
fn random_programs_agree_with_finite_differences() {
    let (mut compared, mut ops) = (0, BTreeSet::new());
    for seed in 0..600 {
        let Some(graph) = in_f64(&random_program(seed, 30)) else { continue };
        if agrees(&graph, seed) {
            compared += 1;
            ops.extend(graph.ids().map(|id| graph[id].op.name()));
        }
    }
    let wanted = [
        "conv",
        "conditional",
        "cumulative",
        "dot",
        "gather",
        "loop",
        "pad",
        "reduce_window",
        "scatter",
        "sort",
        "update",
    ];
    assert!(compared > 400 && wanted.iter().all(|op| ops.contains(op)), "too easy: {compared} programs of {ops:?}");
}

#[test]
fn every_fold_agrees_with_finite_differences() {
    let window = Window { size: 3, stride: 2, dilation: 2, padding: Padding { low: 2, high: 1, interior: 1 } };
    for reducer in [Reducer::Sum, Reducer::Product, Reducer::Max, Reducer::Min] {
        let mut combine = Graph::default();
        let scalars = [0; 2].map(|_| parameter(&mut combine, DType::F64, &[]));
        let total = push(&mut combine, Op::Map(ScalarOp::Binary(reducer.binary())), &scalars);
        combine.output(total);
        let scatter = Op::Scatter { axes: [0][..].into(), reducer: Some(reducer) };
        let folds = [
            (Op::Reduce { reducer, axes: [1][..].into() }, &[0][..]),
            (Op::ReduceWindow { reducer, windows: vec![window; 2] }, &[0]),
            (Op::Cumulative { reducer, axis: 0 }, &[0]),
            (Op::ReduceWith { windows: vec![window, Window::UNIT], combine: combine.into() }, &[0, 1]),
            (scatter, &[0, 2, 3]),
            (Op::Pad(vec![window.padding, Padding { low: -1, high: 2, interior: 0 }]), &[0, 1]),
        ];
        for (op, operands) in folds {
            let mut graph = Graph::default();
            let types = [(DType::F64, &[5, 6][..]), (DType::F64, &[]), (DType::F64, &[7, 2, 6]), (DType::I32, &[7])];
            let parameters = types.map(|(dtype, shape)| parameter(&mut graph, dtype, shape));
            let result = push(&mut graph, op.clone(), &operands.iter().map(|&at| parameters[at]).collect_vec());
            graph.output(result);
            assert!(agrees(&graph, 1), "{op:?}");
        }
    }
}

/// Asserts that both ways to a gradient give the slope in a random direction, unless the program has a kink there.
/// Returns whether it had none.
fn agrees(program: &Graph, seed: u64) -> bool {
    let (graph, arguments) = (with_one_loss(program), random_arguments(program, seed));
    let floats = arguments.iter().positions(|it| it.ty().dtype.is_float()).collect_vec();
    let directions = random_arguments(program, !seed);
    let loss_at = |step: f64| {
        let moved = |(x, direction): (&Tensor, &Tensor)| match x.ty().dtype.is_float() {
            true => {
                Tensor::from_f64(x.ty().clone(), x.to_f64().iter().zip(direction.to_f64()).map(|(x, d)| x + step * d))
            }
            false => x.clone(),
        };
        interpret(&graph, &arguments.iter().zip(&directions).map(moved).collect_vec()).unwrap()[0].to_f64()[0]
    };
    let [before, at, after] = [-STEP, 0.0, STEP].map(loss_at);
    let (slope, slack) = ((after - before) / (2.0 * STEP), 1e-4 * (1.0 + at.abs() + (after - before).abs() / STEP));
    // A step that the program takes exactly at its arguments is as steep on both sides.
    let is_smooth = (after - 2.0 * at + before).abs() / STEP < slack && slope.abs() < 1e4;
    if !is_smooth {
        return false;
    }
    let (mut appended, wrt) = (graph.clone(), floats.iter().map(|&at| graph.parameters()[at].id).collect_vec());
    let Ok(gradients) = appended.gradient(graph.outputs()[0].value, &wrt) else { return false };
    gradients.into_iter().for_each(|gradient| appended.output(gradient));
    for backward in [appended, graph.with_gradients(|_, loss| Ok(loss)).unwrap()] {
        let results = interpret(&backward, &arguments).unwrap();
        let along = |(gradient, &at): (&Tensor, &usize)| {
            assert_eq!(gradient.ty(), arguments[at].ty(), "seed {seed}");
            gradient.to_f64().iter().zip(directions[at].to_f64()).map(|(g, d)| g * d).sum::<f64>()
        };
        let derived: f64 = results[1..].iter().zip_eq(&floats).map(along).sum();
        assert!((derived - slope).abs() < slack, "seed {seed}: {derived}, and {slope} by differences");
    }
    true
}

/// A randomly weighted sum of every floating-point output.
fn with_one_loss(program: &Graph) -> Graph {
    let mut graph = program.clone();
    graph.clear_outputs();
    let mut loss = push(&mut graph, Op::Constant(Tensor::from_f64(TensorType::scalar(DType::F64), [0.0])), &[]);
    for (output, seed) in program.outputs().iter().map(|it| it.value).zip(0..) {
        let ty = &program[output].ty;
        if ty.dtype.is_float() {
            let weights = push(&mut graph, Op::Constant(Tensor::random(ty.clone(), seed, 1.0)), &[]);
            let terms = push(&mut graph, Op::Map(ScalarOp::Binary(BinaryOp::Mul)), &[output, weights]);
            let sum = push(&mut graph, Op::Reduce { reducer: Reducer::Sum, axes: (0..ty.rank()).collect() }, &[terms]);
            loss = push(&mut graph, Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[loss, sum]);
        }
    }
    graph.output(loss);
    graph
}

/// The same program with every float widened, unless it reads their bits.
fn in_f64(graph: &Graph) -> Option<Graph> {
    let widen = |dtype: &mut DType| *dtype = if dtype.is_float() { DType::F64 } else { *dtype };
    let inside = |region: &mut Region| in_f64(region).map(|wide| *region = Arc::new(wide));
    let mut wide = Graph::default();
    for id in graph.ids() {
        let (mut op, mut ty) = (graph[id].op.clone(), graph[id].ty.clone());
        widen(&mut ty.dtype);
        match &mut op {
            Op::Parameter(_) => {
                parameter(&mut wide, ty.dtype, &ty.shape);
                continue;
            }
            Op::Constant(tensor) => *tensor = tensor.convert(ty.dtype),
            Op::Iota { ty: TensorType { dtype, .. }, .. } | Op::Map(ScalarOp::Convert(dtype)) => widen(dtype),
            Op::Dot(dot) => widen(&mut dot.dtype),
            Op::Conv(conv) => widen(&mut conv.dtype),
            Op::Sort { before: region, .. } | Op::ReduceWith { combine: region, .. } => inside(region)?,
            Op::Loop { condition, body, .. } => [condition, body].into_iter().try_for_each(inside)?,
            Op::Conditional(branches) => branches.iter_mut().try_for_each(inside)?,
            _ => {}
        }
        wide.push(op, &graph[id].operands, Source::default()).ok()?;
    }
    graph.outputs().iter().for_each(|output| wide.output(output.value));
    Some(wide)
}

fn parameter(graph: &mut Graph, dtype: DType, shape: &[usize]) -> Id {
    graph.parameter("", Role::Input, TensorType::new(dtype, shape), Source::default()).unwrap()
}

fn push(graph: &mut Graph, op: Op, operands: &[Id]) -> Id {
    graph.push(op, operands, Source::default()).unwrap()
}
