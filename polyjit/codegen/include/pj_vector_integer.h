/* Template: an integer vector type. Takes ELEMENT, T, BITS and SIGNED, and undefines them. */

#include "pj_vector_select.h"
#include "pj_vector_memory.h"
#include "pj_vector_convert.h"

PJ_INLINE V FN(iota)(void) { return (V)IOTA; }

/* GCC does not find the one instruction in a comparison and a choice. */
#if !defined(__clang__) && defined(__AVX2__) && BITS < 64 && (BYTES == 16 || BYTES == 32)
#define EXTREME(op, letter, LANE)                                                                \
  typedef LANE lanes __attribute__((vector_size(BYTES)));                                        \
  return (V)PJ_PASTE(PJ_PASTE(__builtin_ia32_p##op, SIGN, letter), WIDTH, )((lanes)a, (lanes)b)
#if SIGNED
#define SIGN s
#else
#define SIGN u
#endif
#if BYTES == 16
#define WIDTH 128
#else
#define WIDTH 256
#endif
#if BITS == 8
#define X86(op) EXTREME(op, b, char)
#elif BITS == 16
#define X86(op) EXTREME(op, w, short)
#else
#define X86(op) EXTREME(op, d, int)
#endif
PJ_INLINE V FN(max)(V a, V b) { X86(max); }
PJ_INLINE V FN(min)(V a, V b) { X86(min); }
#undef X86
#undef WIDTH
#undef SIGN
#undef EXTREME
#else
PJ_INLINE V FN(max)(V a, V b) { return FN(where)((M)(a > b), a, b); }
PJ_INLINE V FN(min)(V a, V b) { return FN(where)((M)(a < b), a, b); }
#endif

PJ_INLINE V FN(capped)(V a, V most) { return FN(min)(a, most); }

/* x86 shifts each lane by its own amount only from 32 bits up, and division by a constant needs
   such shifts and multiplies, so narrower elements are promoted for both. */
#if BITS < 32 && !PACKED
#define PROMOTE(v) ((VEC(i32)){PJ_EACH(PJ_LANE, v)})
#else
#define PROMOTE(v) v
#endif

PJ_INLINE V FN(left_shift)(V a, V b) {
  U bits = (U)a, amount = (U)b & (BITS - 1);
  return FN(demote)((__typeof__(PROMOTE(a)))(PROMOTE(bits) << PROMOTE(amount))) & (V)((U)b < BITS);
}

PJ_INLINE V FN(left_shift_by)(V a, T b) { return (V)((U)a << (b & (BITS - 1))) & FN(splat)(-((uint64_t)b < BITS)); }

PJ_INLINE V FN(right_shift_by)(V a, T b) {
  bool is_within = (uint64_t)b < BITS;
  return (a >> (is_within ? b : BITS - 1)) & FN(splat)(-(SIGNED || is_within));
}

#if SIGNED
PJ_INLINE V FN(abs)(V a) { return FN(where)((M)(a < 0), (V)(-(U)a), a); }

PJ_INLINE V FN(right_shift)(V a, V b) {
  V amount = FN(where)((M)((U)b < BITS), b, FN(splat)(BITS - 1));
  return FN(demote)(PROMOTE(a) >> PROMOTE(amount));
}
#else
PJ_INLINE V FN(abs)(V a) { return a; }

PJ_INLINE V FN(right_shift)(V a, V b) {
  V amount = b & (BITS - 1);
  return FN(demote)(PROMOTE(a) >> PROMOTE(amount)) & (V)(b < BITS);
}
#endif

#include "pj_vector_division.h"

#if SIGNED && BITS == 64 && L == 4
/* A mask as booleans in memory. */
PJ_INLINE u8x4 FN(flags)(V mask) {
#ifdef __AVX__
  return (u8x4)(__builtin_ia32_movmskpd256((f64x4)mask) * 0x00204081 & 0x01010101);
#else
  return (u8x4){-mask[0], -mask[1], -mask[2], -mask[3]};
#endif
}
#endif

PJ_DEFINE_BY_LANE_2(power, PJ_PASTE(pj_power, _, ELEMENT))
PJ_DEFINE_BY_LANE_2(gcd, PJ_PASTE(pj_gcd, _, ELEMENT))

PJ_DEFINE_FOLD(add, a + b)
PJ_DEFINE_FOLD(multiply, a * b)
PJ_DEFINE_FOLD(max, FN(max)(a, b))
PJ_DEFINE_FOLD(min, FN(min)(a, b))
PJ_DEFINE_FOLD(bitwise_and, a & b)
PJ_DEFINE_FOLD(bitwise_or, a | b)
PJ_DEFINE_FOLD(bitwise_xor, a ^ b)

#undef PROMOTE
#undef ELEMENT
#undef T
#undef BITS
#undef SIGNED
