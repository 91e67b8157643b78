//! The program that `fw_load` runs: the work on weights, and the copies that fill the model's own memory.
//!
//! A result of that work which a run reads plain is written straight to the model's memory. One that a run reads only
//! packed is packed as soon as it is complete, and its temporary memory then serves the next.

use std::ops::Range;

use fusewright_graph::Role;
use fusewright_kernel::simd::Packing;
use fusewright_schedule::Schedule;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::memory::{Address, Origin, reserve};
use super::steps::{Lowering, Scope};
use super::table::{Row, Table};
use crate::EmitError;

/// One of the model's copies of a value: how it is packed, its offset, and the value's size.
type Copy = (Option<Packing>, u64, u64);

/// The load's table. The run must have been lowered, since that decides which copies the model holds.
pub(super) fn load(schedule: &Schedule, lowering: &mut Lowering) -> Result<Table, EmitError> {
    let work = work(schedule, lowering)?;
    let mut copies: FxHashMap<Address, Vec<Copy>> = FxHashMap::default();
    let mut sources = Vec::new();
    for ((origin, packing), offset) in std::mem::take(&mut lowering.held.copies) {
        let (source, bytes) = match origin {
            Origin::AtLoad(source, bytes) => (source, bytes),
            Origin::At(source) => (source, 0),
        };
        copies.entry(source).or_default().push((packing, offset, bytes));
        sources.push(source);
    }

    let statements = statements(work.rows);
    let prepared_in = |rows: &[Row]| {
        rows.iter()
            .flat_map(|row| &row.operands)
            .copied()
            .filter(|it| matches!(it, Address::Prepared(_)))
            .unique()
            .collect_vec()
    };
    let last_uses =
        statements.iter().enumerate().flat_map(|(at, rows)| prepared_in(rows).into_iter().map(move |it| (it, at)));
    let last_uses: FxHashMap<_, _> = last_uses.collect();
    let mut table = Table { rows: Vec::new(), arena_bytes: work.arena_bytes };
    let mut live: FxHashMap<Address, (Address, Range<u64>)> = FxHashMap::default();
    for (at, mut rows) in statements.into_iter().enumerate() {
        let results = prepared_in(&rows);
        for &result in results.iter() {
            let (Address::Prepared(position), false) = (result, live.contains_key(&result)) else { continue };
            let home = match copies.get(&result).into_iter().flatten().find(|copy| copy.0.is_none()) {
                Some(&(_, offset, _)) => (Address::Held(offset), 0..0),
                None => {
                    let bytes = schedule.buffers[schedule.outputs[position]].ty.bytes();
                    let range = first_fit(work.arena_bytes, bytes, live.values().map(|(_, range)| range));
                    table.arena_bytes = table.arena_bytes.max(range.end);
                    (Address::Arena(range.start), range)
                }
            };
            live.insert(result, home);
        }
        for operand in rows.iter_mut().flat_map(|row| &mut row.operands) {
            *operand = live.get(operand).map_or(*operand, |home| home.0);
        }
        table.rows.extend(rows);
        for result in results.into_iter().filter(|result| last_uses[result] == at) {
            let (home, _) = live.remove(&result).expect("it was placed above");
            fill(home, copies.remove(&result).unwrap_or_default(), lowering, &mut table);
        }
    }
    // A result that no step wrote is empty.
    for source in sources.into_iter().filter(|source| !matches!(source, Address::Prepared(_))) {
        fill(source, copies.remove(&source).unwrap_or_default(), lowering, &mut table);
    }
    Ok(table)
}

/// The schedule's own steps, whose results have no address yet.
fn work(schedule: &Schedule, lowering: &mut Lowering) -> Result<Table, EmitError> {
    let mut weights = 0..;
    // The load reads no input, so what stands for one does not matter.
    let parameters = schedule.graph.parameters().iter().map(|parameter| match parameter.role {
        Role::Weight => Origin::At(Address::Input(weights.next().unwrap_or_default())),
        _ => Origin::At(Address::Number(0)),
    });
    let parameters = parameters.collect_vec();
    let outputs = (0..schedule.outputs.len()).map(|position| Origin::At(Address::Prepared(position))).collect_vec();
    let spare = schedule.arena_bytes;
    let mut table = Table { rows: Vec::new(), arena_bytes: spare };
    lowering.is_at_load = true;
    lowering.schedule(
        &Scope { schedule, parameters: &parameters, prepared: &[], outputs: &outputs, arena: 0, spare },
        &mut table,
    )?;
    Ok(table)
}

/// Each outermost row, with those inside it.
fn statements(rows: Vec<Row>) -> Vec<Vec<Row>> {
    let statement = |rows: &mut std::vec::IntoIter<Row>| {
        let count = 1 + rows.as_slice().first()?.inside;
        Some(rows.take(count).collect())
    };
    rows.into_iter().batching(statement).collect()
}

/// The lowest range of so many bytes, from `start` on, that overlaps none that is `taken`.
fn first_fit<'a>(mut start: u64, bytes: u64, taken: impl Iterator<Item = &'a Range<u64>>) -> Range<u64> {
    for range in taken.filter(|range| !range.is_empty()).sorted_by_key(|range| range.start) {
        if reserve(&mut { start }, 0).saturating_add(bytes) <= range.start {
            break;
        }
        start = range.end;
    }
    reserve(&mut start, bytes)..start
}

fn fill(source: Address, copies: Vec<Copy>, lowering: &mut Lowering, table: &mut Table) {
    for (packing, offset, bytes) in copies {
        match packing {
            Some(packing) => _ = table.push(lowering.packer(&packing, 0), vec![source, Address::Held(offset)]),
            None => lowering.copy(source, Address::Held(offset), bytes, table),
        }
    }
}
