//! One core's units, and the cycles that they take over a sweep's instructions.

use fusewright_graph::{DType, Precision};
use fusewright_kernel::Request;
use fusewright_kernel::units::Joules;

use super::instructions::Instructions;
use crate::file::{Fields, range};
use crate::platform::{Platform, padded};

/// The loads that a core starts in a cycle, however narrow they are.
const LOAD_PORTS: f64 = 2.0;

/// The share of its time that a unit which does not bound a loop adds to it, by contending for issue slots.
const CONTENTION: f64 = 0.05;

#[derive(Clone, Debug)]
pub(super) struct Pipes {
    /// The 32-bit lanes of a register.
    pub lanes: usize,
    pub registers: usize,
    /// The products of 8-bit integers that take a lane as long as one of `f32` does.
    pub byte_macs_per_lane: f64,
    /// From one step of a total to the next.
    pub latency: f64,
    /// The cycles of one instruction of each kind.
    arithmetic: f64,
    division: f64,
    load: f64,
    product_efficiency: f64,
    /// As a multiple of the multiply-add units' rate. It passes 1 where adders work beside them.
    elementwise_rate: f64,
    matrix: Option<Matrix>,
}

/// A unit that multiplies small square tiles, as AMX does.
#[derive(Clone, Debug)]
struct Matrix {
    macs_per_cycle: f64,
    efficiency: f64,
    side: f64,
}

impl Pipes {
    pub fn read(fields: &mut Fields, platform: &Platform) -> Self {
        let bytes = fields.whole("vector.bytes", 16.0..=64.0);
        if !(bytes as u32).is_power_of_two() {
            fields.reject("vector.bytes", "must be 16, 32 or 64");
        }
        let matrix = fields.has_table("matrix", "macs_per_cycle").then(|| Matrix {
            macs_per_cycle: fields.whole("matrix.macs_per_cycle", range::COUNT),
            efficiency: fields.number("matrix.efficiency", range::EFFICIENCY),
            side: fields.whole("matrix.side", range::COUNT),
        });
        let lanes = (bytes / 4.0).floor();
        Self {
            lanes: lanes as usize,
            registers: fields.whole("vector.registers", 8.0..=64.0) as usize,
            byte_macs_per_lane: fields.number("vector.byte_macs_per_lane", 1.0..=4.0),
            latency: fields.number("vector.latency_cycles", range::CYCLES),
            arithmetic: lanes / platform.vector.lanes,
            division: lanes / platform.vector.special_lanes,
            load: (bytes / fields.number("vector.load_bytes_per_cycle", range::PER_CYCLE)).max(1.0 / LOAD_PORTS),
            product_efficiency: fields.number("vector.product_efficiency", range::EFFICIENCY),
            elementwise_rate: fields.number("vector.elementwise_rate", 0.01..=4.0),
            matrix,
        }
    }

    pub fn matrix_macs_per_cycle(&self) -> f64 {
        self.matrix.as_ref().map_or(0.0, |matrix| matrix.macs_per_cycle)
    }

    /// The cycles of a product's inner loop, whose steps are independent enough to fill the units.
    pub fn multiplying(&self, instructions: Instructions) -> f64 {
        self.cycles(instructions, self.product_efficiency)
    }

    /// The cycles of any other code, in which each step waits for the one before.
    pub fn elementwise(&self, instructions: Instructions) -> f64 {
        self.cycles(instructions, self.elementwise_rate)
    }

    /// The cycles of a product of these rows, columns and depth on the matrix unit, and the energy of one of its
    /// multiply-accumulates, if there is a unit that takes the type.
    pub fn on_matrix(
        &self,
        platform: &Platform,
        (dtype, precision): (DType, Precision),
        [rows, columns, depth]: [f64; 3],
        request: &Request,
    ) -> Option<(f64, Joules)> {
        let (matrix, unit) = (self.matrix.as_ref()?, platform.types.product(dtype, precision, request).matrix?);
        // A row of a tile holds as many 32-bit words as the tile has rows.
        let steps = padded(depth, matrix.side * 32.0 / f64::from(dtype.bits().clamp(8, 32)));
        let macs = padded(rows, matrix.side) * padded(columns, matrix.side) * steps;
        Some((macs / (matrix.macs_per_cycle * unit.rate * matrix.efficiency), unit.mac))
    }

    fn cycles(&self, instructions: Instructions, efficiency: f64) -> f64 {
        let Instructions { arithmetic, divisions, vector_loads, scalar_loads, stores } = instructions;
        let units = [
            (arithmetic + divisions) * self.arithmetic / efficiency,
            divisions * self.division,
            vector_loads * self.load + scalar_loads / LOAD_PORTS,
            // A core stores half as fast as it loads.
            stores * 2.0 * self.load,
        ];
        let (busiest, all) = (units.into_iter().fold(0.0, f64::max), units.iter().sum::<f64>());
        busiest + CONTENTION * (all - busiest)
    }
}
