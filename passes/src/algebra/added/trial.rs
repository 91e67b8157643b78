//! Tries a rule on seeded random tensors.
//!
//! The run in [`f64`](super::widened) says whether the sides are equal. The run in the written types says whether every
//! rounding is kept, and whether the right side overflows.

use fusewright_graph::{DType, Op, RunError, Tensor, TensorType, evaluate, interpret};
use itertools::{Itertools, iproduct};

use super::RefusedRule;
use super::draws::Draw;
use super::equation::Equation;
use super::run::{Gap, Run, SAFETY};
use super::schema::{RuleSchema, describe};
use super::shrink::{effort, shapes_to_try};
use super::widened::{Jitter, Widened};

/// The most [`effort`] of one run.
const EFFORT: u64 = 1 << 24;

/// Shapes that take more are tried only where they match.
const EFFORT_WHEN_READ: u64 = 1 << 20;

/// Large tensors get only the first draws, as many as this effort allows.
const EFFORT_OF_DRAWS: u64 = 1 << 21;
const FEWEST_DRAWS: u64 = 2;

/// The draws for [`Occasion::OtherShapes`].
const DRAWS_OF_SHAPES: usize = 4;

/// Small tensors are drawn again, until the sides have been compared at this many elements for each kind of draw.
const ELEMENTS: usize = 64;

/// Sides differ if they lie further apart than [`SAFETY`] times what each of this many jitters moves them.
const JITTERS: u64 = 24;

/// How a rule passed in `f64`.
#[derive(Clone)]
pub(super) struct Verdict {
    /// Whether the sides were equal throughout, but for the sign of a zero.
    pub exact: bool,
    /// Whether the right side gave a number where the left had none, as in `x / x => 1`.
    pub fills_gaps: bool,
    /// An example of the right side's overflow in the written types, where the left has none.
    pub overflow: Option<String>,
}

/// Why a rule is tried, which says how hard.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// It is about to be applied.
    Match,
    /// It is being added. Shapes that cannot shrink enough wait for a match.
    Reading,
    /// It is being added, and has passed at other shapes. A fault of shapes shows on almost any values.
    OtherShapes,
}

/// Tries an equation that has a right side, at smaller shapes if it is large. It adds the shapes to those `tried`.
pub(super) fn judge(
    rule: &dyn RuleSchema,
    equation: &Equation,
    occasion: Occasion,
    tried: &mut Vec<String>,
) -> Result<Verdict, RefusedRule> {
    let types = describe(rule, &equation.arguments);
    let refusal =
        |finding: String, tried: &[String]| RefusedRule { tried: tried.to_vec(), ..RefusedRule::new(rule, finding) };
    if let Some([left, right]) = equation.mismatch() {
        return Err(refusal(format!("is wrong: with {types}, its left side is {left} and its right {right}"), tried));
    }
    let untried = |why: &str, tried: &[String]| refusal(format!("cannot be tried with {types}: {why}"), tried);
    let mut verdict = Verdict { exact: true, fills_gaps: false, overflow: None };
    let most = if occasion == Occasion::Match { EFFORT } else { EFFORT_WHEN_READ };
    for smaller in shapes_to_try(rule, equation, most) {
        let equation = smaller.as_ref().unwrap_or(equation);
        match effort(&equation.graph) > most {
            false => {}
            true if occasion != Occasion::Match => continue,
            true => {
                return Err(untried(
                    "that is too large to interpret, and it admits no shapes that are small enough",
                    tried,
                ));
            }
        }
        let shapes = describe(rule, &equation.arguments);
        for output in 0..equation.left.len() {
            let outcome = Trial::new(equation, output).run(occasion, &mut verdict);
            let finding = match outcome.map_err(|cause| untried(&cause.to_string(), tried))? {
                Outcome::Undefined => return Err(untried("its left side gave no number on any random tensor", tried)),
                Outcome::Refuted(example) => format!("is wrong: {example}"),
                // An overflow at a match only keeps the rule from that type.
                Outcome::Passed => match &verdict.overflow {
                    Some(example) if occasion != Occasion::Match => {
                        format!("is wrong, as its right side overflows: {example}")
                    }
                    _ => continue,
                },
            };
            tried.push(format!("it fails with {shapes}"));
            return Err(refusal(finding, tried));
        }
        tried.push(format!("it holds with {shapes}"));
    }
    Ok(verdict)
}

