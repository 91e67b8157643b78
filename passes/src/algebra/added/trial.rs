//! Tries a rule on seeded random tensors.
//!
//! Floats are compared in `f64`, where rounding hides no mistake and makes none. The run in the written types says
//! whether every rounding is kept, and how far rounding alone moves each element.

use fusewright_graph::{BinaryOp, DType, Graph, Id, Op, RunError, ScalarOp, Tensor, TensorType, interpret};
use itertools::{Itertools, izip};

use super::equation::Equation;
use super::shrink::{effort, shrunken};
use super::{AlgebraicRule, RefusedRule};
use crate::algebra::rules::is_computed_in;

/// The most [`effort`] of one run.
const EFFORT: u64 = 1 << 23;

/// Small tensors are drawn again, until the sides have been compared at this many elements for each kind of draw.
const ELEMENTS: usize = 128;

/// From a number between -1 and 1 to an element.
type Draw = fn(f64) -> f64;

/// Whole numbers give zeros, ties and a counter-example that is easy to read.
const MODERATE: [Draw; 6] =
    [|u| (3.0 * u).round() + 0.0, |u| u, |u| 2.0 * u.abs(), |u| -2.0 * u.abs(), |u| u / 64.0, |u| 10.0 * u];

/// These find a bound that is dropped. Overflow here is no mistake.
const LARGE: [Draw; 2] = [|u| 100.0 * u, |u| 1e4 * u];

/// Times a literal that the rule compares with, this lands on it and on both its sides.
const AROUND: Draw = |u| (2.0 * u).round() + 0.0;

/// Only a rule that keeps every rounding is expected to survive these.
const EXTREME: Draw = |u| {
    const SPECIAL: [f64; 8] = [0.0, f64::INFINITY, f64::NAN, 6e4, 3e38, 1e308, 1e-7, 1e-44];
    SPECIAL.get((u.abs() * 12.0) as usize).map_or(u, |special| special.copysign(u))
};

/// How a rule passed.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    /// Whether the sides were equal throughout, but for the sign of a zero.
    pub exact: bool,
    /// Whether the right side gave a number where the left had none, as in `x / x => 1`.
    pub fills_gaps: bool,
}

/// Tries an equation that has a right side, at smaller shapes if it is large.
pub(super) fn judge(rule: &dyn AlgebraicRule, equation: &Equation) -> Result<Verdict, RefusedRule> {
    let (graph, types) = (&equation.graph, equation.types());
    if !equation.is_well_typed() {
        let [left, right] = [0, 1].map(|side| &graph[graph.outputs()[side].value].ty);
        return Err(RefusedRule::new(
            rule,
            format!("is wrong: with {types}, its left side is {left} and its right {right}"),
        ));
    }
    let smaller = shrunken(rule, equation);
    let equation = smaller.as_ref().unwrap_or(equation);
    let untried = |why: &str| RefusedRule::new(rule, format!("cannot be tried with {types}: {why}"));
    if effort(&equation.graph) > EFFORT {
        return Err(untried("that is too large to interpret, and it admits no shapes that are small enough"));
    }
    match Trial::new(equation).run().map_err(|cause| untried(&cause.to_string()))? {
        Outcome::Passed(verdict) => Ok(verdict),
        Outcome::Refuted(example) => Err(RefusedRule::new(rule, format!("is wrong: {example}"))),
        Outcome::Undefined => Err(untried("its left side gave no number on any random tensor")),
    }
}

enum Outcome {
    Passed(Verdict),
    Refuted(String),
    Undefined,
}

struct Trial<'a> {
    equation: &'a Equation,
    widened: Option<Graph>,
    /// Relative to an element and its tensor. It covers literals, which are rounded to the written types.
    tolerance: f64,
}

