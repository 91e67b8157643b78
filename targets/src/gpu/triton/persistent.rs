//! A large product on a persistent grid: a few blocks for each SM take all the tiles in turn, through tensor descriptors.
//!
//! One pipeline then runs through all of a block's tiles, so it starts once, and the stages stay live in each epilogue.

use fusewright_graph::ScalarOp;
use fusewright_kernel::{Architecture, Operation, Transfer};

use super::form::{Feed, Form};

/// A shorter loop is mostly its epilogue, which another block on the SM hides better.
const LEAST_DEPTH: u64 = 512;

/// With a shallower tile, the barriers of a copy take longer than its product.
const LEAST_TILE_BYTES: u64 = 128;

/// The share of the accumulator's registers that each operation of an epilogue adds, and that all of them do.
const EPILOGUE_SHARES: [f64; 2] = [0.125, 0.5];

impl Form<'_> {
    /// The same plan on a persistent grid, if it can be, and has more tiles than there are SMs.
    ///
    /// It has one product, since Triton makes the instructions of two wait for each other in such a loop.
    pub fn persistent(&self, architecture: Architecture, sms: f64) -> Option<Self> {
        let ([dot], [product]) = (&self.dots[..], &self.count.products[..]) else { return None };
        let is_large = self.count.blocks as f64 > sms
            && product.whole.depth >= LEAST_DEPTH
            && dot.dtype.bytes(dot.depth) >= LEAST_TILE_BYTES;
        let is_pipelined = dot.by_groups && dot.operands.iter().all(|it| it.feed == Feed::Staged);
        let has_one_loop = product.results.visits == self.count.blocks && product.macs.visits > product.results.visits;
        if !(architecture.has_descriptors() && is_large && is_pipelined && has_one_loop) {
            return None;
        }
        self.blocks.operand_descriptors()?;
        let stored = self.blocks.store_descriptors().flatten().map(|it| it.buffer).collect::<Vec<_>>();
        let is_operand =
            |it: &Transfer| it.is_pipelined && dot.operands.iter().any(|operand| operand.value == it.value);
        let is_described = |it: &&Transfer| if it.is_store { stored.contains(&it.buffer) } else { is_operand(it) };
        let described = self.count.transfers.iter().filter(is_described).map(|it| (it.value, it.buffer)).collect();
        Some(Self { described, is_peeled: false, ..self.clone() })
    }

    pub fn is_persistent(&self) -> bool {
        !self.described.is_empty()
    }

    /// Whether a transfer goes through a descriptor, so that no thread computes its addresses.
    pub fn is_described(&self, transfer: &Transfer) -> bool {
        self.described.contains(&(transfer.value, transfer.buffer))
    }

    /// The registers that an epilogue's results take, since the loop around it keeps the accumulator live.
    pub fn epilogue_registers(&self) -> f64 {
        let Some(dot) = self.dots.first().filter(|_| self.is_persistent()) else { return 0.0 };
        let operations =
            self.count.work.iter().filter(|it| !matches!(it.operation, Operation::Map(ScalarOp::Convert(_))));
        (dot.rows * dot.columns) as f64 * (operations.count() as f64 * EPILOGUE_SHARES[0]).min(EPILOGUE_SHARES[1])
    }

    /// The shared memory that an epilogue takes beside the stages, given the most that a conversion may.
    pub fn epilogue_bytes(&self, conversion_bytes: u64) -> u64 {
        let outside = || self.count.transfers.iter().filter(|it| !it.is_pipelined);
        let stored: u64 = outside().filter(|it| self.is_described(it)).map(Transfer::tile_bytes).sum();
        let converted =
            outside().filter(|it| !self.is_described(it)).map(|it| it.dtype.accumulator().bytes(it.elements.tile));
        stored + converted.max().unwrap_or(0).min(conversion_bytes)
    }
}