enum Outcome {
    Passed,
    Refuted(String),
    Undefined,
}

struct Trial<'a> {
    equation: &'a Equation,
    /// The positions among the graph's outputs of the two values that are compared.
    outputs: [usize; 2],
    widened: Widened<'a>,
    /// That of both sides.
    dtype: DType,
}

impl<'a> Trial<'a> {
    fn new(equation: &'a Equation, output: usize) -> Self {
        let (outputs, dtype) = ([output, equation.left.len() + output], equation.graph[equation.left[output]].ty.dtype);
        Self { equation, outputs, widened: Widened::new(equation, outputs), dtype }
    }

    fn left(&self) -> &TensorType {
        &self.equation.graph[self.equation.left[self.outputs[0]]].ty
    }

    /// The two values in the written types.
    fn written(&self, arguments: &[Tensor]) -> Result<[Tensor; 2], RunError> {
        let outputs = interpret(&self.equation.graph, arguments)?;
        Ok(self.outputs.map(|position| outputs[position].clone()))
    }

    fn run(&self, occasion: Occasion, verdict: &mut Verdict) -> Result<Outcome, RunError> {
        let graph = &self.equation.graph;
        let repeats = ELEMENTS.div_ceil(self.left().elements().max(1)).min(8);
        let affordable = (EFFORT_OF_DRAWS / effort(graph).max(1)).max(FEWEST_DRAWS) as usize;
        let affordable = if occasion == Occasion::OtherShapes { affordable.min(DRAWS_OF_SHAPES) } else { affordable };
        let mut is_defined = false;
        for (seed, (draw, _)) in iproduct!(Draw::all(graph).into_iter().take(affordable), 0..repeats).enumerate() {
            let arguments = self.arguments(draw, seed);
            let written = self.written(&arguments)?;
            is_defined |= written[0].to_f64().iter().any(|x| x.is_finite());
            if are_equal(&written) {
                continue;
            }
            verdict.exact = false;
            let wide = self.widened.sides(&arguments, None)?;
            let run = Run { draw, arguments, written: [0, 1].map(|side| written[side].to_f64()), wide };
            let [left, right] = &run.wide;
            let finds_gaps = draw.has_ties() && draw.is_ordinary();
            verdict.fills_gaps |= finds_gaps && left.iter().zip(right).any(|(x, y)| x.is_nan() && !y.is_nan());
            if let Some(index) = self.unexplained(&run, run.differences(self.dtype))? {
                return Ok(Outcome::Refuted(self.counter_example(&run.arguments, index, left[index], right[index])));
            }
            if verdict.overflow.is_none() && draw.is_ordinary() {
                verdict.overflow = self.overflow(&run)?;
            }
        }
        for seed in 0..2 * repeats {
            verdict.exact = verdict.exact && are_equal(&self.written(&self.arguments(Draw::Extreme, seed))?);
        }
        Ok(if is_defined { Outcome::Passed } else { Outcome::Undefined })
    }

    fn arguments(&self, draw: Draw, seed: usize) -> Vec<Tensor> {
        let graph = &self.equation.graph;
        let types = graph.parameters().iter().map(|it| graph[it.id].ty.clone());
        types.zip(0..).map(|(ty, position)| draw.tensor(ty, (seed as u64) << 32 | position)).collect()
    }

    /// An element that the left side gets right, and the right side loses to an overflow on the way.
    fn overflow(&self, run: &Run) -> Result<Option<String>, RunError> {
        let (losses, [left, right]) = (run.losses(self.dtype), &run.written);
        if losses.is_empty() || !self.right_side_overflows(&run.arguments)? {
            return Ok(None);
        }
        let example = |index| self.counter_example(&run.arguments, index, left[index], right[index]);
        Ok(self.unexplained(run, losses)?.map(example))
    }

