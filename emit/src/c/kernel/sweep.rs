//! The innermost code of a sweep. A fold names a variable for each total of its register tile, since compilers do not
//! find that tile by themselves.

use fusewright_graph::{BinaryOp, DType, Scalar, ScalarOp};
use fusewright_kernel::simd::{Dim, Expr, Id, Prefetch, Reduction, Sweep, Term};
use itertools::{Itertools, iproduct};

use super::Printer;
use super::code::sum;
use super::loops::Block;
use super::value::{Point, Value};
use crate::c::library::{Form, Library};

/// Flips the top bit of each byte of a word, which turns signed bytes into unsigned ones 128 higher, and back.
const TOP_BITS: i64 = 0x8080_8080_u32 as i32 as i64;

/// The variables of a register tile.
struct Totals {
    /// By row, then by vector.
    rows: Vec<Vec<Value>>,
    /// Where both words of a dot product have one signedness, the first is flipped. This adds up what that adds to each
    /// total. It has one row, unless the second word differs from row to row.
    excess: Vec<Vec<Value>>,
}

impl Totals {
    fn excess(&self, row: usize, vector: usize) -> Option<&Value> {
        self.excess.get(row).or(self.excess.first()).map(|row| &row[vector])
    }
}

impl Printer<'_> {
    pub fn sweep(&mut self, sweep: &Sweep) {
        let trips = sweep.first_trip_of.iter().map(|axis| self.first(self.program.exprs.span(axis.into())) + " == 0");
        let condition = trips.collect_vec().join(" && ");
        self.code.open(if condition.is_empty() { condition } else { format!("if ({condition})") });
        self.declare_spans(sweep);
        let single = Block { rows: 1, vectors: 1, tail: None };
        if let Some(turns) = sweep.turns {
            let others = sweep.dims.iter().copied().filter(|&dim| dim != turns && Some(dim) != sweep.vector);
            self.positions(sweep, &others.collect_vec(), &single, &|this, block| this.transpose(sweep, block));
            return self.code.close();
        }
        let prefetch = self.program.prefetch(self.body, sweep, self.simd, self.extents);
        let (outer, inner) = sweep.dims.split_at(prefetch.as_ref().map_or(0, |prefetch| prefetch.outer_dims));
        self.positions(sweep, outer, &single, &|this, block| {
            prefetch.iter().for_each(|prefetch| this.start_prefetch(sweep, prefetch, block));
            this.positions(sweep, inner, block, &|this, block| match &sweep.reduction {
                Some(reduction) => this.fold(sweep, reduction, prefetch.as_ref(), block),
                None => this.assign(sweep, block),
            });
        });
        self.code.close();
    }

    /// Points `ahead` at the part of a weight that follows the current panel. It may lie past the weight's end, so it is
    /// no pointer.
    fn start_prefetch(&mut self, sweep: &Sweep, prefetch: &Prefetch, block: &Block) {
        self.code.line("uintptr_t ahead;");
        self.code.open("");
        for dim in sweep.reduction.iter().flat_map(|reduction| &reduction.dims) {
            let first = self.first(self.program.exprs.span(*dim));
            self.code.line(format!("FW_UNUSED const int64_t i{} = {first};", dim.index()));
        }
        let location = self.program.exprs[prefetch.read].location().expect("a packed weight is read");
        let at = self.address(Some(prefetch.read), location, &mut self.point(sweep, block, [0, 0]));
        let (bits, distance) = (at.dtype.bits(), prefetch.distance);
        self.code.line(format!(
            "ahead = (uintptr_t)({}) + (uintptr_t)({}) * {bits} / 8 + {distance};",
            at.pointer, at.offset
        ));
        self.code.close();
    }

    fn transpose(&mut self, sweep: &Sweep, block: &Block) {
        let (sides, from) = ([sweep.vector, sweep.turns], self.program.exprs[sweep.value].location());
        let [rows, columns] = sides.map(|dim| {
            let dim = dim.expect("a transposition has two sides");
            let span = self.program.exprs.span(dim);
            self.code.line(format!("FW_UNUSED const int64_t i{} = {};", dim.index(), self.first(span)));
            format!("{} - i{}", self.end(span), dim.index())
        });
        let [from, to] =
            [(from.expect("it reads"), sweep.vector), (&sweep.into, sweep.turns)].map(|(location, vector)| {
                let at = self.address(None, location, &mut Point { vector, ..self.point(sweep, block, [0, 0]) });
                format!("FW_ADDRESS({}, {}, 4), {}", at.pointer, at.offset, at.step)
            });
        let call = self.library.using(format!("fw_transpose({to}, {from}, {rows}, {columns});"));
        self.code.line(call);
    }

    fn assign(&mut self, sweep: &Sweep, block: &Block) {
        let point = &mut self.point(sweep, block, [0, 0]);
        if let Some(condition) = sweep.only_if {
            let condition = self.value(condition, point);
            self.code.open(format!("if ({})", condition.text));
        }
        let value = self.value(sweep.value, point);
        self.store(&value, point);
        if sweep.only_if.is_some() {
            self.code.close();
        }
    }

    fn fold(&mut self, sweep: &Sweep, reduction: &Reduction, prefetch: Option<&Prefetch>, block: &Block) {
        let (dtype, reducer) = (self.program.exprs.dtype(sweep.value), reduction.term.reducer());
        let (form, combine) = (Point::form_of(sweep.vector), ScalarOp::Binary(reducer.binary()));
        let vectors = if sweep.folds_lanes() { self.simd.tile(sweep).vectors } else { block.vectors };
        let start = |this: &mut Self, at: Option<[usize; 2]>| {
            let first = match at.filter(|_| !sweep.folds_lanes()) {
                Some(at) => this.value(sweep.value, &mut this.point(sweep, block, at)),
                None => Value::literal(dtype, reducer.identity(dtype)),
            };
            let first = this.in_form(&first, form);
            Value::new(this.code.variable(Library::type_name(dtype, form), &first.text), dtype, form)
        };
        let rows = (0..block.rows).map(|row| (0..vectors).map(|vector| start(self, Some([row, vector]))).collect());
        let rows: Vec<Vec<_>> = rows.collect();
        let excess_rows = match (reduction.term, self.simd.tile(sweep).along) {
            (Term::Dot4 { signed: [a, b], .. }, _) if a != b => 0,
            (Term::Dot4 { operands, .. }, Some(along)) if self.program.exprs.varies(operands[1], along) => block.rows,
            (term, _) => usize::from(matches!(term, Term::Dot4 { .. })),
        };
        let excess = (0..excess_rows).map(|_| (0..vectors).map(|_| start(self, None)).collect()).collect();
        let totals = Totals { rows, excess };

        let (looped, unrolled) = reduction.dims.split_at(reduction.dims.len() - usize::from(reduction.is_unrolled));
        self.terms_inside(sweep, looped, block, &|this, block| {
            if let Some(Prefetch { step, .. }) = prefetch {
                this.code.line(format!("__builtin_prefetch((const void *)(ahead += {step}), 0, 2);"));
            }
            let taps = unrolled.first().map_or(1, |&tap| this.program.exprs.whole(tap));
            unrolled.iter().for_each(|tap| this.code.line(format!("FW_UNUSED const int64_t i{} = 0;", tap.index())));
            for (row, tap, vector) in iproduct!(0..block.rows, 0..taps, 0..block.vectors) {
                let point = &mut this.point(sweep, block, [row, vector]);
                point.offsets.extend(unrolled.iter().map(|&dim| (dim, tap)));
                this.add_term(&reduction.term, &totals, [row, vector], point);
            }
        });

        for (row, totals_of_row) in totals.rows.iter().enumerate() {
            if sweep.folds_lanes() {
                let all = totals_of_row.iter().cloned().tree_reduce(|a, b| self.apply(combine, &[a, b]));
                let across = self.library.reduce(reducer, dtype, &all.expect("there is a vector").text);
                let mut total = self.named(&across, dtype, Form::Scalar);
                let point = &mut Point { vector: None, ..self.point(sweep, block, [row, 0]) };
                if !matches!(self.program.exprs[sweep.value], Expr::Constant(_)) {
                    let earlier = self.value(sweep.value, point);
                    total = self.apply(combine, &[earlier, total]);
                }
                self.store(&total, point);
                continue;
            }
            for (vector, total) in totals_of_row.iter().enumerate() {
                let excess = totals.excess(row, vector).cloned();
                let total = excess
                    .map_or(total.clone(), |it| self.apply(ScalarOp::Binary(BinaryOp::Sub), &[total.clone(), it]));
                self.store(&total, &mut self.point(sweep, block, [row, vector]));
            }
        }
    }

    /// Prints a fold's loops, which skip the taps that fall on padding for a whole register tile.
    fn terms_inside(&mut self, sweep: &Sweep, dims: &[Dim], block: &Block, inner: &dyn Fn(&mut Self, &Block)) {
        let Some((&dim, rest)) = dims.split_first() else { return inner(self, block) };
        self.positions(sweep, &[dim], block, &|this, block| {
            for (index, extent) in sweep.reduction.iter().flat_map(|reduction| &reduction.bounds) {
                if sweep.test_after(index, this.simd.tile(sweep).along) == Some(dim) {
                    let (terms, constant) = this.terms(index, &mut this.point(sweep, block, [0, 0]));
                    this.code.line(format!("if ((uint64_t)({}) >= {extent}) continue;", sum(terms, constant)));
                }
            }
            this.terms_inside(sweep, rest, block, inner);
        });
    }

    fn add_term(&mut self, term: &Term, totals: &Totals, [row, vector]: [usize; 2], point: &mut Point) {
        let total = &totals.rows[row][vector];
        let mut operand = |this: &mut Self, id: Id| {
            let value = this.value(id, point);
            this.in_form(&value, total.form)
        };
        let mut next = match *term {
            Term::Reduce(reducer, value) => {
                let value = operand(self, value);
                self.map(ScalarOp::Binary(reducer.binary()), &[total.clone(), value])
            }
            Term::Product(operands) => {
                let [a, b] = operands.map(|id| operand(self, id));
                self.library.multiply_add(total.dtype, total.form, &a.text, &b.text, &total.text)
            }
            Term::Dot4 { operands, signed: [_, is_signed] } => {
                let [mut a, b] = operands.map(|id| operand(self, id));
                let dot4 = |this: &mut Self, total: &Value, a: &Value| {
                    let [unsigned, signed] = if is_signed { [a, &b] } else { [&b, a] };
                    this.library.dot4(&total.text, &unsigned.text, &signed.text)
                };
                if let Some(excess) = totals.excess(row, vector) {
                    let flip = self.in_form(&Value::literal(DType::I32, Scalar::int(TOP_BITS)), Form::Vector);
                    if row < totals.excess.len() {
                        let next = dot4(self, excess, &flip);
                        self.code.line(format!("{} = {next};", excess.text));
                    }
                    a = self.apply(ScalarOp::Binary(BinaryOp::Xor), &[a, flip]);
                }
                dot4(self, total, &a)
            }
        };
        // Lanes past the end of a folded dimension must leave their totals as they are.
        if let Some([low, high]) = point.lanes.as_ref().filter(|_| point.sweep.folds_lanes()) {
            let inside = self.library.lanes_between(low, high);
            let inside = self.named(&inside, DType::Bool, Form::Vector);
            let all = Value::new(
                self.code.variable(Library::type_name(total.dtype, total.form), &next),
                total.dtype,
                total.form,
            );
            next = self.map(ScalarOp::Select, &[inside, all, total.clone()]);
        }
        self.code.line(format!("{} = {next};", total.text));
    }
}
