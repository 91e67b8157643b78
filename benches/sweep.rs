//! The time and heap of a sweep of ResNet-50: 10 batches on 5 chips, with 4 sizes of on-chip memory and 5 bandwidths.
//!
//! `cargo bench --bench sweep -- [BATCHES]`. The aim is two minutes and 1 GB for these 1,000 points.

use std::env;
use std::error::Error;
use std::time::Instant;

use cpu_time::ProcessTime;
use fusewright::load_chip;
use fusewright::sweep::{Axis, Space};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() -> Result<(), Box<dyn Error>> {
    let batches = env::args().skip(1).find(|word| !word.starts_with("--")).map_or(Ok(10), |word| word.parse())?;
    let axes = [
        Axis::targets(["h100", "a100", "tpu-v4", "tpu-v5e", "edge-npu"]),
        Axis::parse_field("onchip_bytes=262144,1048576,4194304,16777216")?,
        Axis::parse_field("dram.bandwidth_bytes_per_s=2e11..32e11")?,
        Axis::dim("batch", (0..10).map(|doublings| 1 << doublings).take(batches)),
    ];
    let space = Space::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/resnet50.fw"), axes);
    let (start, cpu_start) = (Instant::now(), ProcessTime::now());
    let sweep = space.sweep(load_chip)?;
    let [time, cpu] = [start.elapsed(), cpu_start.elapsed()].map(|time| time.as_secs_f64());
    let (points, failed) = (sweep.rows.len(), sweep.rows.iter().filter(|row| row.error.is_some()).count());
    let (threads, heap) = (rayon::current_num_threads(), HEAP.peak_usage() as f64 / 1e6);
    println!("| Points | Failed | Threads | Time | CPU time | Peak heap |\n|---|---|---|---|---|---|");
    println!("| {points} | {failed} | {threads} | {time:.1} s | {cpu:.1} s | {heap:.0} MB |");
    Ok(())
}
