//! Loads, stores and windows.

use fusewright_graph::{DType, Reducer, Scalar};
use fusewright_kernel::AxisSet;
use fusewright_kernel::lowered::{Access, Binding, Lookup, Node, Write};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use super::loops::{Position, digit};
use crate::triton::syntax::{Printed, Unprintable, literal};

impl Printer<'_> {
    pub(super) fn load(&mut self, access: &Access, starts: &[usize], dtype: DType) -> Block {
        let (offset, _) = self.offset(access, starts);
        let guards = self.guards_of(access, access.offset.axes());
        let zero = literal(Scalar::ZERO, if self.dialect.holds_as_bytes(dtype) { DType::U8 } else { dtype });
        let masking = self
            .code
            .all(&guards)
            .map_or(String::new(), |mask| format!(", mask={}, other={zero}", self.code.aligned(&mask, offset.axes)));
        let text = format!("tl.load({}{masking})", pointer(access, &offset));
        self.code.bind("v", Block { text, axes: offset.axes, zero_outside: guards })
    }

    pub(super) fn store(&mut self, id: usize) -> Printed<()> {
        let (store, placed) = (&self.lowered.stores()[id], &self.lowered.nest().writes[id]);
        let (&value, starts) = placed.operands.split_last().expect("a store has a value");
        let function = writer(store.write, self.lowered.facts(value).dtype)?;
        let value = self.read(value);
        if self.store_described(id, &value) {
            return Ok(());
        }
        let (mut offset, clamped) = self.offset(&store.access, starts);
        if self.code.rank(offset.axes) < self.code.rank(store.axes) {
            offset = self.code.bind("at", offset);
            offset = self.code.broadcast(offset, store.axes);
        }

        let mut guards = self.guards_of(&store.access, store.axes);
        for [asked, used] in clamped.iter().filter(|_| store.write != Write::Plain) {
            guards.push(self.code.test("m", self.code.combined(&[asked, used], |x| x.join(" == "))));
        }
        // It runs on the first trip of the loops that it does not depend on.
        for (_, axis) in self.lowered.nest().loops_around(placed.scope).filter(|it| !store.axes.contains(it.1)) {
            let start = self.positions[&axis].start.as_ref().expect("the axis has a loop");
            guards.push(self.code.test("m", Block::scalar(format!("{start} == 0"))));
        }
        let mask = self.code.all(&guards).map(|mask| format!(", mask={}", self.code.aligned(&mask, store.axes)));
        let ordering = if matches!(store.write, Write::Scatter(Some(_))) { ", sem=\"relaxed\"" } else { "" };
        let (pointer, value) = (pointer(&store.access, &offset), self.code.aligned(&value, store.axes));
        self.code.push(format!("tl.{function}({pointer}, {value}{}{ordering})", mask.unwrap_or_default()));
        Ok(())
    }

    /// The guards of an access over these axes. In padded rows it runs to the end of the padding, since Triton moves
    /// a vector at once only if its lanes have one mask.
    fn guards_of(&mut self, access: &Access, axes: AxisSet) -> Vec<Block> {
        let Some((axis, pitch)) = self.body.overhang(access) else { return self.guards(axes) };
        let Position { index, mut guards, end, .. } = self.positions[&axis].clone();
        for guard in guards.iter_mut().filter(|guard| end.as_ref() == Some(&**guard)) {
            *guard = self.code.bind("m", index.with(format!("{} < {pitch}", index.text)));
        }
        [self.guards(axes - axis.into()), guards].concat()
    }

    /// Computes `source` with its derived axes at the window's indices. Its loads are masked outside them.
    pub(super) fn window(&mut self, bindings: &[Binding], source: usize, fill: Option<usize>) -> Block {
        let (mut inner, mut inside) = (self.positions.clone(), Vec::new());
        for Binding { axes, index: affine } in bindings {
            let mut index = self.index(affine);
            if self.code.rank(index.axes) == 0 {
                // A variable that is given a literal has 32 bits.
                index.text = self.widened(&index.text);
            }
            let index = self.code.bind("at", index);
            let extents = axes.iter().map(|&axis| self.body.extent(axis)).collect_vec();
            let (range, size) = (self.lowered.range(affine), extents.iter().product::<usize>() as i64);
            let conditions = [
                (*range.start() < 0).then(|| format!("{} >= 0", index.text)),
                (*range.end() >= size).then(|| format!("{} < {size}", index.text)),
            ];
            let own = conditions.into_iter().flatten().map(|text| self.code.test("m", index.with(text))).collect_vec();
            let guards = [self.guards(affine.axes()), own.clone()].concat();
            for (place, &axis) in axes.iter().enumerate() {
                let text =
                    digit(&index.text, extents[place + 1..].iter().product(), (place > 0).then(|| extents[place]));
                let index = self.code.bind(&axis.to_string(), index.with(text));
                inner.insert(axis, Position { index, guards: guards.clone(), end: None, start: None });
            }
            inside.extend(own);
        }
        let outer = std::mem::replace(&mut self.positions, inner);
        let block = self.read(source);
        self.positions = outer;
        match fill {
            None => block,
            Some(fill) if matches!(self.lowered.node(fill), Node::Constant(_, Scalar::ZERO)) => {
                self.masked(block, &inside, Scalar::ZERO, self.lowered.facts(fill).dtype)
            }
            Some(fill) => {
                let Some(inside) = self.code.all(&inside) else { return block };
                let fill = self.read(fill);
                self.code.combine("v", &[&inside, &block, &fill], |x| format!("tl.where({})", x.join(", ")))
            }
        }
    }

    /// A block with `fill` wherever a guard fails.
    pub(super) fn masked(&mut self, block: Block, guards: &[Block], fill: Scalar, dtype: DType) -> Block {
        let known = if fill == Scalar::ZERO { &block.zero_outside[..] } else { &[] };
        let guards = guards.iter().filter(|guard| !known.contains(guard)).cloned().collect_vec();
        let Some(mask) = self.code.all(&guards) else { return block };
        let filler = self.constant(fill, dtype);
        let mut masked = self.code.combine("v", &[&mask, &block, &filler], |x| format!("tl.where({})", x.join(", ")));
        if fill == Scalar::ZERO {
            masked.zero_outside = [known, &guards].concat();
        }
        masked
    }

    /// The position of an access in its buffer, unbound, and each run-time start before and after it is clamped.
    pub(super) fn offset(&mut self, access: &Access, starts: &[usize]) -> (Block, Vec<[Block; 2]>) {
        let starts = access.lookups.iter().zip(starts).map(|(lookup, &start)| self.clamp(lookup, start)).collect_vec();
        let address = self.lowered.address(access);
        let affine = address.as_ref().unwrap_or(&access.offset);
        let fixed = affine.terms().iter().map(|(axis, coefficient)| (&self.positions[axis].index, *coefficient));
        let looked_up = starts.iter().zip(&access.lookups).map(|([_, start], lookup)| (start, lookup.stride));
        let offset = self.sum(&looked_up.chain(fixed).collect_vec(), affine.constant);
        if address.is_some() {
            return (offset, starts);
        }
        let flat = self.code.bind("at", offset);
        let strides = self.lowered.strides(access.buffer).into_iter().filter(|&[extent, ..]| extent > 1);
        let terms =
            strides.map(|[extent, written, stored]| format!("{} * {stored}", digit(&flat.text, written, Some(extent))));
        (flat.with(terms.format(" + ").to_string()), starts)
    }

    pub(super) fn clamp(&mut self, lookup: &Lookup, start: usize) -> [Block; 2] {
        let (mut asked, dtype) = (self.read(start), self.lowered.facts(start).dtype);
        if dtype == DType::U64 {
            asked = self.code.bind("v", asked.with(format!("tl.minimum({}, {})", asked.text, lookup.limit + 1)));
        }
        let wide = if dtype.bits() < 32 || dtype == DType::I32 { self.index_type } else { DType::I64 };
        let asked = self.convert(asked, dtype, wide);
        let used = asked.with(format!("tl.minimum(tl.maximum({}, 0), {})", asked.text, lookup.limit));
        let used = self.code.bind("at", used);
        [asked, self.convert(used, wide, self.index_type)]
    }
}

fn pointer(access: &Access, offset: &Block) -> String {
    match offset.text.contains(' ') {
        true => format!("b{} + ({})", access.buffer, offset.text),
        false if offset.text == "0" && offset.axes == AxisSet::EMPTY => format!("b{}", access.buffer),
        false => format!("b{} + {}", access.buffer, offset.text),
    }
}

/// The function of Triton that makes a write.
fn writer(write: Write, dtype: DType) -> Printed<&'static str> {
    let is_word = dtype.bits() >= 32;
    match write {
        Write::Plain | Write::Scatter(None) => Ok("store"),
        Write::Scatter(Some(Reducer::Sum)) if is_word || matches!(dtype, DType::F16 | DType::BF16) => Ok("atomic_add"),
        // On floats these two would lose a NaN.
        Write::Scatter(Some(Reducer::Max)) if is_word && dtype.is_integer() => Ok("atomic_max"),
        Write::Scatter(Some(Reducer::Min)) if is_word && dtype.is_integer() => Ok("atomic_min"),
        Write::Scatter(Some(reducer)) => Unprintable::because(format!("Triton has no atomic {reducer} of `{dtype}`")),
    }
}
