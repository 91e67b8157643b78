//! Asks what a kernel would cost in other types. The result can be counted and priced, but not run: no scale is
//! chosen that would make a narrower type hold the values.

use fusewright_graph::{DType, Scalar, ScalarOp};

use super::{Body, Draft, Fold, Node, Term, Value};

impl Body {
    /// The body with its buffers stored in these types, and with its products of floats in `multiplied`.
    /// Other arithmetic keeps the type of its operands.
    #[doc(hidden)]
    pub fn retyped(&self, stored: impl IntoIterator<Item = DType>, multiplied: Option<DType>) -> Self {
        let mut retyper = Retyper { body: self, draft: Draft::of(self) };
        retyper.draft.buffers.iter_mut().zip(stored).for_each(|(buffer, dtype)| buffer.ty.dtype = dtype);
        for value in self.values() {
            match (self.node(value), multiplied) {
                (Node::Load(_), _) => {
                    let widened = retyper.as_type(value, self.facts(value).dtype);
                    retyper.draft.define(value, widened);
                }
                (Node::Fold(fold @ Fold { term: Term::Product { operands, taps, precision }, .. }), Some(dtype))
                    if fold.dtype.is_float() =>
                {
                    let operands = operands.map(|operand| retyper.as_type(operand, dtype));
                    let term = Term::Product { operands, taps: *taps, precision: *precision };
                    retyper.draft.replace(value, Node::Fold(Fold { term, ..fold.clone() }));
                }
                // A rounding to the written type is one to `multiplied` now, which happens where a value is used so.
                (Node::Map(ScalarOp::Convert(to), x), Some(_))
                    if to.is_float() && self.facts(x[0]).dtype.is_float() =>
                {
                    retyper.draft.define(value, x[0]);
                }
                _ => {}
            }
        }
        for (position, store) in self.stores.iter().enumerate() {
            let dtype = retyper.draft.buffers[store.access.buffer].ty.dtype;
            if dtype != self.facts(store.value).dtype {
                retyper.draft.stores[position].value = retyper.as_type(store.value, dtype);
            }
        }
        retyper.draft.finish()
    }
}

struct Retyper<'a> {
    body: &'a Body,
    draft: Draft,
}

impl Retyper<'_> {
    /// The value in `dtype`, converted once and as early as can be, so that a halo is held in that type.
    fn as_type(&mut self, value: Value, dtype: DType) -> Value {
        let converted = match self.body.node(value) {
            Node::Load(_) => self.draft.push(self.body.node(value).clone()),
            Node::Constant(..) => self.draft.push(Node::Constant(dtype, Scalar::ZERO)),
            Node::Map(ScalarOp::Convert(_), x) if self.body.facts(x[0]).dtype.is_float() => self.as_type(x[0], dtype),
            Node::Window { source, bindings, fill } => {
                let (source, fill) = (self.as_type(*source, dtype), fill.map(|fill| self.as_type(fill, dtype)));
                self.draft.push(Node::Window { source, bindings: bindings.clone(), fill })
            }
            _ => value,
        };
        self.draft.convert(converted, dtype)
    }
}
