FW_INLINE int32_t fw_f32_bits(float x) { return (union { float from; int32_t to; }){x}.to; }

FW_INLINE float fw_f32_of_bits(int32_t x) { return (union { int32_t from; float to; }){x}.to; }

FW_INLINE int64_t fw_f64_bits(double x) { return (union { double from; int64_t to; }){x}.to; }

FW_INLINE double fw_f64_of_bits(int64_t x) { return (union { int64_t from; double to; }){x}.to; }

/* Rounds to odd: the last bit records what was lost, so that a second rounding to a narrower float is as good as one. */
FW_INLINE float fw_odd_of_double(double x) {
    float nearest = (float)x;
    if (nearest == x || x != x) return nearest;
    return fw_f32_of_bits((fw_f32_bits(nearest) - (fabsf(nearest) > fabs(x))) | 1);
}

/* Rounds an integer to odd, for a second rounding to a narrower float. */
FW_INLINE float fw_odd_of_integer(uint64_t bits, int is_negative) {
    uint64_t magnitude = is_negative ? -bits : bits;
    int excess = magnitude >> 24 ? 40 - __builtin_clzll(magnitude) : 0;
    uint64_t kept = magnitude >> excess << excess;
    float odd = (float)(kept | (uint64_t)(kept != magnitude) << excess);
    return is_negative ? -odd : odd;
}

/* Truncates and saturates. NaN gives 0. */
FW_INLINE int64_t fw_saturate(double x, int64_t least, int64_t greatest) {
    return x != x ? 0 : x <= (double)least ? least : x >= (double)greatest ? greatest : (int64_t)x;
}

FW_INLINE int64_t fw_saturate_u64(double x) { return x >= 0x1p64 ? -1 : x > 0 ? (int64_t)(uint64_t)x : 0; }

/* Truncates and saturates, to bounds that a float holds exactly. NaN gives 0. */
FW_INLINE fw_vi fw_vf_saturate(fw_vf x, float least, float greatest) {
    fw_vf clamped = fw_vf_at_most(fw_vf_at_least(x, least), greatest);
#if defined(FW_AVX512)
    return (fw_vi)_mm512_maskz_cvttps_epi32(_mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), clamped);
#elif defined(FW_NEON)
    return (fw_vi)vcvtq_s32_f32((float32x4_t)clamped);
#else
    return __builtin_convertvector((fw_vf)((fw_vi)clamped & (x == x)), fw_vi);
#endif
}

FW_INLINE fw_vi fw_vf_saturate_i32(fw_vf x) {
    return fw_vf_saturate(x, -0x1p31f, 0x1.fffffep30f) | ((x >= 0x1p31f) & INT32_MAX);
}

/* The code of the nearest value of a narrow float. `over` is the code of a magnitude that is too large. */
FW_INLINE fw_vi fw_encode(fw_vf x, int exponent, int mantissa, int over, int nan) {
    int dropped = 23 - mantissa, rebias = 128 - (1 << (exponent - 1));
    fw_vu bits = (fw_vu)fw_vf_abs(x);
    fw_vu rounded = bits + ((1u << (dropped - 1)) - 1) + ((bits >> dropped) & 1);
    fw_vi normal = (fw_vi)(rounded >> dropped) - (rebias << mantissa);
    /* A sum with a float whose last bit is worth the least subnormal does the rounding. */
    fw_vi pivot = fw_vi_splat((rebias + 1 + dropped) << 23);
    fw_vi subnormal = (fw_vi)((fw_vu)((fw_vf)bits + (fw_vf)pivot) - (fw_vu)pivot);
    fw_vi code = fw_vi_min(fw_vi_select((fw_vi)bits < (rebias + 1) << 23, subnormal, normal), fw_vi_splat(over));
    return fw_vi_select(x != x, fw_vi_splat(nan), code) | (fw_vi)((fw_vu)x >> 31 << (exponent + mantissa));
}

/* The value of a narrow float's code. Magnitudes past `largest` are infinity or NaN, by their mantissa. */
FW_INLINE fw_vf fw_decode(fw_vi code, int exponent, int mantissa, int largest) {
    int rebias = 128 - (1 << (exponent - 1));
    fw_vi magnitude = code & ((1 << (exponent + mantissa)) - 1);
    fw_vi normal = ((magnitude + (rebias << mantissa)) << (23 - mantissa)) | ((magnitude > largest) & 0x7f800000);
    fw_vf subnormal = __builtin_convertvector(magnitude, fw_vf) * fw_f32_of_bits((rebias + 1 - mantissa) << 23);
    fw_vu sign = (fw_vu)code >> (exponent + mantissa) << 31;
    return (fw_vf)(fw_vi_select(magnitude < 1 << mantissa, (fw_vi)subnormal, normal) | (fw_vi)sign);
}

FW_INLINE fw_vi fw_encode_f4(fw_vf x) { return fw_vi_select(x != x, fw_vi_splat(8), fw_encode(x, 2, 1, 7, 0)); }

FW_INLINE fw_vf fw_decode_f4(fw_vi code) { return fw_decode(code, 2, 1, 7); }

FW_INLINE fw_vi fw_encode_f8(fw_vf x) { return fw_encode(x, 4, 3, 0x7f, 0x7f); }

FW_INLINE fw_vf fw_decode_f8(fw_vi code) { return fw_decode(code, 4, 3, 0x7e); }

FW_INLINE fw_vi fw_encode_f8e5m2(fw_vf x) { return fw_encode(x, 5, 2, 0x7c, 0x7e); }

FW_INLINE fw_vf fw_decode_f8e5m2(fw_vi code) { return fw_decode(code, 5, 2, 0x7b); }

FW_INLINE fw_vi fw_encode_f16(fw_vf x) {
#if defined(FW_X86)
    return (fw_vi)FW_X86(cvtepu16_epi32)(FW_X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(FW_NEON)
    return (fw_vi)vmovl_u16(vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)x)));
#else
    return fw_encode(x, 5, 10, 0x7c00, 0x7e00);
#endif
}

FW_INLINE fw_vf fw_decode_f16(fw_vi code) {
#if defined(FW_AVX512)
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((fw_x86i)code));
#elif defined(FW_AVX2)
    return _mm256_cvtph_ps(fw_narrow_16(code));
#elif defined(FW_NEON)
    return (fw_vf)vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32((uint32x4_t)code)));
#else
    return fw_decode(code, 5, 10, 0x7bff);
#endif
}

FW_INLINE fw_vf fw_round_f16(fw_vf x) {
#if defined(FW_X86)
    return FW_X86(cvtph_ps)(FW_X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT));
#else
    return fw_decode_f16(fw_encode_f16(x));
#endif
}

FW_INLINE fw_vf fw_round_bf16(fw_vf x) {
    fw_vu bits = (fw_vu)x, rounded = bits + 0x7fff + ((bits >> 16) & 1);
    return (fw_vf)(fw_vi_select(x != x, (fw_vi)bits | 0x400000, (fw_vi)rounded) & -0x10000);
}

FW_INLINE fw_vf fw_load_f16(const void *from) {
#if defined(FW_AVX512)
    return _mm512_cvtph_ps(FW_AT(__m256i, from));
#elif defined(FW_AVX2)
    return _mm256_cvtph_ps(FW_AT(__m128i, from));
#else
    return fw_decode_f16(fw_load_u16(from));
#endif
}

FW_INLINE void fw_store_f16(void *to, fw_vf x) {
#if defined(FW_AVX512)
    FW_AT(__m256i, to) = _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(FW_AVX2)
    FW_AT(__m128i, to) = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
    fw_store_16(to, fw_encode_f16(x));
#endif
}
