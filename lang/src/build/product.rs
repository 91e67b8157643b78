//! Matrix products and `einsum`.
//!
//! Both name each axis by a label and contract over labels. An axis that would be broadcast is dropped instead, so
//! `x @ w` is one `Dot` however many leading axes `x` has.

use fusewright_graph::{CompareOp, DType, Dims, Dot, Id, Op, Precision, Reducer};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Builder;
use super::shape::broadcast_shapes;
use crate::Result;
use crate::diagnostic::{bail, ensure};

/// How a product or a convolution computes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ProductOptions {
    /// The result's type. Without one, floats keep their type and integers give at least `i32`.
    pub dtype: Option<DType>,
    pub precision: Precision,
}

impl Builder {
    /// NumPy's `matmul`.
    pub fn matmul(&mut self, a: Id, b: Id, options: ProductOptions) -> Result<Id> {
        let (left, right) = (self.ty(a), self.ty(b));
        ensure!(left.rank() > 0 && right.rank() > 0, "cannot multiply {left} by {right}: each needs an axis");
        let leading = [left, right].map(|ty| &ty.shape[..ty.rank().saturating_sub(2)]);
        let (columns, rows) = (left.shape[left.rank() - 1], right.shape[leading[1].len()]);
        ensure!(columns == rows, "cannot multiply {left} by {right}: {columns} columns meet {rows} rows");
        let Ok(batch) = broadcast_shapes(leading[0], leading[1]) else {
            bail!("cannot multiply {left} by {right}: their leading axes do not broadcast");
        };
        let row = (left.rank() > 1).then_some(Label::Letter('i'));
        let column = (right.rank() > 1).then_some(Label::Letter('j'));
        let depth = Label::Letter('k');
        let terms = vec![
            Term { value: a, labels: ellipsis(leading[0].len()).chain(row).chain([depth]).collect() },
            Term { value: b, labels: ellipsis(leading[1].len()).chain([depth]).chain(column).collect() },
        ];
        self.contract(terms, &ellipsis(batch.len()).chain(row).chain(column).collect_vec(), options)
    }

    /// NumPy's `einsum`. Operands are contracted from left to right.
    pub fn einsum(&mut self, equation: &str, operands: &[Id], options: ProductOptions) -> Result<Id> {
        let equation = equation.replace(' ', "");
        let (inputs, output) = equation.split_once("->").map_or((&*equation, None), |(from, to)| (from, Some(to)));
        let (named, given) = (inputs.split(',').count(), operands.len());
        ensure!(named == given, "the number of operands is {named} in `{equation}`, but {given} in the call");
        let mut terms = Vec::new();
        for (subscripts, &value) in inputs.split(',').zip(operands) {
            let ty = self.ty(value);
            let labels = parse_labels(subscripts, ty.rank().saturating_sub(subscripts.replace("...", "").len()))?;
            ensure!(labels.len() == ty.rank(), "`{subscripts}` does not name each axis of {ty}");
            terms.push(Term { value, labels });
        }
        let output = output_labels(output, &terms)?;
        self.contract(terms, &output, options)
    }

    /// The result's type for a product of these. Integers may differ, as unsigned data and signed weights do.
    pub(super) fn product_dtype(&self, a: Id, b: Id, options: ProductOptions) -> Result<DType> {
        let (left, right) = (self.dtype(a), self.dtype(b));
        let natural = if left.is_integer() && right.is_integer() {
            if left.bits().max(right.bits()) > 32 { DType::I64 } else { DType::I32 }
        } else {
            self.check_same_dtype(a, b)?;
            left
        };
        Ok(options.dtype.unwrap_or(natural))
    }

    fn contract(&mut self, terms: Vec<Term>, output: &[Label], options: ProductOptions) -> Result<Id> {
        let (first, last) = (terms[0].value, terms[terms.len() - 1].value);
        terms.iter().try_for_each(|term| self.product_dtype(first, term.value, options).map(drop))?;
        let dtype = self.product_dtype(first, last, options)?;
        let extents = self.label_extents(&terms)?;
        let mut terms: Vec<_> = terms.into_iter().rev().map(|term| self.simplify(term, &extents)).try_collect()?;
        let mut result = terms.pop().expect("a contraction has an operand");
        while let Some(next) = terms.pop() {
            let is_needed = |label: &Label| output.contains(label) || terms.iter().any(|term| term.has(label));
            let left = self.sum_out(result, |label| is_needed(label) || next.has(label))?;
            let right = self.sum_out(next, |label| is_needed(label) || left.has(label))?;
            result = self.dot(&left, &right, is_needed, dtype, options.precision)?;
        }
        let result = self.sum_out(result, |label| output.contains(label))?;
        let ordered = self.transpose(result.value, &result.axes(output))?;
        let keeps_type = options.dtype.is_none() && !dtype.is_float();
        if keeps_type { Ok(ordered) } else { self.convert(ordered, dtype) }
    }

