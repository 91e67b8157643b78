#if defined(FW_AVX2)
FW_INLINE __m128i fw_narrow_16(fw_vi x) {
    fw_x86i low = (fw_x86i)(x & 0xffff);
    return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}
#endif

FW_INLINE fw_vi fw_load_u8(const void *from) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepu8_epi32(FW_AT(__m128i, from));
#elif defined(FW_AVX2)
    return (fw_vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
#elif defined(FW_NEON)
    return (fw_vi)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(FW_AT(uint32_t, from)))));
#else
    typedef uint8_t narrow FW_VECTOR(uint8_t);
    return __builtin_convertvector(FW_AT(narrow, from), fw_vi);
#endif
}

FW_INLINE fw_vi fw_load_i8(const void *from) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepi8_epi32(FW_AT(__m128i, from));
#elif defined(FW_AVX2)
    return (fw_vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
#elif defined(FW_NEON)
    return (fw_vi)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(FW_AT(uint32_t, from)))));
#else
    typedef int8_t narrow FW_VECTOR(int8_t);
    return __builtin_convertvector(FW_AT(narrow, from), fw_vi);
#endif
}

FW_INLINE fw_vi fw_load_u16(const void *from) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepu16_epi32(FW_AT(__m256i, from));
#elif defined(FW_AVX2)
    return (fw_vi)_mm256_cvtepu16_epi32(FW_AT(__m128i, from));
#elif defined(FW_NEON)
    return (fw_vi)vmovl_u16(FW_AT(uint16x4_t, from));
#else
    typedef uint16_t narrow FW_VECTOR(uint16_t);
    return __builtin_convertvector(FW_AT(narrow, from), fw_vi);
#endif
}

FW_INLINE fw_vi fw_load_i16(const void *from) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepi16_epi32(FW_AT(__m256i, from));
#elif defined(FW_AVX2)
    return (fw_vi)_mm256_cvtepi16_epi32(FW_AT(__m128i, from));
#elif defined(FW_NEON)
    return (fw_vi)vmovl_s16(FW_AT(int16x4_t, from));
#else
    typedef int16_t narrow FW_VECTOR(int16_t);
    return __builtin_convertvector(FW_AT(narrow, from), fw_vi);
#endif
}

FW_INLINE void fw_store_8(void *to, fw_vi x) {
#if defined(FW_AVX512)
    FW_AT(__m128i, to) = _mm512_cvtepi32_epi8((fw_x86i)x);
#elif defined(FW_AVX2)
    __m128i halves = fw_narrow_16(x & 0xff);
    _mm_storel_epi64(to, _mm_packus_epi16(halves, halves));
#elif defined(FW_NEON)
    uint16x4_t halves = vmovn_u32((uint32x4_t)x);
    FW_AT(uint32_t, to) = vget_lane_u32((uint32x2_t)vmovn_u16(vcombine_u16(halves, halves)), 0);
#else
    typedef uint8_t narrow FW_VECTOR(uint8_t);
    FW_AT(narrow, to) = __builtin_convertvector(x, narrow);
#endif
}

FW_INLINE void fw_store_16(void *to, fw_vi x) {
#if defined(FW_AVX512)
    FW_AT(__m256i, to) = _mm512_cvtepi32_epi16((fw_x86i)x);
#elif defined(FW_AVX2)
    FW_AT(__m128i, to) = fw_narrow_16(x);
#else
    typedef uint16_t narrow FW_VECTOR(uint16_t);
    FW_AT(narrow, to) = __builtin_convertvector(x, narrow);
#endif
}

FW_INLINE fw_vi fw_load_lanes_u8(const void *from, int64_t low, int64_t high) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(fw_lane_bits(low, high), from));
#else
    typedef uint8_t element;
    return low <= 0 && high >= FW_LANES ? fw_load_u8(from) : (fw_vi){FW_LIST(FW_LOAD_LANE)};
#endif
}

FW_INLINE fw_vi fw_load_lanes_u16(const void *from, int64_t low, int64_t high) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(fw_lane_bits(low, high), from));
#else
    typedef uint16_t element;
    return low <= 0 && high >= FW_LANES ? fw_load_u16(from) : (fw_vi){FW_LIST(FW_LOAD_LANE)};
#endif
}

FW_INLINE fw_vi fw_load_lanes_u32(const void *from, int64_t low, int64_t high) {
#if defined(FW_AVX512)
    return (fw_vi)_mm512_maskz_loadu_ps(fw_lane_bits(low, high), from);
#elif defined(FW_AVX2)
    return (fw_vi)_mm256_maskload_ps(from, (fw_x86i)fw_lanes_between(low, high));
#else
    typedef int32_t element;
    return low <= 0 && high >= FW_LANES ? FW_AT(fw_vi, from) : (fw_vi){FW_LIST(FW_LOAD_LANE)};
#endif
}

FW_INLINE fw_vl fw_load_lanes_u64(const void *from, int64_t low, int64_t high) {
    typedef int64_t element;
    return (fw_vl){FW_LIST(FW_LOAD_LANE)};
}

FW_INLINE void fw_store_lanes_8(void *to, fw_vi x, int64_t high) {
#if defined(FW_AVX512)
    _mm_mask_storeu_epi8(to, fw_lane_bits(0, high), _mm512_cvtepi32_epi8((fw_x86i)x));
#else
    typedef uint8_t element;
    if (high >= FW_LANES) fw_store_8(to, x);
    else FW_LIST(FW_STORE_LANE);
#endif
}