    /// Whether some op that only the right side has makes an infinity or a NaN.
    fn right_side_overflows(&self, arguments: &[Tensor]) -> Result<bool, RunError> {
        let graph = &self.equation.graph;
        let (in_left, mut values) = (graph.needed(self.equation.left.iter().copied(), |_| false), Vec::<Tensor>::new());
        for id in graph.ids() {
            let operands = graph[id].operands.iter().map(|x| &values[x.index()]).collect_vec();
            let value = match &graph[id].op {
                Op::Parameter(position) => arguments[*position].clone(),
                op => evaluate(op, &operands)?.swap_remove(0),
            };
            if !in_left[id.index()] && !operands.is_empty() && value.to_f64().iter().any(|x| !x.is_finite()) {
                return Ok(true);
            }
            values.push(value);
        }
        Ok(false)
    }

    /// The first of the gaps that rounding does not explain.
    fn unexplained(&self, run: &Run, mut gaps: Vec<Gap>) -> Result<Option<usize>, RunError> {
        for seed in 0..JITTERS {
            if gaps.is_empty() {
                break;
            }
            let [up, down] = [1.0, -1.0].map(|sign| self.widened.sides(&run.arguments, Some(Jitter { seed, sign })));
            let (up, down) = (up?, down?);
            gaps.retain(|&(index, gap)| {
                let [left, right] = [0, 1].map(|side| {
                    let distance = |moved: f64| Some((moved - run.wide[side][index]).abs()).filter(|it| it.is_finite());
                    let [up, down] = [&up, &down].map(|sides| distance(sides[side][index]).unwrap_or(0.0));
                    // One of two opposite moves leaves a true tie on its side.
                    if run.draw.has_ties() { up.min(down) } else { up.max(down) }
                });
                let has_no_digit = (f64::MIN_POSITIVE..SAFETY * left).contains(&run.wide[0][index].abs());
                let is_unsteady = if self.dtype.is_float() { has_no_digit } else { left + right > 0.0 };
                gap > SAFETY * (left + right) && !is_unsteady
            });
        }
        Ok(gaps.first().map(|&(index, _)| index))
    }

    /// An element-wise rule needs only one element of each variable.
    fn counter_example(&self, arguments: &[Tensor], index: usize, left: f64, right: f64) -> String {
        const SHOWN: usize = 16;
        let graph = &self.equation.graph;
        let shape = &self.left().shape;
        let is_elementwise = graph.ids().all(|id| match &graph[id].op {
            Op::Parameter(_) => graph[id].ty.shape == *shape,
            Op::Broadcast { axes, .. } => axes.is_empty(),
            Op::Constant(tensor) => tensor.ty().rank() == 0,
            op => matches!(op, Op::Map(_)),
        });
        let show = |(parameter, argument): (&fusewright_graph::Parameter, &Tensor)| {
            let (name, values) = (&parameter.name, argument.to_f64());
            if is_elementwise {
                return format!("{name} = {} ({})", number(values[index]), argument.ty().dtype);
            }
            let (shown, rest) =
                (values.iter().take(SHOWN).map(|&x| number(x)), if values.len() > SHOWN { ", ..." } else { "" });
            format!("{name}: {} = [{}{rest}]", argument.ty(), shown.format(", "))
        };
        let given = graph.parameters().iter().zip(arguments).map(show).join(", ");
        let element = if is_elementwise { String::new() } else { format!(" in element {index}") };
        let output =
            if self.equation.left.len() > 1 { format!(" in output {}", self.outputs[0]) } else { String::new() };
        format!("its left side gives {} and its right {}{output}{element} for {given}", number(left), number(right))
    }
}

/// A whole number in full, and any other with the digits of an `f32`.
fn number(x: f64) -> String {
    if x.fract() == 0.0 && x.abs() < 1e15 { x.to_string() } else { format!("{:?}", x as f32) }
}

fn are_equal(sides: &[Tensor]) -> bool {
    let is_same = |(x, y): (f64, f64)| x == y || x.is_nan() && y.is_nan();
    sides[0] == sides[1]
        || sides[0].ty().dtype.is_float() && sides[0].to_f64().into_iter().zip(sides[1].to_f64()).all(is_same)
}
