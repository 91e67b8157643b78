/* One loop of a weight's packed order. If it runs over columns, a step passes `columns` of them. */
typedef struct {
    int64_t extent, stride, columns;
} fw_pack_loop;

#define FW_PACK_ROW(type)                                                                   \
    for (int64_t i = 0; i < count; i++)                                                     \
        memcpy((char *)to + (at + i) * (int64_t)sizeof(type),                               \
               (const char *)from + (start + i * stride) * (int64_t)sizeof(type), sizeof(type))

/* Copies `count` elements that lie `stride` apart, and then writes zeros up to `extent`. */
static inline void fw_pack_row(void *to, int64_t at, const void *from, int64_t start, int64_t stride, int bits,
                               int64_t count, int64_t extent) {
    if (bits == 4) {
        for (int64_t i = 0; i < extent; i++) {
            const int64_t source = start + i * stride;
            const int value = i < count ? ((const uint8_t *)from)[source >> 1] >> (source & 1) * 4 & 15 : 0;
            uint8_t *pair = (uint8_t *)to + ((at + i) >> 1);
            *pair = (uint8_t)((at + i) & 1 ? *pair | value << 4 : value);
        }
        return;
    }
    if (bits == 8) FW_PACK_ROW(uint8_t);
    if (bits == 16) FW_PACK_ROW(uint16_t);
    if (bits == 32) FW_PACK_ROW(uint32_t);
    if (bits == 64) FW_PACK_ROW(uint64_t);
    if (count < extent) memset((char *)to + (at + count) * (bits / 8), 0, (size_t)((extent - count) * (bits / 8)));
}

/* Writes the elements of `depth` nested loops from position `at` on, and returns the position after them. The weight
   has `columns` columns from here on, and zeros stand for any further ones. */
FW_FUNCTION int64_t fw_pack(void *to, int64_t at, const void *from, int64_t start, int bits, int64_t columns, int depth,
                            const fw_pack_loop *loop) {
    if (depth == 1) {
        const int64_t count = columns <= 0 ? 0 : loop->columns && columns < loop->extent ? columns : loop->extent;
        fw_pack_row(to, at, from, start, loop->stride, bits, count, loop->extent);
        return at + loop->extent;
    }
    for (int64_t i = 0; i < loop->extent; i++)
        at = fw_pack(to, at, from, start + i * loop->stride, bits, columns - i * loop->columns, depth - 1, loop + 1);
    return at;
}
