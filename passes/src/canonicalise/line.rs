//! Tensors of integers whose elements are an affine function of their position.

use fusewright_graph::{BinaryOp, DType, Op, Reducer, ScalarOp, Tensor, UnaryOp};
use itertools::{Itertools, izip};
use smallvec::{SmallVec, smallvec};

use super::indices::{Bounds, element};
use super::rewriter::Draft;

/// Invariant: an axis of extent 1 has a step of 0.
#[derive(Clone)]
pub(super) struct Line {
    /// The first element.
    pub start: i128,
    /// By axis, what one step along it adds.
    pub steps: Steps,
}

type Steps = SmallVec<[i128; 4]>;

/// An operand's line and shape.
type Operand<'a> = (&'a Line, &'a [usize]);

impl Line {
    /// The line of a node's result before it wraps, if it has one.
    pub fn of(node: &Draft, operands: &[Operand]) -> Option<Self> {
        let shape = &node.ty.shape;
        let level = |start| Self { start, steps: smallvec![0; shape.len()] };
        let mut line = match (node.op, operands) {
            (Op::Constant(tensor), _) => Self::fitted(tensor)?,
            (&Op::Iota { axis, .. }, _) => level(0).stepping([(axis, 1)]),
            (&Op::Map(op), _) => Self::mapped(op, operands)?,
            (Op::Broadcast { axes, .. }, [(x, _)]) => {
                level(x.start).stepping(axes.iter().copied().zip(x.steps.clone()))
            }
            (Op::Transpose(order), [(x, _)]) => {
                level(x.start).stepping(order.iter().map(|&it| x.steps[it]).enumerate())
            }
            (Op::Reshape(_), &[(x, from)]) => x.reshaped(from, shape)?,
            (Op::Slice(ranges), [(x, _)]) => Self {
                start: x.at(ranges.iter().map(|range| range.start)),
                steps: x.steps.iter().zip(ranges).map(|(step, range)| step * range.step as i128).collect(),
            },
            (Op::Reverse(axes), [(x, _)]) => {
                let last = (0..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] - 1 } else { 0 });
                Self { start: x.at(last), ..(*x).clone() }.stepping(axes.iter().map(|&axis| (axis, -x.steps[axis])))
            }
            (&Op::Concatenate(axis), _) => Self::joined(operands, axis)?,
            (&Op::Cumulative { reducer: Reducer::Sum, axis }, [(x, _)]) => {
                level(x.level()?).stepping([(axis, x.start)])
            }
            _ => return None,
        };
        line.steps.iter_mut().zip(shape).filter(|(_, extent)| **extent == 1).for_each(|(step, _)| *step = 0);
        (node.ty.dtype != DType::Bool || line.level().is_some()).then_some(line)
    }

    pub fn bounds(&self, shape: &[usize]) -> Bounds {
        let reaches = self.steps.iter().zip(shape).map(|(step, &extent)| step * (extent as i128 - 1));
        reaches.fold([self.start; 2], |[low, high], reach| [low + reach.min(0), high + reach.max(0)])
    }

    /// The value of every element, if they are equal.
    fn level(&self) -> Option<i128> {
        self.steps.iter().all(|&step| step == 0).then_some(self.start)
    }

    fn at(&self, position: impl Iterator<Item = usize>) -> i128 {
        self.start + self.steps.iter().zip(position).map(|(step, position)| step * position as i128).sum::<i128>()
    }

    fn stepping(mut self, steps: impl IntoIterator<Item = (usize, i128)>) -> Self {
        steps.into_iter().for_each(|(axis, step)| self.steps[axis] = step);
        self
    }

    fn scaled(&self, factor: i128) -> Self {
        Self { start: self.start * factor, steps: self.steps.iter().map(|step| step * factor).collect() }
    }

    fn plus(&self, other: &Self) -> Self {
        Self { start: self.start + other.start, steps: izip!(&self.steps, &other.steps).map(|(a, b)| a + b).collect() }
    }

    /// The line through a constant's elements.
    fn fitted(tensor: &Tensor) -> Option<Self> {
        let (count, start) = (tensor.ty().elements(), element(tensor, 0)?);
        let step = element(tensor, 1.min(count - 1))? - start;
        let fits = (2..count).all(|position| element(tensor, position) == Some(start + step * position as i128));
        fits.then(|| Self { start, steps: smallvec![step] }.reshaped(&[count], &tensor.ty().shape))?
    }

    fn mapped(op: ScalarOp, operands: &[Operand]) -> Option<Self> {
        let (x, y) = (operands[0].0, operands[operands.len() - 1].0);
        match op {
            ScalarOp::Convert(to) if to != DType::Bool => Some(x.clone()),
            ScalarOp::Unary(UnaryOp::Neg) => Some(x.scaled(-1)),
            ScalarOp::Binary(BinaryOp::Add) => Some(x.plus(y)),
            ScalarOp::Binary(BinaryOp::Sub) => Some(x.plus(&y.scaled(-1))),
            ScalarOp::Binary(BinaryOp::Mul) => Some(x.scaled(y.level()?)),
            _ => None,
        }
    }

    /// An axis can always be cut. Two can be merged only if the outer steps over all of the inner.
    fn reshaped(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        let mut axes = self.steps.iter().zip(from).rev().filter(|(_, extent)| **extent > 1);
        // The next step, and how many positions it has left.
        let (mut step, mut left, mut steps) = (0, 1, Steps::new());
        for &extent in to.iter().rev() {
            while left % extent != 0 {
                let (&outer, &more) = axes.next().filter(|(outer, _)| left == 1 || **outer == step * left as i128)?;
                (step, left) = (if left == 1 { outer } else { step }, left * more);
            }
            steps.push(step);
            (step, left) = (step * extent as i128, left / extent);
        }
        steps.reverse();
        Some(Self { start: self.start, steps })
    }

    /// The line of parts each of which goes on where the one before ends.
    fn joined(parts: &[Operand], axis: usize) -> Option<Self> {
        let (first, shape) = parts[0];
        let step = if shape[axis] > 1 { first.steps[axis] } else { parts.get(1)?.0.start - first.start };
        let (line, mut start) = (first.clone().stepping([(axis, step)]), first.start);
        for (part, shape) in parts {
            let agrees = izip!(&part.steps, &line.steps, *shape).all(|(own, step, &extent)| own == step || extent == 1);
            (agrees && part.start == start).then_some(())?;
            start += step * shape[axis] as i128;
        }
        Some(line)
    }

    /// The one axis along which it changes, and its step there.
    pub fn direction(&self) -> Option<(usize, i128)> {
        self.steps.iter().copied().enumerate().filter(|&(_, step)| step != 0).exactly_one().ok()
    }
}
