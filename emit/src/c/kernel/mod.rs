//! One launch as C: a task function for each of its nests, printed from its [vector loops](fusewright_kernel::simd).
//!
//! | Module | Prints |
//! |---|---|
//! | [`loops`] | The loops over tiles, and those over the positions of one tile in blocks of registers |
//! | [`sweep`] | What happens in a block: a value that is stored, or the totals of a fold |
//! | [`value`] | One expression at one point of a block |
//! | [`address`] | Where an element lies |

mod address;
mod code;
mod loops;
mod sweep;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeSet;

use fusewright_kernel::simd::{Extent, Packing, ScratchLayout, Simd, Structure, Vectorised};
use fusewright_kernel::{Body, Plan};
use indexmap::IndexSet;
use itertools::Itertools;

use self::code::Code;
use super::library::Library;

/// The C function that [`pack`] calls.
pub(super) const PACK: &str = include_str!("pack.c");

/// A launch, ready to be put in functions.
pub(super) struct Kernel {
    /// They run in order, each by `fw_parallel`.
    pub nests: Vec<Nest>,
    /// What `buffers[i]` must point to.
    pub operands: Vec<Operand>,
    /// For each thread.
    pub scratch_bytes: usize,
}

pub(super) struct Nest {
    /// The statements of an `fw_task`.
    pub body: String,
    pub tasks: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    /// The body's buffer at this position.
    Buffer(usize),
    /// A copy of a weight, made at load.
    Packed(Packing),
}

struct Printer<'a> {
    body: &'a Body,
    plan: &'a Plan,
    simd: &'a Simd,
    program: &'a Vectorised,
    /// By span.
    extents: &'a [Extent],
    layout: &'a ScratchLayout,
    library: &'a mut Library,
    operands: IndexSet<Operand>,
    /// The declarations of the pointers that the current nest uses.
    pointers: BTreeSet<String>,
    code: Code,
}

/// # Panics
/// If the plan is not a CPU's.
pub(super) fn kernel(body: &Body, plan: &Plan, library: &mut Library) -> Kernel {
    let simd = plan.simd.as_ref().expect("a schedule for C has vector loops");
    let program = &Vectorised::new(body, &Structure::of(body, plan, simd));
    let extents = &program.exprs.extents(body, plan);
    let layout = &program.scratch_layout(extents, simd.lanes);
    let (operands, pointers, code) = Default::default();
    let mut printer = Printer { body, plan, simd, program, extents, layout, library, operands, pointers, code };
    let nest = |top| {
        let tasks = printer.nest(top);
        let pointers = std::mem::take(&mut printer.pointers).into_iter().map(|line| format!("    {line}\n")).join("");
        Nest { body: pointers + &std::mem::take(&mut printer.code).into_text(), tasks }
    };
    let nests = program.tops().map(nest).collect();
    Kernel { nests, operands: printer.operands.into_iter().collect(), scratch_bytes: layout.bytes as usize }
}

/// The statement that packs a weight from one pointer to another.
pub(super) fn pack(packing: &Packing, from: &str, to: &str) -> String {
    let Packing { dtype, start, outer, columns, panel, inner, group, .. } = packing;
    // A loop whose third figure is not 0 runs over columns, this many at a step.
    let plain = |&(extent, stride): &(usize, i64)| (extent, stride, 0);
    let panels = (columns.0.div_ceil(*panel), columns.1 * *panel as i64, *panel);
    let loops = outer.iter().map(plain).chain([panels]).chain(inner.iter().map(plain));
    let loops = loops.chain([(*panel, columns.1, 1)]).chain((group.0 > 1).then(|| plain(group))).collect_vec();
    let listed = loops.iter().map(|(extent, stride, step)| format!("{{{extent}, {stride}, {step}}}")).join(", ");
    let (bits, count, columns) = (dtype.bits(), loops.len(), columns.0);
    format!("fw_pack({to}, 0, {from}, {start}, {bits}, {columns}, {count}, (const fw_pack_loop[]){{{listed}}});")
}
