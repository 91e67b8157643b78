#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "this code needs infinities, NaN and exact rounding: compile it without -ffast-math, -Ofast and -ffinite-math-only"
#endif
/* Only explicit multiply-adds fuse, so every other operation keeps its rounding. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif
/* Vectors never pass between objects, so their calling convention does not matter. */
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wpsabi"

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Intrinsics serve only where a vector is one of the CPU's registers. Elsewhere portable code does. */
#if FW_LANES == 16 && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#include <immintrin.h>
#define FW_AVX512
#define FW_X86(name) _mm512_##name
typedef __m512i fw_x86i;
#elif FW_LANES == 8 && defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include <immintrin.h>
#define FW_AVX2
#define FW_X86(name) _mm256_##name
typedef __m256i fw_x86i;
#elif FW_LANES == 4 && defined(__aarch64__)
#include <arm_neon.h>
#define FW_NEON
#endif

#define FW_INLINE static inline __attribute__((always_inline, unused))
#if defined(__clang__)
#define FW_FUNCTION static __attribute__((unused))
#else
/* A clone has no place in the file, so it would escape the pragmas above. */
#define FW_FUNCTION static __attribute__((unused, noclone))
#endif
#define FW_VECTOR(type) __attribute__((vector_size(FW_LANES * sizeof(type))))

typedef float fw_vf FW_VECTOR(float);
typedef double fw_vd FW_VECTOR(double);
typedef int32_t fw_vi FW_VECTOR(int32_t);
typedef uint32_t fw_vu FW_VECTOR(uint32_t);
typedef int64_t fw_vl FW_VECTOR(int64_t);
typedef uint64_t fw_vul FW_VECTOR(uint64_t);

/* A list of f(0), f(1) and so on, one for each lane. */
#define FW_LIST_4(f) f(0), f(1), f(2), f(3)
#define FW_LIST_8(f) FW_LIST_4(f), f(4), f(5), f(6), f(7)
#define FW_LIST_16(f) FW_LIST_8(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#if FW_LANES == 16
#define FW_LIST FW_LIST_16
#elif FW_LANES == 8
#define FW_LIST FW_LIST_8
#else
#define FW_LIST FW_LIST_4
#endif
#define FW_LANE_NUMBERS ((fw_vi){FW_LIST()})
#define FW_SAME(lane) x

/* The vector whose lane fw_l is the given expression. */
#define FW_EACH(type, ...) \
    ({ type fw_r = {0}; for (int fw_l = 0; fw_l < FW_LANES; fw_l++) fw_r[fw_l] = (__VA_ARGS__); fw_r; })

/* The address of an element. It is computed in integers, since it may lie outside the buffer. */
#define FW_ADDRESS(pointer, offset, bytes) ((void *)((uintptr_t)(pointer) + (uintptr_t)(offset) * (bytes)))

/* The scalar or vector at an address. One arena holds every type in turn, at any alignment. */
#define FW_AT(type, address) (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)

/* One lane of a masked load or store, for a CPU that has none. They use the names of the functions that list them. */
#define FW_ELEMENT(pointer, lane) FW_AT(element, FW_ADDRESS(pointer, lane, sizeof(element)))
#define FW_LOAD_LANE(lane) (low <= lane && lane < high ? FW_ELEMENT(from, lane) : 0)
#define FW_STORE_LANE(lane) (lane < high ? (void)(FW_ELEMENT(to, lane) = (element)x[lane]) : (void)0)
