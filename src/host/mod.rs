//! The chip `host`: the CPU that this process runs on, as a chip file.
//!
//! Nothing is timed, so a machine always gives the same file. What the processor does not report is assumed from its
//! generation, and `calibrate` fits it to `bench`'s timings.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub(crate) const NAME: &str = "host";

/// A number of the file, with where it comes from.
#[derive(Clone, Copy)]
enum Figure {
    Detected(f64),
    Assumed(f64, &'static str),
}

/// What differs from one processor to another.
struct Processor {
    name: String,
    vector_bytes: Figure,
    registers: Figure,
    byte_macs_per_lane: Figure,
    /// The data caches, from the first level on.
    caches: [Figure; 3],
    core: Core,
}

/// The rates of one core of a generation of processors, which none reports.
#[derive(Clone, Copy)]
struct Core {
    generation: &'static str,
    /// Under load, in a server.
    clock_hz: f64,
    /// The bytes of each of its two multiply-add units and of its two load ports.
    unit_bytes: f64,
    /// Other vector instructions, as a multiple of multiply-adds.
    elementwise_rate: f64,
    divisions_per_cycle: f64,
    l2_bytes_per_cycle: f64,
    l3_bytes_per_cycle: f64,
    dram_bytes_per_s: f64,
    /// The cores that fill one path to memory.
    filling_cores: f64,
}

/// The file of the machine at hand.
pub(crate) fn text() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        let processor = x86::detect();
        #[cfg(not(target_arch = "x86_64"))]
        let processor = Processor::unknown();
        describe(&processor, threads(), memory_bytes())
    });
    &TEXT
}

impl Processor {
    /// One with 128-bit vectors, as every 64-bit processor has.
    fn unknown() -> Self {
        let usual = |value| Figure::Assumed(value, "usual for a processor that reports none");
        let is_arm = cfg!(target_arch = "aarch64");
        Self {
            name: format!("An {} processor", std::env::consts::ARCH),
            vector_bytes: Figure::Detected(16.0),
            registers: Figure::Detected(if is_arm { 32.0 } else { 16.0 }),
            byte_macs_per_lane: usual(if is_arm { 4.0 } else { 1.0 }),
            caches: [usual(32.0 * 1024.0), usual(512.0 * 1024.0), usual(8.0 * 1024.0 * 1024.0)],
            core: Core {
                generation: "a usual core",
                clock_hz: 3e9,
                unit_bytes: 32.0,
                elementwise_rate: 0.9,
                divisions_per_cycle: 1.0,
                l2_bytes_per_cycle: 32.0,
                l3_bytes_per_cycle: 12.0,
                dram_bytes_per_s: 15e9,
                filling_cores: 2.0,
            },
        }
    }
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Detected(value) | Self::Assumed(value, _)) = self;
        value
    }

    fn to_toml(self) -> String {
        match self {
            Self::Detected(value) => format!("{{ value = {value}, source = \"detected\" }}"),
            Self::Assumed(value, reason) => format!("{{ value = {value}, assumed = \"{reason}\" }}"),
        }
    }
}

/// The threads that native code will have. A count that is no number is refused when the code is run.
fn threads() -> f64 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let asked = std::env::var("FUSEWRIGHT_THREADS").ok().and_then(|text| text.trim().parse::<usize>().ok());
    asked.map_or(cores, |asked| asked.clamp(1, cores)) as f64
}

fn memory_bytes() -> Figure {
    let report = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line = report.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"));
    let kibibytes = line.and_then(|number| number.trim().parse::<f64>().ok());
    kibibytes.map_or(Figure::Assumed(16e9, "the system does not say"), |it| Figure::Detected(1024.0 * it))
}

fn describe(processor: &Processor, threads: f64, memory_bytes: Figure) -> String {
    let (core, [l1, l2, l3]) = (processor.core, processor.caches.map(Figure::to_toml));
    let unit_bytes =
        core.unit_bytes.min(processor.vector_bytes.value() * if cfg!(target_arch = "aarch64") { 2.0 } else { 1.0 });
    format!(
        include_str!("host.toml"),
        description = toml::Value::from(format!("{}: the machine at hand", processor.name)),
        generation = core.generation,
        cores = Figure::Detected(threads).to_toml(),
        clock = core.clock_hz,
        l1 = l1,
        l2 = l2,
        l3 = l3,
        memory = memory_bytes.to_toml(),
        // A few cores fill the path to memory, and a machine with many has more paths.
        bandwidth = (core.dram_bytes_per_s * threads.min(core.filling_cores)).max(4e9 * threads),
        core_bandwidth = core.dram_bytes_per_s,
        l2_rate = core.l2_bytes_per_cycle,
        l3_rate = core.l3_bytes_per_cycle,
        vector_bytes = processor.vector_bytes.to_toml(),
        registers = processor.registers.to_toml(),
        byte_macs = processor.byte_macs_per_lane.to_toml(),
        lanes = unit_bytes / 2.0,
        load_bytes = 2.0 * unit_bytes,
        elementwise = core.elementwise_rate,
        divisions = core.divisions_per_cycle,
        idle = 2.0 * threads,
        active = 2.0 * threads,
        limit = 25.0 * threads,
    )
}

#[cfg(test)]
mod tests {
    use fusewright_kernel::{Codegen, Target};

    use super::*;
    use crate::Chip;

    #[test]
    fn the_machine_at_hand_and_an_unknown_one_are_chips_that_run_c() {
        let unknown = describe(&Processor::unknown(), 192.0, Figure::Assumed(1e9, "none"));
        for text in [text(), &unknown] {
            let chip = Chip::parse(NAME, text, &[]).unwrap();
            assert_eq!((chip.name(), chip.family().name(), chip.codegen()), (NAME, "cpu", Codegen::C));
            let caveats = chip.caveats().join("\n");
            assert!(caveats.contains("detected on this machine: cores = "), "{caveats}");
            assert!(caveats.contains("assumed of this machine: clock_hz = "), "{caveats}");
        }
    }
}
