//! Expressions at one point of a block. A value that is the same across the lanes stays a scalar until it meets one
//! that is not.

use std::collections::HashMap;

use fusewright_graph::{BinaryOp, DType, Scalar, ScalarOp};
use fusewright_kernel::simd::{Dim, Expr, Extent, Id, Linear, Location, Sweep, Var};
use itertools::Itertools;

use super::Printer;
use super::address::Address;
use super::code::sum;
use super::loops::Block;
use crate::c::library::{Argument, Form, Library};

/// A variable or a literal.
#[derive(Clone)]
pub(super) struct Value {
    pub text: String,
    pub dtype: DType,
    pub form: Form,
    constant: Option<Scalar>,
}

/// One register of a block.
#[derive(Clone)]
pub(super) struct Point<'a> {
    pub sweep: &'a Sweep,
    /// The dimension across the lanes, if values are vectors here.
    pub vector: Option<Dim>,
    /// How far it lies from the loops' variables.
    pub offsets: Vec<(Dim, i64)>,
    /// The first lane that may touch memory and the one after the last, unless all may.
    pub lanes: Option<[String; 2]>,
    pub values: HashMap<Id, Value>,
}

impl Value {
    pub fn new(text: String, dtype: DType, form: Form) -> Self {
        Self { text, dtype, form, constant: None }
    }

    pub fn literal(dtype: DType, value: Scalar) -> Self {
        Self { text: Library::literal(dtype, value), dtype, form: Form::Scalar, constant: Some(value) }
    }
}

impl Point<'_> {
    pub fn form_of(vector: Option<Dim>) -> Form {
        if vector.is_some() { Form::Vector } else { Form::Scalar }
    }

    /// What one lane adds to an index.
    pub fn step(&self, index: &Linear) -> i64 {
        self.vector.map_or(0, |vector| index.coefficient(vector))
    }
}