impl<'a> Trial<'a> {
    fn new(equation: &'a Equation) -> Self {
        let graph = &equation.graph;
        let in_left = graph.needed([equation.left], |_| false);
        let dtypes = graph.ids().filter(|id| in_left[id.index()]).map(|id| graph[id].ty.dtype);
        // A type that only the right side has is not widened, so a rule that narrows is found out.
        let floats = dtypes.filter(|&dtype| is_computed_in(dtype)).unique().collect_vec();
        let tolerance = |dtype: &DType| match dtype {
            DType::BF16 => 3e-2,
            DType::F16 => 4e-3,
            _ => 2e-5,
        };
        Self { equation, widened: widened(graph, &floats), tolerance: floats.iter().map(tolerance).fold(0.0, f64::max) }
    }

    fn run(&self) -> Result<Outcome, RunError> {
        let ty = &self.equation.graph[self.equation.left].ty;
        let repeats = ELEMENTS.div_ceil(ty.elements().max(1)).min(16);
        let (mut verdict, mut is_defined) = (Verdict { exact: true, fills_gaps: false }, false);
        let large =
            LARGE.map(|draw| (draw, 1.0)).into_iter().chain(bounds(&self.equation.graph).map(|it| (AROUND, it)));
        // Literals of 16 bits are too coarse for large arguments.
        let large = large.filter(|_| self.tolerance < 1e-3).map(|(draw, scale)| (draw, scale, true));
        let draws = MODERATE.map(|draw| (draw, 1.0, false)).into_iter().chain(large).cartesian_product(0..repeats);
        for (seed, ((draw, scale, may_overflow), _)) in draws.enumerate() {
            let arguments = self.arguments(|u| scale * draw(u), seed);
            let written = interpret(&self.equation.graph, &arguments)?;
            verdict.exact &= are_equal(&written);
            let wide = self.widened.as_ref().map(|graph| interpret_converted(graph, &arguments)).transpose()?;
            let [left, right] = [0, 1].map(|side| wide.as_ref().unwrap_or(&written)[side].to_f64());
            let finite = left.iter().filter(|x| x.is_finite()).map(|x| x.abs()).sorted_by(f64::total_cmp).collect_vec();
            let typical = finite.get(finite.len() / 2).map_or(1.0, |median| median.max(1.0));
            is_defined |= !finite.is_empty();
            for (index, (&x, &y, p, q)) in izip!(&left, &right, written[0].to_f64(), written[1].to_f64()).enumerate() {
                verdict.fills_gaps |= !may_overflow && x.is_nan() && !y.is_nan();
                let noise = 4.0 * ((p - x).abs() + (q - y).abs());
                let slack = if ty.dtype.is_float() { self.tolerance * (x.abs() + typical) } else { 0.0 };
                // A comparison with a NaN is false, so an element that overflows in its written type proves nothing.
                if x.is_finite() && if y.is_finite() { (x - y).abs() > slack + noise } else { !may_overflow } {
                    return Ok(Outcome::Refuted(self.counter_example(&arguments, index, x, y)));
                }
            }
        }
        for seed in 0..repeats {
            verdict.exact =
                verdict.exact && are_equal(&interpret(&self.equation.graph, &self.arguments(EXTREME, seed))?);
        }
        Ok(if is_defined { Outcome::Passed(verdict) } else { Outcome::Undefined })
    }

    fn arguments(&self, draw: impl Fn(f64) -> f64, seed: usize) -> Vec<Tensor> {
        let argument = |(position, ty): (usize, TensorType)| {
            let uniform = Tensor::random(ty.with_dtype(DType::F64), (seed as u64) << 32 | position as u64, 1.0);
            let is_bool = ty.dtype == DType::Bool;
            let element = |u: f64| if is_bool { f64::from(u > 0.0) } else { draw(u) };
            Tensor::from_f64(ty, uniform.to_f64().into_iter().map(element))
        };
        self.equation.variables().into_iter().map(|variable| variable.ty).enumerate().map(argument).collect()
    }

