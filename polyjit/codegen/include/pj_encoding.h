/* The caller's arrays that C cannot simply index: their bytes are in the other order, or they are not aligned. */
#ifndef PJ_ENCODING_H
#define PJ_ENCODING_H

#include "pj_runtime.h"
#include "pj_scalar.h"

#define PJ_DEFINE_BYTESWAP(element, T, BITS)                                                         \
  PJ_INLINE T pj_byteswap_##element(T x) {                                                           \
    return PJ_BITCAST(T, uint##BITS##_t, __builtin_bswap##BITS(PJ_BITCAST(uint##BITS##_t, T, x))); \
  }
PJ_DEFINE_BYTESWAP(i16, int16_t, 16)
PJ_DEFINE_BYTESWAP(u16, uint16_t, 16)
PJ_DEFINE_BYTESWAP(i32, int32_t, 32)
PJ_DEFINE_BYTESWAP(u32, uint32_t, 32)
PJ_DEFINE_BYTESWAP(f32, float, 32)
PJ_DEFINE_BYTESWAP(i64, int64_t, 64)
PJ_DEFINE_BYTESWAP(u64, uint64_t, 64)
PJ_DEFINE_BYTESWAP(f64, double, 64)

#ifdef __clang__
#define PJ_ALL_BYTES _Pragma("clang loop unroll(full)")
#define PJ_PICK_BYTES(to, from, order) PJ_ALL_BYTES for (unsigned k = 0; k < sizeof to; k++) to[k] = from[order[k]]
#else
#define PJ_ALL_BYTES _Pragma("GCC unroll 64")
#define PJ_PICK_BYTES(to, from, order) to = __builtin_shuffle(from, order)
#endif

/* Reverses the bytes of each lane of a vector of type V. */
#define pj_byteswap_lanes(V, v)                                                                   \
  ({                                                                                              \
    uint8_t __attribute__((vector_size(sizeof(V)))) pj_given = (__typeof__(pj_given))(v), pj_order = {0}, pj_swapped = {0}; \
    PJ_ALL_BYTES for (unsigned k = 0; k < sizeof(V); k++) pj_order[k] = k ^ (sizeof((V){0}[0]) - 1); \
    PJ_PICK_BYTES(pj_swapped, pj_given, pj_order);                                                \
    (V) pj_swapped;                                                                               \
  })

/* The address that is this many bytes into an array, and what lies there. */
#define pj_at(array, bytes) ((char *)(array) + (bytes))
#define pj_unaligned(T, address) (((struct __attribute__((packed, may_alias)) { T value; } *)(address))->value)

/* The first `count` lanes of a vector of type V, `step` bytes apart in memory. The others are loaded as 0. */
#define pj_load_unaligned(V, address, step, count)                                                \
  ({                                                                                              \
    V pj_loaded = {0};                                                                            \
    const char *pj_from = (address);                                                              \
    if (PJ_IS_WHOLE(pj_loaded, step, count)) pj_loaded = pj_unaligned(V, pj_from);                \
    else PJ_EACH_LANE(pj_loaded, count) pj_loaded[pj_k] = PJ_LANE_AT(pj_loaded, pj_from, step);   \
    pj_loaded;                                                                                    \
  })
#define pj_store_unaligned(V, address, step, v, count)                                            \
  ({                                                                                              \
    V pj_stored = (v);                                                                            \
    char *pj_to = (address);                                                                      \
    if (PJ_IS_WHOLE(pj_stored, step, count)) pj_unaligned(V, pj_to) = pj_stored;                  \
    else PJ_EACH_LANE(pj_stored, count) PJ_LANE_AT(pj_stored, pj_to, step) = pj_stored[pj_k];     \
  })
#define PJ_IS_WHOLE(v, step, count) \
  (__builtin_constant_p(step) && (step) == sizeof v[0] && (count) == sizeof v / sizeof v[0])
#define PJ_EACH_LANE(v, count) \
  PJ_ALL_BYTES for (int64_t pj_k = 0; pj_k < (int64_t)(sizeof v / sizeof v[0]); pj_k++) if (pj_k < (count))
#define PJ_LANE_AT(v, start, step) pj_unaligned(__typeof__(v[0]), start + pj_k * (step))

#endif