impl Printer<'_> {
    pub fn point<'s>(&self, sweep: &'s Sweep, block: &Block, [row, vector]: [usize; 2]) -> Point<'s> {
        let offsets = [(self.simd.tile(sweep).along, row), (sweep.vector, vector * self.simd.lanes)];
        Point {
            sweep,
            vector: sweep.vector,
            offsets: offsets.into_iter().filter_map(|(dim, offset)| Some((dim?, offset as i64))).collect(),
            lanes: block.tail.clone().filter(|_| vector + 1 == block.vectors).map(|tail| ["0".to_owned(), tail]),
            values: HashMap::new(),
        }
    }

    pub fn value(&mut self, id: Id, point: &mut Point) -> Value {
        if let Some(known) = point.values.get(&id) {
            return known.clone();
        }
        let dtype = self.program.exprs.dtype(id);
        let value = match &self.program.exprs[id] {
            Expr::Constant(value) => Value::literal(dtype, *value),
            Expr::Index(index) => self.index_value(index, dtype, point),
            Expr::Read(location) | Expr::Word(location, _) => self.load(id, location, point),
            Expr::Map(op, operands) => {
                let operands = operands.iter().map(|&operand| self.value(operand, point)).collect_vec();
                self.apply(*op, &operands)
            }
            Expr::Within { bounds, inside, outside } => self.within(id, bounds, [*inside, *outside], point),
        };
        point.values.insert(id, value.clone());
        value
    }

    /// The terms and the constant of an index at a point's first lane.
    pub fn terms(&mut self, index: &Linear, point: &mut Point) -> (Vec<(String, i64)>, i64) {
        let shift: i64 = point.offsets.iter().map(|&(dim, offset)| index.coefficient(dim) * offset).sum();
        let name = |&(var, by): &(Var, i64)| match var {
            Var::Dim(dim) => (format!("i{}", dim.index()), by),
            Var::Value(id, _) => (self.value(id, point).text, by),
        };
        (index.terms().iter().map(name).collect(), index.constant + shift)
    }

    pub fn named(&mut self, text: &str, dtype: DType, form: Form) -> Value {
        Value::new(self.code.constant(Library::type_name(dtype, form), text), dtype, form)
    }

    pub fn in_form(&mut self, value: &Value, form: Form) -> Value {
        if value.form == form {
            return value.clone();
        }
        let splat = self.library.splat(value.dtype, &value.text);
        Value { constant: value.constant, ..self.named(&splat, value.dtype, form) }
    }

    /// An operation on values of one form, as an expression.
    pub fn map(&mut self, op: ScalarOp, operands: &[Value]) -> String {
        let last = &operands[operands.len() - 1];
        let arguments = operands.iter().map(|it| Argument { text: &it.text, constant: it.constant }).collect_vec();
        self.library.map(op, last.dtype, last.form, &arguments)
    }

    pub fn apply(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        let form = if operands.iter().any(|it| it.form == Form::Vector) { Form::Vector } else { Form::Scalar };
        let operands = operands.iter().map(|operand| self.in_form(operand, form)).collect_vec();
        let result = self.map(op, &operands);
        self.named(&result, op.result(operands[operands.len() - 1].dtype), form)
    }

    /// Writes a value where its sweep says.
    pub fn store(&mut self, value: &Value, point: &mut Point) {
        let Address { pointer, offset, step, dtype, .. } = self.address(None, &point.sweep.into, point);
        let value = self.in_form(value, Point::form_of(point.vector));
        let high = point.lanes.as_ref().map(|lanes| lanes[1].as_str());
        let statement = match (value.form, step, high) {
            (Form::Scalar, ..) | (_, 1, None) => self.library.store(dtype, value.form, &pointer, &offset, &value.text),
            (_, 1, Some(high)) => self.library.store_lanes(dtype, &pointer, &offset, &value.text, high),
            _ => {
                let (offset, lane) = (format!("{offset} + l * {step}"), format!("{}[l]", value.text));
                let one = self.library.store(dtype, Form::Scalar, &pointer, &offset, &lane);
                format!("for (int64_t l = 0; l < {}; l++) {one}", high.unwrap_or("FW_LANES"))
            }
        };
        self.code.line(statement + ";");
    }

    fn load(&mut self, id: Id, location: &Location, point: &mut Point) -> Value {
        let Address { pointer, offset, step, dtype, is_padded } = self.address(Some(id), location, point);
        let (own, lanes) = (self.program.exprs.dtype(id), point.lanes.as_ref().filter(|_| !is_padded));
        let mut lane =
            |lane: &str| self.library.load(dtype, Form::Scalar, &pointer, &format!("{offset} + {lane} * {step}"));
        let loaded = match (step, lanes) {
            (0, _) => {
                let scalar = self.library.load(dtype, Form::Scalar, &pointer, &offset);
                return self.named(&scalar, own, Form::Scalar);
            }
            (1, None) => self.library.load(dtype, Form::Vector, &pointer, &offset),
            (1, Some([low, high])) => self.library.load_lanes(dtype, &pointer, &offset, low, high),
            (_, None) => format!("{{{}}}", (0..self.simd.lanes).map(|l| lane(&l.to_string())).join(", ")),
            (_, Some([low, high])) => {
                let (one, gathered) = (lane("l"), self.code.variable(Library::type_name(own, Form::Vector), "{0}"));
                self.code.line(format!("for (int64_t l = {low}; l < {high}; l++) {gathered}[l] = {one};"));
                return Value::new(gathered, own, Form::Vector);
            }
        };
        self.named(&loaded, own, Form::Vector)
    }

    fn index_value(&mut self, index: &Linear, dtype: DType, point: &mut Point) -> Value {
        let ((terms, constant), step) = (self.terms(index, point), point.step(index));
        let scalar = Library::type_name(dtype, Form::Scalar);
        let first = self.named(&format!("({scalar})({})", sum(terms, constant)), dtype, Form::Scalar);
        if step == 0 {
            return first;
        }
        let numbers = self.library.lane_numbers();
        let mut steps = self.named(&numbers, DType::I32, Form::Vector);
        if dtype != DType::I32 {
            steps = self.apply(ScalarOp::Convert(dtype), &[steps]);
        }
        if step != 1 {
            steps = self
                .apply(ScalarOp::Binary(BinaryOp::Mul), &[steps, Value::literal(dtype, Scalar::from_i64(step, dtype))]);
        }
        self.apply(ScalarOp::Binary(BinaryOp::Add), &[first, steps])
    }

    /// Whether every vector lies wholly inside a bound or wholly outside, as where channels are concatenated.
    fn is_whole_vectors(&self, index: &Linear, extent: i64, point: &Point) -> bool {
        let (lanes, Some(vector)) = (self.simd.lanes as i64, point.vector) else { return false };
        let start = match self.extents[self.program.exprs.span(vector)] {
            Extent { fixed: Some(first), .. } => first,
            Extent { longest, shortest: Some(_), .. } if longest.is_multiple_of(self.simd.lanes) => 0,
            _ => return false,
        };
        let others = index.terms().iter().filter(|term| term.0 != Var::Dim(vector)).map(|term| term.1);
        point.step(index) == 1 && others.chain([start + index.constant, extent]).all(|it| it % lanes == 0)
    }

    /// A bound that is the same across the lanes becomes a branch. Any other narrows the lanes that may touch memory.
    fn within(&mut self, id: Id, bounds: &[(Linear, i64)], [inside, outside]: [Id; 2], point: &mut Point) -> Value {
        let (mut conditions, mut lanes) = (Vec::new(), None);
        for (index, extent) in bounds {
            // An index that falls across the lanes is in bounds where its mirror image is.
            let index = if point.step(index) < 0 { index.clone() * -1 + (extent - 1) } else { index.clone() };
            let ((terms, constant), step) = (self.terms(&index, point), point.step(&index));
            let first = self.code.constant("int64_t", &sum(terms, constant));
            if step == 0 || self.is_whole_vectors(&index, *extent, point) {
                conditions.push(format!("(uint64_t){first} < {extent}"));
                continue;
            }
            let [low, high] = [0, *extent].map(|edge| format!("({} - {first}) / {step}", edge + step - 1));
            let all = || ["0".to_owned(), "FW_LANES".to_owned()];
            let [least, most] = lanes.or_else(|| point.lanes.clone()).unwrap_or_else(all);
            lanes = Some([self.choose(&low, ">", &least), self.choose(&high, "<", &most)]);
        }
        conditions.extend(lanes.iter().map(|[low, high]| format!("{low} < {high}")));

        let exprs = &self.program.exprs;
        let (dtype, form) = (exprs.dtype(id), Point::form_of(point.vector.filter(|&vector| exprs.varies(id, vector))));
        let evaluate = |this: &mut Self, id: Id, point: &mut Point| {
            let value = this.value(id, point);
            this.in_form(&value, form)
        };
        let first = match lanes {
            Some(_) => evaluate(self, outside, point).text,
            None => "{0}".to_owned(),
        };
        let result = Value::new(self.code.variable(Library::type_name(dtype, form), &first), dtype, form);
        self.code.open(format!("if ({})", conditions.join(" && ")));
        let narrowed = &mut Point { lanes: lanes.clone().or_else(|| point.lanes.clone()), ..point.clone() };
        let chosen = evaluate(self, inside, narrowed);
        let (chosen, otherwise) = match &lanes {
            Some([low, high]) => {
                let between = self.library.lanes_between(low, high);
                let between = self.named(&between, DType::Bool, Form::Vector);
                (self.map(ScalarOp::Select, &[between, chosen, result.clone()]), None)
            }
            None => (chosen.text, Some(outside)),
        };
        self.code.line(format!("{} = {chosen};", result.text));
        self.code.close();
        if let Some(outside) = otherwise {
            self.code.open("else");
            let fill = evaluate(self, outside, &mut point.clone());
            self.code.line(format!("{} = {};", result.text, fill.text));
            self.code.close();
        }
        result
    }
}