FW_INLINE void fw_store_lanes_16(void *to, fw_vi x, int64_t high) {
#if defined(FW_AVX512)
    _mm256_mask_storeu_epi16(to, fw_lane_bits(0, high), _mm512_cvtepi32_epi16((fw_x86i)x));
#else
    typedef uint16_t element;
    if (high >= FW_LANES) fw_store_16(to, x);
    else FW_LIST(FW_STORE_LANE);
#endif
}

FW_INLINE void fw_store_lanes_32(void *to, fw_vi x, int64_t high) {
#if defined(FW_AVX512)
    _mm512_mask_storeu_ps(to, fw_lane_bits(0, high), (fw_vf)x);
#elif defined(FW_AVX2)
    if (high >= FW_LANES) FW_AT(fw_vi, to) = x;
    else _mm256_maskstore_ps(to, (fw_x86i)fw_lanes_between(0, high), (fw_vf)x);
#else
    typedef int32_t element;
    if (high >= FW_LANES) FW_AT(fw_vi, to) = x;
    else FW_LIST(FW_STORE_LANE);
#endif
}

/* The vector comes by address, since gcc prints a note about any parameter so wide. */
FW_INLINE void fw_store_lanes_64(void *to, const fw_vl *vector, int64_t high) {
    typedef int64_t element;
    fw_vl x = *vector;
    FW_LIST(FW_STORE_LANE);
}

FW_INLINE int32_t fw_load_nibble(const void *base, int64_t offset) {
    return ((const uint8_t *)base)[offset >> 1] >> (offset & 1) * 4 & 15;
}

/* Another thread may be storing the other half of the byte. */
FW_INLINE void fw_store_nibble(void *base, int64_t offset, int32_t x) {
    uint8_t *byte = (uint8_t *)base + (offset >> 1);
    int shift = (int)(offset & 1) * 4;
    __atomic_fetch_xor(byte, (uint8_t)((__atomic_load_n(byte, __ATOMIC_RELAXED) ^ (x & 15) << shift) & 15 << shift),
                       __ATOMIC_RELAXED);
}

FW_INLINE fw_vi fw_load_nibbles(const void *base, int64_t offset) {
    const uint8_t *from = (const uint8_t *)base + (offset >> 1);
    uint64_t word = 0;
    memcpy(&word, from, FW_LANES / 2);
    if (offset & 1) word = word >> 4 | (uint64_t)from[FW_LANES / 2] << (4 * FW_LANES - 4);
    fw_vi words = fw_vi_select(FW_LANE_NUMBERS < 8, fw_vi_splat((int32_t)word), fw_vi_splat((int32_t)(word >> 32)));
    return (words >> (FW_LANE_NUMBERS & 7) * 4) & 15;
}

FW_INLINE fw_vi fw_load_lanes_nibbles(const void *base, int64_t offset, int64_t low, int64_t high) {
    if (low <= 0 && high >= FW_LANES) return fw_load_nibbles(base, offset);
    return FW_EACH(fw_vi, low <= fw_l && fw_l < high ? fw_load_nibble(base, offset + fw_l) : 0);
}

FW_FUNCTION void fw_store_lanes_nibbles(void *base, int64_t offset, fw_vi x, int64_t high) {
    int count = fw_clamp_lane(high), l = 0;
    if (count > 0 && offset & 1) fw_store_nibble(base, offset, x[l++]);
    for (; l + 1 < count; l += 2) ((uint8_t *)base)[(offset + l) >> 1] = (uint8_t)((x[l] & 15) | (x[l + 1] & 15) << 4);
    if (l < count) fw_store_nibble(base, offset + l, x[l]);
}

/* Writes each of the columns of a matrix of 32-bit elements as a row. Strides count elements. Interleaving the upper
 * half of a square's vectors with the lower, once for each bit of a lane's number, transposes it. */
FW_FUNCTION void fw_transpose(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                              int64_t columns) {
#define FW_ZIP_LOW(lane) lane / 2 + lane % 2 * FW_LANES
#define FW_ZIP_HIGH(lane) FW_LANES / 2 + FW_ZIP_LOW(lane)
#if defined(__clang__)
#define FW_ZIP(a, b, half) __builtin_shufflevector(a, b, FW_LIST(half))
#else
#define FW_ZIP(a, b, half) __builtin_shuffle(a, b, (fw_vi){FW_LIST(half)})
#endif
    for (int64_t row = 0; row < rows; row += FW_LANES)
        for (int64_t column = 0; column < columns; column += FW_LANES) {
            fw_vi square[FW_LANES], next[FW_LANES];
#pragma GCC unroll 16
            for (int i = 0; i < FW_LANES; i++) {
                int64_t source = row + i < rows ? row + i : row;
                square[i] = fw_load_lanes_u32(FW_ADDRESS(from, source * from_stride + column, 4), 0, columns - column);
            }
#pragma GCC unroll 4
            for (int bit = 1; bit < FW_LANES; bit *= 2) {
#pragma GCC unroll 8
                for (int i = 0; i < FW_LANES / 2; i++) {
                    next[2 * i] = FW_ZIP(square[i], square[i + FW_LANES / 2], FW_ZIP_LOW);
                    next[2 * i + 1] = FW_ZIP(square[i], square[i + FW_LANES / 2], FW_ZIP_HIGH);
                }
#pragma GCC unroll 16
                for (int i = 0; i < FW_LANES; i++) square[i] = next[i];
            }
#pragma GCC unroll 16
            for (int i = 0; i < FW_LANES; i++)
                if (column + i < columns)
                    fw_store_lanes_32(FW_ADDRESS(to, (column + i) * to_stride + row, 4), square[i], rows - row);
        }
}
