//! The steps that take several launches and scratch memory: sorts, scans and grouped products.

use fusewright_graph::{DType, TensorType};
use fusewright_kernel::Grouping;
use fusewright_schedule::Step;

use super::{Launcher, Statements};
use crate::EmitError;
use crate::triton::kernel::Inputs;
use crate::triton::memory::{Memory, Scope};
use crate::triton::routine;
use crate::triton::syntax::Printed;

/// These kernels have nothing to pipeline, and a comparator must round as the interpreter does.
const PLAIN: &str = "num_stages=1, enable_fp_fusion=False";

impl<'a> Launcher<'a> {
    /// A step that has no body.
    pub(super) fn routine(&mut self, step: &Step, scope: &Scope, out: &mut Statements) -> Result<(), EmitError> {
        let routine = match routine::print(scope.schedule, step, self.dialect()) {
            Ok(routine) => routine,
            Err(why) => return self.call_pytorch(step, &why, scope, out),
        };
        let (schedule, name) = (scope.schedule, &step.dispatches[0].name);
        let mut x = Vec::new();
        for buffer in step.reads.iter().chain(&step.writes).map(|&buffer| &schedule.buffers[buffer]) {
            let memory = self.tensors.memory(buffer.place, scope)?;
            x.push(self.addressed(&memory, &buffer.ty, &buffer.order));
        }
        x.extend(self.scratch(routine.scratch.as_slice()));
        self.define(name, &routine.text);
        for settings in &routine.launches {
            out.queue(format!("launch({name}, {}, {}, {settings}, {PLAIN})", routine.blocks, x.join(", ")), 1);
        }
        Ok(())
    }

    /// The launches of a grouped product on the tensors `x`. It queues nothing unless it can print them all.
    pub(super) fn grouped(
        &mut self,
        name: &str,
        grouping: &'a Grouping,
        inputs: &Inputs,
        x: &str,
        out: &mut Statements,
    ) -> Printed<()> {
        let Grouping { picks: count, matrices: blocks, rows, tile_axis, .. } = *grouping;
        let numbering = self.kernel(&grouping.numbering, inputs)?;
        let product = self.kernel(&grouping.product, &Inputs { tile_axis: Some(tile_axis), ..inputs.clone() })?;
        let (tiles, [block, warps]) = (grouping.product.body.extent(tile_axis), grouping.sort_block());
        let tables = self.scratch(&[count, tiles * rows, tiles].map(|length| TensorType::new(DType::I32, &[length])));
        let (matrices, sorted) = (&tables[0], tables[1..].join(", "));

        self.define(&format!("{name}_matrices"), &numbering.text);
        self.define(name, &product.text);
        let settings = format!("COUNT={count}, ROWS={rows}, BLOCK={block}, num_warps={warps}, {PLAIN}");
        out.queue(format!("launch({name}_matrices, {}, {x}, {matrices}, {})", numbering.blocks, numbering.options), 1);
        out.queue(format!("launch(_sort_picks, {blocks}, {matrices}, {sorted}, {settings})"), 1);
        out.queue(format!("launch({name}, {}, {x}, {sorted}, {})", product.blocks, product.options), 1);
        Ok(())
    }

    /// Tensors that last for one step. They lie past the schedule's own part of the arena, so all steps share them.
    fn scratch(&mut self, types: &[TensorType]) -> Vec<String> {
        let mut end = self.module.run.arena_bytes;
        let tensor = |ty: &TensorType| {
            let start = end.checked_next_multiple_of(self.module.alignment).unwrap_or(end);
            end = start.saturating_add(ty.bytes());
            self.tensors.tensor(&Memory::Arena(start), ty, &[])
        };
        let tensors = types.iter().map(tensor).collect();
        self.arena_bytes = self.arena_bytes.max(end);
        tensors
    }
}
