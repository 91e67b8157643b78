//! The memories on the chip. Each operand lives in one buffer, and in at most one level inside the PEs.

use fusewright_kernel::units::{Bytes, Joules, JoulesPerByte};
use fusewright_kernel::{AxisSet, BufferKind, Count, Keeper, Room, Transfer};
use itertools::Itertools;

use crate::file::{Fields, range};
use crate::platform::Platform;
use crate::search::TooLarge;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Operand {
    Weights,
    /// Loaded activations, and values between a kernel's operations.
    Inputs,
    /// Sums, and results on their way out.
    Outputs,
}

const OPERANDS: [Operand; 3] = [Operand::Weights, Operand::Inputs, Operand::Outputs];

#[derive(Clone, Debug)]
pub(super) struct Levels {
    levels: Vec<Level>,
    onchip_bytes: f64,
    /// By operand, the bytes of it that one PE holds.
    pe_bytes: [f64; 3],
}

#[derive(Clone, Debug)]
struct Level {
    per_pe: bool,
    holds: Vec<Operand>,
    capacity: f64,
    /// For a level inside the PEs, of all of them together.
    bytes_per_cycle: f64,
    energy: JoulesPerByte,
}

/// Bytes read and written, by operand.
#[derive(Clone, Copy, Default)]
pub(super) struct Accesses {
    pub buffers: [f64; 3],
    pub in_pes: [f64; 3],
}

impl Operand {
    pub fn of(transfer: &Transfer) -> Self {
        match transfer.kind {
            _ if transfer.is_store => Self::Outputs,
            BufferKind::Weight => Self::Weights,
            _ => Self::Inputs,
        }
    }
}

impl Levels {
    pub fn read(fields: &mut Fields, platform: &Platform, pes: f64) -> Self {
        let names = fields.names_under("levels");
        let mut levels = names.iter().map(|name| Level::read(fields, name, pes)).collect_vec();
        let buffers = || levels.iter().filter(|level| !level.per_pe);
        let left = platform.onchip_bytes - buffers().map(|level| level.capacity).sum::<f64>();
        let each = left / buffers().filter(|level| level.capacity == 0.0).count() as f64;
        for (level, name) in levels.iter_mut().zip(&names).filter(|(level, _)| level.capacity == 0.0) {
            level.capacity = each;
            if each < 1.0 {
                fields.reject("onchip_bytes", format!("leaves nothing for the level `{}`", name.escape_debug()));
            }
        }
        for operand in OPERANDS {
            let holders = |per_pe| levels.iter().filter(|l| l.per_pe == per_pe && l.holds.contains(&operand)).count();
            if holders(false) != 1 || holders(true) > 1 {
                let problem =
                    format!("must hold {operand} in exactly one buffer, and in at most one level that is `per_pe`");
                fields.reject("levels", problem);
            }
        }
        let pe_bytes = OPERANDS.map(|operand| {
            let level = levels.iter().find(|level| level.per_pe && level.holds.contains(&operand));
            level.map_or(0.0, |level| level.capacity / level.holds.len() as f64)
        });
        Self { levels, onchip_bytes: platform.onchip_bytes, pe_bytes }
    }

    /// The elements of this width that one PE holds of an operand. It can always latch one.
    pub fn pe_words(&self, operand: Operand, width: f64) -> f64 {
        (self.pe_bytes[operand as usize] / width).max(1.0)
    }

    /// The bytes that a plan holds in the buffers, and whether that is with a second buffer for each moving tile.
    pub fn fit(&self, count: &Count) -> Result<(f64, bool), TooLarge> {
        self.held(count).map(|(held, double_buffered)| (held.total, double_buffered))
    }

    /// What a plan leaves free. Activations stay in the buffer that holds inputs.
    pub fn room(&self, running: Option<&Count>, cores: u64) -> Room {
        let Ok((held, _)) = running.map_or(Ok((Held::default(), false)), |count| self.held(count)) else {
            return Room::default();
        };
        let free = |operands: &[Operand]| {
            let holders = self.levels.iter().filter(|l| !l.per_pe && operands.iter().any(|it| l.holds.contains(it)));
            let free: f64 = holders.map(|level| level.capacity - level.sum(held.by_operand).min(held.total)).sum();
            (free.min(self.onchip_bytes - held.total) as u64).saturating_mul(cores)
        };
        Room {
            activations: free(&[Operand::Inputs]),
            weights: free(&[Operand::Weights]),
            total: free(&[Operand::Inputs, Operand::Weights]),
            keeper: Keeper::Scratchpads(cores),
        }
    }

