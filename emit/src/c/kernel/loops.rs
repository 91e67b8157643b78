//! Loops over tiles and over positions.
//!
//! The span at place `n` runs from `f{n}` to before `e{n}`, unless it is fixed. The position along dimension `n` is
//! `i{n}`. A loop over an axis inside another over the same axis shadows its variables.

use std::collections::BTreeSet;

use fusewright_kernel::Axis;
use fusewright_kernel::simd::{Dim, Extent, Location, Span, SpanIndex, Step, Sweep};
use itertools::Itertools;

use super::Printer;
use super::code::sum;

/// The registers that one pass of a sweep's innermost code covers.
#[derive(Clone)]
pub(super) struct Block {
    pub rows: usize,
    pub vectors: usize,
    /// The lanes of the last vector that are inside the tile, unless all are.
    pub tail: Option<String>,
}

impl Printer<'_> {
    /// Prints the tasks of a nest, and returns their number.
    pub fn nest(&mut self, top: usize) -> u64 {
        let (axes, scope) = self.program.tasks(top, self.plan);
        let trips = axes.iter().map(|&axis| self.plan.trips(self.body, axis) as u64).collect_vec();
        self.code.open("for (int64_t task = first; task < end; task++)");
        for (position, &axis) in axes.iter().enumerate() {
            let inner: u64 = trips[position + 1..].iter().product();
            let (span, tile) = (self.program.exprs.span(axis.into()), self.plan.tile(axis));
            self.code.line(format!("const int64_t f{span} = task / {inner} % {} * {tile};", trips[position]));
            self.end_of_tile(axis);
        }
        self.steps(scope);
        self.code.close();
        trips.iter().product()
    }

    /// The first position of a span.
    pub fn first(&self, span: usize) -> String {
        self.extents[span].fixed.map_or_else(|| format!("f{span}"), |first| first.to_string())
    }

    /// Declares the spans that a sweep needs and that no loop over tiles has.
    pub fn declare_spans(&mut self, sweep: &Sweep) {
        let exprs = &self.program.exprs;
        let locations = exprs.reached(sweep.roots()).into_iter().filter_map(|id| exprs[id].location());
        let scratch = locations.filter_map(|it| if let Location::Scratch(tile, _) = it { Some(*tile) } else { None });
        let dims = scratch.flat_map(|tile| self.program.scratch[tile].dims.iter().copied()).chain(sweep.all_dims());
        self.declare(dims.map(|dim| exprs.span(dim)).collect());
    }

    /// Declares those of these spans, and of the spans behind them, that no loop over tiles has.
    fn declare(&mut self, mut needed: BTreeSet<usize>) {
        let spans = self.program.exprs.spans().collect_vec();
        for (place, span) in spans.iter().enumerate().rev() {
            if let Span::Hull { indices, .. } = span
                && needed.contains(&place)
            {
                needed.extend(indices.iter().flat_map(|index| &index.terms).map(|term| term.0));
            }
        }
        for place in needed {
            let (Span::Hull { indices, divisor, within }, None) = (spans[place], self.extents[place].fixed) else {
                continue;
            };
            let [first, last] =
                [("<", ">", Some(0)), (">", "<", within.map(|n| n - 1))].map(|(wider, tighter, limit)| {
                    let ends = indices.iter().map(|index| self.extreme(index, wider == ">")).collect_vec();
                    let end = ends.into_iter().reduce(|a, b| self.choose(&a, wider, &b)).expect("a hull has an index");
                    let end = if *divisor > 1 { format!("({end}) / {divisor}") } else { end };
                    within.and(limit).map_or(end.clone(), |limit| self.choose(&end, tighter, &limit.to_string()))
                });
            self.code.line(format!("const int64_t f{place} = {first}, e{place} = {last} + 1;"));
        }
    }

    /// The first of two integers if it compares so with the second, and else the second.
    pub fn choose(&mut self, a: &str, comparison: &str, b: &str) -> String {
        self.code.constant("int64_t", &format!("{a} {comparison} {b} ? {a} : {b}"))
    }

    /// Prints loops over some dimensions of a sweep, and `inner` for each size of block that they can reach.
    pub fn positions(&mut self, sweep: &Sweep, dims: &[Dim], block: &Block, inner: &dyn Fn(&mut Self, &Block)) {
        let Some((&dim, rest)) = dims.split_first() else { return inner(self, block) };
        let (tile, span, i) = (self.simd.tile(sweep), self.program.exprs.span(dim), format!("i{}", dim.index()));
        let (unit, most) = match Some(dim) {
            vector if vector == sweep.vector => (self.simd.lanes, tile.vectors),
            along if along == tile.along => (1, tile.rows),
            _ => (1, 1),
        };
        let body = |this: &mut Self, header: String, count: usize, tail: Option<String>| {
            let block = match Some(dim) {
                vector if vector == sweep.vector => Block { vectors: count, tail, ..*block },
                along if along == tile.along => Block { rows: count, ..block.clone() },
                _ => block.clone(),
            };
            this.code.open(header);
            this.positions(sweep, rest, &block, inner);
            this.code.close();
        };
        let (Extent { longest, shortest, .. }, first, end) = (self.extents[span], self.first(span), self.end(span));
        let step = unit * most;
        if step == 1 || shortest.is_some_and(|shortest| longest % step == 0 && shortest % step == 0) {
            let advance = if step == 1 { format!("{i}++") } else { format!("{i} += {step}") };
            return body(self, format!("for (int64_t {i} = {first}; {i} < {end}; {advance})"), most, None);
        }

        self.code.open("");
        self.code.line(format!("int64_t {i} = {first};"));
        // A span of any length ends in single units. One of two known lengths ends in one block that suits each.
        let counts = [most].into_iter().chain((shortest.is_none() && most > 1).then_some(1));
        for count in counts.filter(|count| count * unit <= longest) {
            body(self, format!("for (; {i} + {0} <= {end}; {i} += {0})", count * unit), count, None);
        }
        let remainders = shortest.map_or(vec![unit - 1], |shortest| vec![longest % step, shortest % step]);
        let remainders = remainders.into_iter().filter(|&left| left > 0).sorted().rev().dedup().collect_vec();
        let by_count = remainders.chunk_by(|a, b| a.div_ceil(unit) == b.div_ceil(unit));
        for (position, alike) in by_count.enumerate() {
            let (count, before) = (alike[0].div_ceil(unit), (alike[0] - 1) / unit * unit);
            let tail = match (alike, shortest) {
                ([left], Some(_)) => (left % unit > 0).then(|| (left % unit).to_string()),
                _ => Some(format!("({end} - {i} - {before})")),
            };
            let otherwise = if position > 0 { "else " } else { "" };
            body(self, format!("{otherwise}if ({i} + {before} < {end})"), count, tail);
        }
        self.code.close();
    }

    fn steps(&mut self, scope: usize) {
        for &step in &self.program.scopes[scope].steps {
            match step {
                Step::Sweep(sweep) => self.sweep(&self.program.sweeps[sweep]),
                Step::Loop(inner) => self.tiles(inner),
            }
        }
    }

    fn tiles(&mut self, scope: usize) {
        let exprs = &self.program.exprs;
        let (_, axis) = self.program.scopes[scope].within.expect("a loop has an axis");
        let (f, extent, tile) = (self.first(exprs.span(axis.into())), self.body.extent(axis), self.plan.tile(axis));
        self.code.open(format!("for (int64_t {f} = 0; {f} < {extent}; {f} += {tile})"));
        self.end_of_tile(axis);
        let visible = &self.program.scopes[scope].visible;
        self.declare(visible.iter().flat_map(|index| index.terms()).map(|term| exprs.span(term.0.into())).collect());
        for index in visible {
            let terms = index.terms().iter().map(|&(axis, by)| (exprs.span(axis.into()), by)).collect();
            let greatest = self.extreme(&SpanIndex { constant: index.constant, terms }, true);
            self.code.line(format!("if ({greatest} < 0) continue;"));
        }
        self.steps(scope);
        self.code.close();
    }

    fn end_of_tile(&mut self, axis: Axis) {
        let (span, extent, tile) = (self.program.exprs.span(axis.into()), self.body.extent(axis), self.plan.tile(axis));
        if !extent.is_multiple_of(tile) {
            self.code
                .line(format!("const int64_t e{span} = f{span} + {tile} < {extent} ? f{span} + {tile} : {extent};"));
        }
    }

    /// The position after a span's last.
    pub fn end(&self, span: usize) -> String {
        match self.extents[span] {
            Extent { fixed: Some(first), longest, .. } => (first + longest as i64).to_string(),
            Extent { longest, shortest, .. } if shortest == Some(longest) => format!("(f{span} + {longest})"),
            _ => format!("e{span}"),
        }
    }

    /// The least or the greatest value of an index in the current spans.
    fn extreme(&self, index: &SpanIndex, is_greatest: bool) -> String {
        let mut constant = index.constant;
        let term = |&(span, by): &(usize, i64)| {
            let (Extent { fixed, longest, .. }, takes_last) = (self.extents[span], (by > 0) == is_greatest);
            constant +=
                by * (fixed.map_or(0, |first| first + i64::from(takes_last) * longest as i64) - i64::from(takes_last));
            fixed.is_none().then(|| (if takes_last { self.end(span) } else { self.first(span) }, by))
        };
        let terms = index.terms.iter().filter_map(term).collect_vec();
        sum(terms, constant)
    }
}
