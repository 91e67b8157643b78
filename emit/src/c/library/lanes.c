FW_INLINE fw_vf fw_vf_splat(float x) { return (fw_vf){FW_LIST(FW_SAME)}; }

FW_INLINE fw_vi fw_vi_splat(int32_t x) { return (fw_vi){FW_LIST(FW_SAME)}; }

FW_INLINE fw_vi fw_vi_select(fw_vi mask, fw_vi yes, fw_vi no) { return (mask & yes) | (~mask & no); }

FW_INLINE fw_vf fw_vf_select(fw_vi mask, fw_vf yes, fw_vf no) {
    return (fw_vf)fw_vi_select(mask, (fw_vi)yes, (fw_vi)no);
}

FW_INLINE int fw_any(fw_vi mask) {
#if defined(FW_AVX512)
    return _mm512_movepi32_mask((fw_x86i)mask) != 0;
#elif defined(FW_AVX2)
    return _mm256_movemask_ps((fw_vf)mask) != 0;
#else
    int32_t any = 0;
    for (int l = 0; l < FW_LANES; l++) any |= mask[l];
    return any != 0;
#endif
}

/* Lane l takes lane l ^ distance. */
FW_INLINE fw_vi fw_exchange(fw_vi x, int distance) {
#if defined(__clang__)
#define FW_PARTNER(lane) x[lane ^ distance]
    return (fw_vi){FW_LIST(FW_PARTNER)};
#else
    return __builtin_shuffle(x, FW_LANE_NUMBERS ^ distance);
#endif
}

FW_INLINE int fw_clamp_lane(int64_t lane) { return lane < 0 ? 0 : lane > FW_LANES ? FW_LANES : (int)lane; }

FW_INLINE uint32_t fw_lane_bits(int64_t low, int64_t high) {
    return ((1u << fw_clamp_lane(high)) - 1) & (~0u << fw_clamp_lane(low));
}

FW_INLINE fw_vi fw_lanes_between(int64_t low, int64_t high) {
    return (FW_LANE_NUMBERS >= fw_clamp_lane(low)) & (FW_LANE_NUMBERS < fw_clamp_lane(high));
}
