//! The price of one launch of a sort or a scan, which has no body to count.

use fusewright_kernel::{Cost, Demand, Request};

use crate::gpu::Gpu;

impl Gpu {
    /// The roofline, or where the demand has a grid, the time of its blocks.
    pub fn roofline(&self, demand: &Demand, request: &Request) -> Cost {
        let (platform, triton) = (&self.platform, &self.triton);
        let mut activity = platform.ideally(demand, request);
        if demand.blocks > 0.0 {
            let issuing = demand.vector_ops / demand.blocks / (platform.vector.lanes * triton.issue_share);
            activity.compute = platform.seconds(issuing * (demand.blocks / platform.cores).ceil());
            activity.time.vector = activity.compute;
            // The first wait for memory is part of the launch, and other blocks hide all but one block's waits.
            let waits = platform.seconds(triton.block_cycles + demand.exchanges * triton.step_cycles)
                + platform.dram.latency * (demand.loads - 1.0);
            activity.busy = activity.compute.max(activity.time.offchip) + waits;
        }
        platform.settle(&activity)
    }
}