    /// An element-wise rule needs only one element of each variable.
    fn counter_example(&self, arguments: &[Tensor], index: usize, left: f64, right: f64) -> String {
        const SHOWN: usize = 16;
        let graph = &self.equation.graph;
        let shape = &graph[self.equation.left].ty.shape;
        let is_elementwise = graph.ids().all(|id| match &graph[id].op {
            Op::Parameter(_) => graph[id].ty.shape == *shape,
            Op::Broadcast { axes, .. } => axes.is_empty(),
            Op::Constant(tensor) => tensor.ty().rank() == 0,
            op => matches!(op, Op::Map(_)),
        });
        let show = |(parameter, argument): (&fusewright_graph::Parameter, &Tensor)| {
            let (name, values) = (&parameter.name, argument.to_f64());
            if is_elementwise {
                return format!("{name} = {} ({})", values[index] as f32, argument.ty().dtype);
            }
            let (shown, rest) =
                (values.iter().take(SHOWN).map(|&x| x as f32), if values.len() > SHOWN { ", ..." } else { "" });
            format!("{name}: {} = [{}{rest}]", argument.ty(), shown.format(", "))
        };
        let given = graph.parameters().iter().zip(arguments).map(show).join(", ");
        let element = if is_elementwise { String::new() } else { format!(" in element {index}") };
        format!("its left side gives {} and its right {}{element} for {given}", left as f32, right as f32)
    }
}

/// The finite literals with which something is compared, or to which it is clamped.
fn bounds(graph: &Graph) -> impl Iterator<Item = f64> {
    let compares = |id: &Id| {
        matches!(graph[*id].op, Op::Map(ScalarOp::Compare(_) | ScalarOp::Binary(BinaryOp::Max | BinaryOp::Min)))
    };
    let literal = |&id: &Id| {
        let id = if matches!(graph[id].op, Op::Broadcast { .. }) { graph[id].operands[0] } else { id };
        let Op::Constant(tensor) = &graph[id].op else { return None };
        tensor.to_f64().first().copied().filter(|bound| bound.is_normal())
    };
    graph.ids().filter(compares).flat_map(|id| &graph[id].operands).filter_map(literal).unique_by(|it| it.to_bits())
}

fn are_equal(sides: &[Tensor]) -> bool {
    let is_same = |(x, y): (f64, f64)| x == y || x.is_nan() && y.is_nan();
    sides[0] == sides[1]
        || sides[0].ty().dtype.is_float() && sides[0].to_f64().into_iter().zip(sides[1].to_f64()).all(is_same)
}

fn interpret_converted(graph: &Graph, arguments: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
    let converted =
        graph.parameters().iter().zip(arguments).map(|(it, argument)| argument.convert(graph[it.id].ty.dtype));
    interpret(graph, &converted.collect_vec())
}

/// The graph with `f64` in the place of some types, unless an op depends on their width, as a bitcast or a sort does.
fn widened(graph: &Graph, narrow: &[DType]) -> Option<Graph> {
    let wide = |dtype| if narrow.contains(&dtype) { DType::F64 } else { dtype };
    let mut copy = Graph::default();
    for id in graph.ids() {
        let (node, source) = (&graph[id], graph.source(id).clone());
        let (mut op, ty) = (node.op.clone(), node.ty.with_dtype(wide(node.ty.dtype)));
        match &mut op {
            Op::Constant(tensor) => *tensor = tensor.convert(ty.dtype),
            Op::Iota { ty: TensorType { dtype, .. }, .. } | Op::Map(ScalarOp::Convert(dtype)) => *dtype = ty.dtype,
            Op::Dot(dot) => dot.dtype = ty.dtype,
            Op::Conv(conv) => conv.dtype = ty.dtype,
            Op::Map(ScalarOp::Bitcast(_)) => return None,
            _ => {}
        }
        // Each node keeps its id.
        let _: Id = match graph.role(id) {
            Some(role) => copy.parameter("", role, ty, source).ok()?,
            None => copy.push(op, &node.operands, source).ok()?,
        };
    }
    graph.outputs().iter().for_each(|output| copy.output(output.value));
    Some(copy)
}
