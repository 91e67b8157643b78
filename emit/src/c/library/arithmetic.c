FW_INLINE float fw_fma(float a, float b, float c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
    return __builtin_fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

FW_INLINE fw_vf fw_vf_fma(fw_vf a, fw_vf b, fw_vf c) {
#if defined(FW_X86)
    return FW_X86(fmadd_ps)(a, b, c);
#elif defined(FW_NEON)
    return (fw_vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#elif defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
    return FW_EACH(fw_vf, __builtin_fmaf(a[fw_l], b[fw_l], c[fw_l]));
#else
    return a * b + c;
#endif
}

FW_INLINE fw_vf fw_vf_abs(fw_vf x) { return (fw_vf)((fw_vi)x & INT32_MAX); }

/* The greater of x and a bound that is not NaN. A NaN stays, and of two zeros either may come. */
FW_INLINE fw_vf fw_vf_at_least(fw_vf x, float bound) {
#if defined(FW_X86)
    return FW_X86(max_ps)(fw_vf_splat(bound), x);
#elif defined(FW_NEON)
    return (fw_vf)vmaxq_f32((float32x4_t)x, vdupq_n_f32(bound));
#else
    return fw_vf_select(x < bound, fw_vf_splat(bound), x);
#endif
}

/* The lesser of x and a bound that is not NaN. A NaN stays, and of two zeros either may come. */
FW_INLINE fw_vf fw_vf_at_most(fw_vf x, float bound) {
#if defined(FW_X86)
    return FW_X86(min_ps)(fw_vf_splat(bound), x);
#elif defined(FW_NEON)
    return (fw_vf)vminq_f32((float32x4_t)x, vdupq_n_f32(bound));
#else
    return fw_vf_select(x > bound, fw_vf_splat(bound), x);
#endif
}

FW_INLINE fw_vf fw_vf_relu(fw_vf x) {
#if defined(FW_AVX512)
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(x, (fw_vf){0}, _CMP_NLE_UQ), x);
#elif defined(FW_NEON)
    return fw_vf_at_least(x, 0.0f);
#else
    return (fw_vf)((fw_vi)x & ~(x <= 0.0f));
#endif
}

/* NaN if either is, and -0 is less than 0. */
FW_INLINE fw_vf fw_vf_max(fw_vf a, fw_vf b) {
#if defined(FW_AVX512)
    return _mm512_mask_range_ps(fw_vf_splat(NAN), _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a, b, 5);
#elif defined(FW_AVX2)
    /* The two orders differ only for a NaN, which the union keeps, or in a zero's sign, which the difference clears. */
    fw_vi p = (fw_vi)_mm256_max_ps(a, b), q = (fw_vi)_mm256_max_ps(b, a);
    return (fw_vf)(p | q) - (fw_vf)(p ^ q);
#elif defined(FW_NEON)
    return (fw_vf)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
#else
    return fw_vf_select((a > b) | (a != a) | ((a == b) & ((fw_vi)b < 0)), a, b);
#endif
}

/* NaN if either is, and -0 is less than 0. */
FW_INLINE fw_vf fw_vf_min(fw_vf a, fw_vf b) {
#if defined(FW_AVX512)
    return _mm512_mask_range_ps(fw_vf_splat(NAN), _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a, b, 4);
#elif defined(FW_AVX2)
    return (fw_vf)((fw_vi)_mm256_min_ps(a, b) | (fw_vi)_mm256_min_ps(b, a));
#elif defined(FW_NEON)
    return (fw_vf)vminq_f32((float32x4_t)a, (float32x4_t)b);
#else
    return fw_vf_select((a < b) | (a != a) | ((a == b) & ((fw_vi)a < 0)), a, b);
#endif
}

FW_INLINE fw_vi fw_vi_max(fw_vi a, fw_vi b) {
#if defined(FW_X86)
    return (fw_vi)FW_X86(max_epi32)((fw_x86i)a, (fw_x86i)b);
#else
    return fw_vi_select(a > b, a, b);
#endif
}

FW_INLINE fw_vi fw_vi_min(fw_vi a, fw_vi b) {
#if defined(FW_X86)
    return (fw_vi)FW_X86(min_epi32)((fw_x86i)a, (fw_x86i)b);
#else
    return fw_vi_select(a < b, a, b);
#endif
}

FW_INLINE fw_vf fw_vf_floor(fw_vf x) {
#if defined(FW_AVX512)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#elif defined(FW_AVX2)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#elif defined(FW_NEON)
    return (fw_vf)vrndmq_f32((float32x4_t)x);
#else
    return FW_EACH(fw_vf, floorf(x[fw_l]));
#endif
}

FW_INLINE fw_vf fw_vf_ceil(fw_vf x) { return -fw_vf_floor(-x); }

FW_INLINE fw_vf fw_vf_round(fw_vf x) {
#if defined(FW_AVX512)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(FW_AVX2)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(FW_NEON)
    return (fw_vf)vrndnq_f32((float32x4_t)x);
#else
    return FW_EACH(fw_vf, rintf(x[fw_l]));
#endif
}

FW_INLINE fw_vf fw_vf_sqrt(fw_vf x) {
#if defined(FW_X86)
    return FW_X86(sqrt_ps)(x);
#elif defined(FW_NEON)
    return (fw_vf)vsqrtq_f32((float32x4_t)x);
#else
    return FW_EACH(fw_vf, sqrtf(x[fw_l]));
#endif
}

/* Each lane adds the four products of its unsigned bytes in u and its signed bytes in s. Sums wrap. */
FW_INLINE fw_vi fw_dot4(fw_vi sum, fw_vi u, fw_vi s) {
#if defined(FW_X86) && defined(__AVX512VNNI__) && defined(__AVX512VL__)
    return (fw_vi)FW_X86(dpbusd_epi32)((fw_x86i)sum, (fw_x86i)u, (fw_x86i)s);
#elif defined(FW_AVX2) && defined(__AVXVNNI__)
    return (fw_vi)_mm256_dpbusd_avx_epi32((fw_x86i)sum, (fw_x86i)u, (fw_x86i)s);
#elif defined(FW_X86)
    /* pmaddubsw would saturate, so the even and the odd bytes are widened first. */
    fw_x86i even_s = FW_X86(srai_epi16)(FW_X86(slli_epi16)((fw_x86i)s, 8), 8);
    fw_x86i even = FW_X86(madd_epi16)((fw_x86i)(u & 0x00ff00ff), even_s);
    fw_x86i odd = FW_X86(madd_epi16)(FW_X86(srli_epi16)((fw_x86i)u, 8), FW_X86(srai_epi16)((fw_x86i)s, 8));
    return (fw_vi)((fw_vu)sum + ((fw_vu)even + (fw_vu)odd));
#elif defined(FW_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
    return (fw_vi)vusdotq_s32((int32x4_t)sum, (uint8x16_t)u, (int8x16_t)s);
#elif defined(FW_NEON) && defined(__ARM_FEATURE_DOTPROD)
    /* u s = (u - 128) s + 128 s */
    int32x4_t centred = vdotq_s32((int32x4_t)sum, (int8x16_t)((fw_vu)u ^ 0x80808080u), (int8x16_t)s);
    return (fw_vi)((fw_vu)centred - (fw_vu)vdotq_s32(vdupq_n_s32(0), vdupq_n_s8(-128), (int8x16_t)s));
#else
#define FW_BYTE_PRODUCT(at) (((u >> at) & 255) * ((fw_vi)((fw_vu)s << (24 - at)) >> 24))
    return (fw_vi)((fw_vu)sum + (fw_vu)(FW_BYTE_PRODUCT(0) + FW_BYTE_PRODUCT(8) + FW_BYTE_PRODUCT(16) + FW_BYTE_PRODUCT(24)));
#endif
}

/* A wrapping power. A negative exponent truncates the reciprocal, which leaves nothing unless the base is 1 or -1. */
FW_FUNCTION uint64_t fw_integer_power(uint64_t base, uint64_t exponent, int is_signed) {
    if (is_signed && exponent >> 63 && base != 1 && base != UINT64_MAX) return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}