    fn label_extents(&self, terms: &[Term]) -> Result<IndexMap<Label, usize>> {
        let mut seen = IndexMap::new();
        for term in terms {
            let ty = self.ty(term.value);
            for (&label, &extent) in term.labels.iter().zip(&ty.shape) {
                let (known, other) = *seen.entry(label).or_insert((extent, ty));
                if known == 1 {
                    seen.insert(label, (extent, ty));
                }
                let agree = known == extent || known == 1 || extent == 1;
                ensure!(agree, "{} is {known} in {other}, but {extent} in {ty}", label.describe());
            }
        }
        Ok(seen.into_iter().map(|(label, (extent, _))| (label, extent)).collect())
    }

    /// Drops the axes that would be broadcast, and takes the diagonal where a label repeats.
    fn simplify(&mut self, term: Term, extents: &IndexMap<Label, usize>) -> Result<Term> {
        let axes = term.labels.into_iter().zip(self.shape(term.value));
        let (mut labels, shape): (Vec<_>, Dims) = axes.filter(|(label, extent)| extents[label] == *extent).unzip();
        let mut value = self.reshape(term.value, &shape)?;
        while let Some((first, second)) = (0..labels.len()).tuple_combinations().find(|&(i, j)| labels[i] == labels[j])
        {
            let shape = self.shape(value);
            let (row, column) = (self.iota(&shape, first)?, self.iota(&shape, second)?);
            let (on_diagonal, zero) = (self.compare(CompareOp::Eq, row, column)?, self.scalar(0, self.dtype(value))?);
            let masked = self.select(on_diagonal, value, zero)?;
            value = self.reduce(Reducer::Sum, masked, &[second], false)?;
            labels.remove(second);
        }
        Ok(Term { value, labels })
    }

    fn sum_out(&mut self, term: Term, is_kept: impl Fn(&Label) -> bool) -> Result<Term> {
        let (labels, summed): (Vec<_>, Vec<_>) = term.labels.iter().partition(|label| is_kept(label));
        let dtype = self.dtype(term.value);
        let value = self.convert(term.value, if summed.is_empty() { dtype } else { dtype.accumulator() })?;
        Ok(Term { value: self.reduce(Reducer::Sum, value, &term.axes(&summed), false)?, labels })
    }

    fn dot(
        &mut self,
        left: &Term,
        right: &Term,
        is_kept: impl Fn(&Label) -> bool,
        dtype: DType,
        precision: Precision,
    ) -> Result<Term> {
        let (shared, left_free): (Vec<Label>, Vec<_>) = left.labels.iter().partition(|label| right.has(label));
        let (batch, contracted): (Vec<Label>, Vec<_>) = shared.iter().partition(|label| is_kept(label));
        let right_free = right.labels.iter().copied().filter(|label| !left.has(label)).collect();
        let paired = |labels: &[Label]| [left.axes(labels), right.axes(labels)];
        let dot = Dot { batch: paired(&batch), contract: paired(&contracted), dtype, precision };
        let value = self.push(Op::Dot(Box::new(dot)), &[left.value, right.value])?;
        Ok(Term { value, labels: [batch, left_free, right_free].concat() })
    }
}

/// The name of an axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Label {
    /// One of the axes under `...`, counted from their last.
    Ellipsis(usize),
    Letter(char),
}

/// A tensor with a label for each axis.
struct Term {
    value: Id,
    labels: Vec<Label>,
}

impl Label {
    fn describe(self) -> String {
        match self {
            Self::Ellipsis(_) => "an axis under `...`".to_owned(),
            Self::Letter(letter) => format!("axis `{letter}`"),
        }
    }
}

impl Term {
    fn has(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    fn axes(&self, labels: &[Label]) -> Dims {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }
}

fn ellipsis(axes: usize) -> impl Iterator<Item = Label> {
    (0..axes).rev().map(Label::Ellipsis)
}

fn parse_labels(subscripts: &str, ellipsis_axes: usize) -> Result<Vec<Label>> {
    let (before, hidden, after) = match subscripts.split_once("...") {
        Some((before, after)) => (before, ellipsis_axes, after),
        None => (subscripts, 0, ""),
    };
    let are_letters = before.chars().chain(after.chars()).all(|character| character.is_ascii_alphabetic());
    ensure!(are_letters, "subscripts are letters and at most one `...`, unlike `{subscripts}`");
    Ok(before.chars().map(Label::Letter).chain(ellipsis(hidden)).chain(after.chars().map(Label::Letter)).collect())
}

/// Without subscripts, the result has the axes under `...`, then each letter that occurs once, in order.
fn output_labels(subscripts: Option<&str>, terms: &[Term]) -> Result<Vec<Label>> {
    let counts = terms.iter().flat_map(|term| &term.labels).copied().counts();
    let hidden = counts.keys().filter(|label| matches!(label, Label::Ellipsis(_))).count();
    let Some(subscripts) = subscripts else {
        let once = counts.into_iter().filter(|entry| matches!(entry, (Label::Letter(_), 1))).map(|(label, _)| label);
        return Ok(ellipsis(hidden).chain(once.sorted()).collect());
    };
    let labels = parse_labels(subscripts, hidden)?;
    ensure!(labels.iter().all_unique(), "the result `{subscripts}` names an axis twice");
    for label in &labels {
        ensure!(counts.contains_key(label), "the result has {}, which no operand has", label.describe());
    }
    Ok(labels)
}