    /// The cycles of the busiest level, and the energy of all.
    pub fn price(&self, accesses: &Accesses) -> (f64, Joules) {
        self.levels.iter().fold((0.0, Joules(0.0)), |(cycles, energy), level| {
            let bytes = level.sum(if level.per_pe { accesses.in_pes } else { accesses.buffers });
            (f64::max(cycles, bytes / level.bytes_per_cycle), energy + level.energy * Bytes(bytes))
        })
    }

    fn held(&self, count: &Count) -> Result<(Held, bool), TooLarge> {
        let single = Held::single(count);
        let double = single.doubled(count);
        match (self.load(&double), self.load(&single)) {
            (..=1.0, _) => Ok((double, true)),
            (_, ..=1.0) => Ok((single, false)),
            (_, load) => Err(TooLarge(load)),
        }
    }

    /// How full the fullest buffer is.
    fn load(&self, held: &Held) -> f64 {
        let buffers = self.levels.iter().filter(|level| !level.per_pe);
        let loads = buffers.map(|level| level.sum(held.by_operand).min(held.total) / level.capacity);
        loads.fold(held.total / self.onchip_bytes, f64::max)
    }
}

/// Bytes in the buffers. The operands may peak at different times, so `total` may be less than their sum.
#[derive(Default)]
struct Held {
    by_operand: [f64; 3],
    total: f64,
}

impl Held {
    /// A result can take the place of what it is computed from, if the same buffer holds both.
    fn single(count: &Count) -> Self {
        let footprint = count.footprint;
        let stored = count.transfers.iter().filter(|t| t.is_store).map(Transfer::tile_bytes).max().unwrap_or(0);
        let inputs = footprint.inputs.saturating_add(footprint.intermediates);
        let by_operand = [footprint.weights, inputs, stored.max(footprint.accumulators)].map(|bytes| bytes as f64);
        Self { by_operand, total: stored.max(footprint.total) as f64 }
    }

    /// With a second buffer for each tile that moves. While a product runs there is time to drain the last result
    /// and then fetch the next epilogue's operands, so those tiles share one.
    fn doubled(&self, count: &Count) -> Self {
        let depth: AxisSet = count.products.iter().map(|product| product.axes.depth).collect();
        let (mut by_operand, mut operands, mut second, mut shared) = (self.by_operand, 0.0, 0.0, 0.0_f64);
        for transfer in &count.transfers {
            let bytes = transfer.tile_bytes() as f64;
            let moving = if transfer.elements.visits > 1 { bytes } else { 0.0 };
            if depth.is_empty() || transfer.axes.meets(depth) {
                (operands, second) = (operands + bytes, second + moving);
                by_operand[Operand::of(transfer) as usize] += moving;
            } else {
                shared = shared.max(moving);
            }
        }
        by_operand[Operand::Outputs as usize] += shared;
        let computed = count.footprint.accumulators as f64 + count.footprint.intermediates as f64;
        Self { by_operand, total: self.total.max(self.total.min(computed + operands) + second + shared) }
    }
}

impl Level {
    /// A buffer whose capacity is left out has none yet.
    fn read(fields: &mut Fields, name: &str, pes: f64) -> Self {
        let key = |field: &str| format!("levels.{name}.{field}");
        let per_pe = fields.has(&key("per_pe")) && fields.flag(&key("per_pe"));
        let is_sized = per_pe || fields.has(&key("capacity_bytes"));
        let copies = if per_pe { pes } else { 1.0 };
        Self {
            per_pe,
            holds: fields.choices(&key("holds"), &OPERANDS.map(|operand| (operand.to_string(), operand))),
            capacity: if is_sized { fields.whole(&key("capacity_bytes"), range::CAPACITY) } else { 0.0 },
            bytes_per_cycle: fields.number(&key("bandwidth_bytes_per_cycle"), range::PER_CYCLE) * copies,
            energy: JoulesPerByte(fields.number(&key("energy_j_per_byte"), range::ENERGY)),
        }
    }

    fn sum(&self, by_operand: [f64; 3]) -> f64 {
        self.holds.iter().map(|&operand| by_operand[operand as usize]).sum()
    }
}
