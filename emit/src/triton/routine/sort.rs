//! A sort as a bitonic [`Network`].
//!
//! An entry is its *source*, the place that it had in its line, with the operands that the comparator reads. Each step
//! asks what the interpreter's merge asks: whether the entry with the later source goes before the other. So ties keep
//! their order, padding ends up last, and the result is a permutation whatever the comparator answers. Launches hand
//! on only the sources, and the last gathers every result by them.

use fusewright_graph::{DType, Graph, Id, Op, TensorType};
use fusewright_kernel::routine::{Network, Pass};
use itertools::Itertools;

use super::{Printer, Routine};
use crate::triton::syntax::{Printed, Unprintable};

impl Printer<'_> {
    pub(super) fn sort(mut self, operands: &[Id], before: &Graph) -> Printed<Routine> {
        let (schedule, step, extent) = (self.schedule, self.step, self.shape[self.axis]);
        let network = Network::new(self.shape, self.axis);
        let (Network { lines, levels, block, .. }, passes) = (network, network.passes());
        if levels > 30 {
            return Unprintable::because("its lines are too long to number in 32 bits");
        }
        let buffer = |operand: usize| {
            let holds = |&read: &usize| schedule.buffers[read].value == operands[operand];
            step.reads.iter().position(holds).expect("a step reads its operands")
        };
        let (keys, is_long) = (Network::keys(before), passes.len() > 1);

        self.open(is_long, &["FIRST", "LAST", "LOW", "HIGH"], network.blocks().saturating_mul(block));
        self.lines.push(format!("at = _entries(block, {}, LOW, HIGH)", block.ilog2()));
        self.lines.push(format!("line, place = at >> {levels}, at & {}", (1_usize << levels) - 1));
        self.lines.push("source = place.to(tl.int32)");
        if is_long {
            self.lines.push("if FIRST > 1: source = tl.load(scratch + at)");
        }
        let entry = "source.to(at.dtype)";
        for &key in &keys {
            let pointer = self.pointer(buffer(key), entry);
            self.lines.push(format!("k{key} = tl.load({pointer}, mask=(line < {lines}) & (source < {extent}))"));
        }
        self.lines.open("for level in tl.static_range(FIRST, LAST + 1):");
        self.lines.open("for bit in tl.static_range((level if level < HIGH else HIGH) - 1, LOW - 1, -1):");
        let distance = format!("1 << (bit + {} - HIGH)", block.ilog2());
        self.lines.push(format!("other = _partner(source, {distance}, tl.int32)"));
        self.lines.push("is_later = source > other");
        for &key in &keys {
            let carrier = Self::carrier(schedule.graph[operands[key]].ty.dtype);
            self.lines.push(format!("o{key} = _partner(k{key}, {distance}, {carrier})"));
        }
        let answer = self.compare(before, block)?;
        self.lines.push(format!("overtakes = {answer} & (tl.maximum(source, other) < {extent})"));
        self.lines.push("takes_first = (((place >> bit) ^ (place >> level)) & 1) == 0");
        self.lines.push("stays = (is_later == overtakes) == takes_first");
        self.lines.push("source = tl.where(stays, source, other)");
        keys.iter().for_each(|key| self.lines.push(format!("k{key} = tl.where(stays, k{key}, o{key})")));
        self.lines.close();
        self.lines.close();

        if is_long {
            self.lines.open(format!("if LAST < {levels} or LOW > 0:"));
            self.lines.push("tl.store(scratch + at, source)");
            self.lines.close();
            self.lines.open("else:");
        }
        self.lines.push(format!("inside = (line < {lines}) & (place < {extent})"));
        for (write, &written) in step.writes.iter().enumerate() {
            let value = match schedule.position(written) {
                key if keys.contains(&key) => format!("k{key}"),
                operand => format!("tl.load({}, mask=inside)", self.pointer(buffer(operand), entry)),
            };
            let pointer = self.pointer(step.reads.len() + write, "place");
            self.lines.push(format!("tl.store({pointer}, {value}, mask=inside)"));
        }

        let launch = |Pass { levels, bits, .. }: &Pass| {
            let (first, last, warps) = (levels.start(), levels.end(), network.warps());
            let settings = format!("FIRST={first}, LAST={last}, LOW={}, HIGH={}", bits.start, bits.end);
            format!("{settings}, num_warps={warps}")
        };
        Ok(Routine {
            text: self.lines.into_text(),
            blocks: network.blocks(),
            scratch: is_long.then(|| TensorType::new(DType::I32, &[network.entries()])),
            launches: passes.iter().map(launch).collect(),
        })
    }

    /// Prints the comparator on the later and the earlier entry of each pair, and returns its answer's variable.
    fn compare(&mut self, before: &Graph, block: usize) -> Printed<String> {
        let needed = before.needed(before.outputs().iter().map(|output| output.value), |_| false);
        let variable = |id: &Id| format!("v{}", id.index());
        for id in before.ids().filter(|id| needed[id.index()]) {
            let (node, x) = (&before[id], before[id].operands.iter().map(variable).collect_vec());
            let value = match &node.op {
                Op::Parameter(position) if position % 2 == 0 => format!("tl.where(is_later, k{0}, o{0})", position / 2),
                Op::Parameter(position) => format!("tl.where(is_later, o{0}, k{0})", position / 2),
                Op::Constant(tensor) if node.ty.elements() == 1 => {
                    self.dialect.filled(&format!("({block},)"), tensor.element(0), node.ty.dtype)
                }
                Op::Map(op) => self.dialect.expression(*op, before[node.operands[x.len() - 1]].ty.dtype, &x),
                _ => return Unprintable::because("its comparator has more than element-wise ops"),
            };
            self.lines.push(format!("{} = {value}", variable(&id)));
        }
        Ok(variable(&before.outputs()[0].value))
    }
}
