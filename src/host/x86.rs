//! What an x86 processor says of itself.

use raw_cpuid::{CacheType, CpuId};

use super::{Core, Figure, Processor};

const ZEN_3: Core = Core {
    generation: "Zen 2 and 3",
    clock_hz: 3.4e9,
    unit_bytes: 32.0,
    elementwise_rate: 1.3,
    divisions_per_cycle: 2.0,
    l2_bytes_per_cycle: 32.0,
    l3_bytes_per_cycle: 16.0,
    dram_bytes_per_s: 20e9,
    filling_cores: 1.5,
};
const ZEN_4: Core = Core {
    generation: "Zen 4",
    clock_hz: 3.7e9,
    divisions_per_cycle: 3.0,
    dram_bytes_per_s: 32e9,
    filling_cores: 1.15,
    ..ZEN_3
};
const ZEN_5: Core = Core {
    generation: "Zen 5",
    clock_hz: 3.5e9,
    unit_bytes: 64.0,
    elementwise_rate: 1.3,
    divisions_per_cycle: 5.0,
    l2_bytes_per_cycle: 56.0,
    l3_bytes_per_cycle: 20.0,
    dram_bytes_per_s: 36e9,
    filling_cores: 1.35,
};
const XEON: Core = Core {
    generation: "a Xeon with AVX-512",
    clock_hz: 3e9,
    unit_bytes: 64.0,
    elementwise_rate: 0.9,
    divisions_per_cycle: 1.0,
    l2_bytes_per_cycle: 40.0,
    l3_bytes_per_cycle: 7.0,
    dram_bytes_per_s: 11e9,
    filling_cores: 8.0,
};

/// The vector unit goes by feature flags, since a compiler may not know the processor's name.
pub(super) fn detect() -> Processor {
    let (id, mut processor) = (CpuId::new(), Processor::unknown());
    let has_avx512 = is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let has_vnni =
        if has_avx512 { is_x86_feature_detected!("avx512vnni") } else { is_x86_feature_detected!("avxvnni") };
    let (bytes, registers) = if has_avx512 {
        (64.0, 32.0)
    } else if has_avx2 {
        (32.0, 16.0)
    } else {
        (16.0, 16.0)
    };
    (processor.vector_bytes, processor.registers) = (Figure::Detected(bytes), Figure::Detected(registers));
    processor.byte_macs_per_lane = Figure::Detected(if has_vnni { 4.0 } else { 1.0 });

    if let Some(brand) = id.get_processor_brand_string() {
        processor.name = brand.as_str().trim().replace(char::is_control, " ");
    }
    for cache in id.get_cache_parameters().into_iter().flatten().filter(|it| it.cache_type() != CacheType::Instruction)
    {
        let bytes =
            cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size() * cache.sets();
        if let Some(figure) = processor.caches.get_mut(usize::from(cache.level()).wrapping_sub(1)) {
            *figure = Figure::Detected(bytes as f64);
        }
    }
    let is_amd = id.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD");
    processor.core = match (is_amd, id.get_feature_info().map_or(0, |features| features.family_id()), has_avx512) {
        (true, 0x1a.., _) => ZEN_5,
        (true, _, true) => ZEN_4,
        (true, 0x17.., _) => ZEN_3,
        (false, _, true) => XEON,
        _ => processor.core,
    };
    processor
}
