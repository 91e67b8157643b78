//! A body under construction, whose nodes may come in any order, repeat, or be unused.

use fusewright_graph::{BinaryOp, DType, ScalarOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Body, Buffer, BufferKind, Facts, Node, Store, Value};
use crate::axis::{AxisDef, Hull};
use crate::{Axis, AxisSet};

#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub axes: Vec<AxisDef>,
    pub buffers: Vec<Buffer>,
    pub stores: Vec<Store>,
    slots: Vec<Slot>,
}

#[derive(Debug)]
enum Slot {
    Reserved,
    Same(Value),
    Node(Node),
}

impl Draft {
    /// A draft in which each of the body's values means what it did.
    pub fn of(body: &Body) -> Self {
        let slots = body.nodes.iter().cloned().map(Slot::Node).collect();
        Self { axes: body.axes.clone(), buffers: body.buffers.clone(), stores: body.stores.clone(), slots }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// A new tileable axis, if the body has room for one.
    pub fn axis(&mut self, extent: usize) -> Option<Axis> {
        let axis = Axis::new(self.axes.len())?;
        self.axes.push(AxisDef { extent, hull: None, bases: axis.into() });
        Some(axis)
    }

    /// The derived axis over this hull. Its tiles move with the axes that all the indices share.
    pub fn derived_axis(&mut self, extent: usize, hull: Hull) -> Option<Axis> {
        let bases = hull.indices.iter().map(|index| self.bases(index.axes())).reduce(|a, b| a & b);
        let def = AxisDef { extent, hull: Some(hull), bases: bases.unwrap_or_default() };
        // An axis that moves with nothing is never shared, since one tile may need two such axes.
        let known = self.axes.iter().position(|other| *other == def && !def.bases.is_empty());
        let axis = Axis::new(known.unwrap_or(self.axes.len()))?;
        self.axes.extend(known.is_none().then_some(def));
        Some(axis)
    }

    pub fn bases(&self, axes: AxisSet) -> AxisSet {
        axes.iter().map(|axis| self.axes[axis.index()].bases).collect()
    }

    /// A value to use now and to [define](Self::define) later.
    pub fn reserve(&mut self) -> Value {
        self.slots.push(Slot::Reserved);
        Value(self.slots.len() - 1)
    }

    /// Makes every use of `value` a use of `meaning`, which must not depend on it.
    pub fn define(&mut self, value: Value, meaning: Value) {
        self.slots[value.0] = Slot::Same(meaning);
    }

    pub fn push(&mut self, node: Node) -> Value {
        self.slots.push(Slot::Node(node));
        Value(self.slots.len() - 1)
    }

    /// The node that a value was pushed as.
    pub fn node(&self, value: Value) -> Option<&Node> {
        if let Slot::Node(node) = &self.slots[value.0] { Some(node) } else { None }
    }

    pub fn replace(&mut self, value: Value, node: Node) {
        self.slots[value.0] = Slot::Node(node);
    }

    pub fn map(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        self.push(Node::Map(op, SmallVec::from_slice(operands)))
    }

    pub fn binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        self.map(ScalarOp::Binary(op), &[lhs, rhs])
    }

    /// A conversion, which vanishes if the value turns out to have the type, or to have been widened from it.
    pub fn convert(&mut self, value: Value, dtype: DType) -> Value {
        self.map(ScalarOp::Convert(dtype), &[value])
    }

    /// Keeps what the stores reach, once each, operands first.
    pub fn finish(self) -> Body {
        let Self { axes, buffers, mut stores, slots } = self;
        let body = Body { axes, buffers, nodes: Vec::new(), facts: Vec::new(), stores: Vec::new() };
        let mut interner = Interner { done: vec![None; slots.len()], slots, known: FxHashMap::default(), body };
        for store in &mut stores {
            store.value = interner.intern(store.value);
            store.access.lookups.iter_mut().for_each(|lookup| lookup.start = interner.intern(lookup.start));
        }
        Body { stores, ..interner.body }
    }
}

struct Interner {
    slots: Vec<Slot>,
    done: Vec<Option<Value>>,
    known: FxHashMap<Node, Value>,
    body: Body,
}

impl Interner {
    /// The builder's limit on nodes bounds the recursion.
    fn intern(&mut self, drafted: Value) -> Value {
        if let Some(value) = self.done[drafted.0] {
            return value;
        }
        let value = match std::mem::replace(&mut self.slots[drafted.0], Slot::Reserved) {
            Slot::Reserved => unreachable!("a reserved value was never defined, or depends on itself"),
            Slot::Same(meaning) => self.intern(meaning),
            Slot::Node(mut node) => {
                let mut operands = SmallVec::new();
                node.for_operands(|operand| {
                    *operand = self.intern(*operand);
                    operands.push(*operand);
                });
                self.add(node, operands)
            }
        };
        self.done[drafted.0] = Some(value);
        value
    }

    fn add(&mut self, node: Node, operands: SmallVec<[Value; 3]>) -> Value {
        if matches!(node, Node::Map(ScalarOp::Convert(to), _) if to == self.body.facts(operands[0]).dtype) {
            return operands[0];
        }
        if let Node::Map(ScalarOp::Convert(to), _) = node
            && let Node::Map(ScalarOp::Convert(DType::F32 | DType::F64), origin) = self.body.node(operands[0])
            && (self.body.facts(origin[0]).dtype, to.is_float() && to.bits() < 32) == (to, true)
        {
            return origin[0];
        }
        *self.known.entry(node).or_insert_with_key(|node| {
            self.body.facts.push(facts(&self.body, node, operands));
            self.body.nodes.push(node.clone());
            Value(self.body.nodes.len() - 1)
        })
    }
}

fn facts(body: &Body, node: &Node, operands: SmallVec<[Value; 3]>) -> Facts {
    let below = || operands.iter().map(|&operand| body.facts(operand));
    let axes: AxisSet = below().map(|facts| facts.axes).collect();
    let loops: AxisSet = below().map(|facts| facts.loops).collect();
    let wave = below().map(|facts| facts.wave).max().unwrap_or(0) + usize::from(matches!(node, Node::Fold(_)));
    let (dtype, axes, loops) = match node {
        Node::Load(access) => {
            let own = access.offset.axes();
            (body.buffers[access.buffer].ty.dtype, axes | own, loops | body.bases(own))
        }
        Node::Constant(dtype, _) => (*dtype, axes, loops),
        Node::Index(dtype, index) => (*dtype, index.axes(), body.bases(index.axes())),
        Node::Map(op, values) => (op.result(body.facts(values[values.len() - 1]).dtype), axes, loops),
        Node::Fold(fold) => (fold.dtype, axes - fold.axes, loops - fold.axes),
        Node::RunningMax(over, value) => (body.facts(*value).dtype, axes - *over, loops | *over),
        Node::Window { source, bindings, fill } => {
            let bound: AxisSet = bindings.iter().flat_map(|binding| binding.axes.iter().copied()).collect();
            let own: AxisSet = bindings.iter().map(|binding| binding.index.axes()).collect();
            let filled = fill.map(|fill| body.facts(fill).axes).unwrap_or_default();
            let source = body.facts(*source);
            (source.dtype, (source.axes - bound) | own | filled, loops | body.bases(own))
        }
    };
    let reads_activations = below().any(|facts| facts.reads_activations)
        || matches!(node, Node::Load(access) if body.buffers[access.buffer].kind != BufferKind::Weight);
    Facts { operands, dtype, axes, loops, wave, reads_activations }
}
