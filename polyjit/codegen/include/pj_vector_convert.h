/* Template: conversions to V from every type of L lanes, for PJ_CONVERT.

   GCC 12 splits or scalarises __builtin_convertvector for most changes of width, but finds the
   single instruction for an initialiser that lists the lanes. Elements below 32 bits go by way of
   i32, as C's promotions do, because the hardware converts nothing narrower to or from floats. */

#define FROM(element) PJ_PASTE(PJ_PASTE(pj_from_, VEC(element), _to_), V, )

#if PACKED

PJ_INLINE V FN(demote)(V v) { return v; }

#if BITS == 8
PJ_INLINE V FROM(i8)(VEC(i8) v) { return (V)v; }
PJ_INLINE V FROM(u8)(VEC(u8) v) { return (V)v; }
#if L * 2 <= PJ_VECTOR_BYTES
PJ_INLINE V FROM(u16)(VEC(u16) v) { return __builtin_convertvector(v, V); }
PJ_INLINE V FROM(i16)(VEC(i16) v) { return __builtin_convertvector(v, V); }
#endif
#else
PJ_INLINE V FROM(i8)(VEC(i8) v) { return (V){PJ_EACH(PJ_LANE, v)}; }
PJ_INLINE V FROM(u8)(VEC(u8) v) { return (V){PJ_EACH(PJ_LANE, v)}; }
PJ_INLINE V FROM(i16)(VEC(i16) v) { return (V)v; }
PJ_INLINE V FROM(u16)(VEC(u16) v) { return (V)v; }
#endif

#else

#if BITS < 32
#define PROMOTED VEC(i32)
/* Takes the low part of each lane, on a little-endian machine. */
PJ_INLINE V FN(demote)(PROMOTED v) {
  typedef T parts __attribute__((vector_size(sizeof v)));
  return PJ_EVERY((parts)v, 32 / BITS);
}
#else
#define PROMOTED V
PJ_INLINE V FN(demote)(V v) { return v; }
#endif

#define DEFINE_DIRECT(element)                                                                 \
  PJ_INLINE V FROM(element)(VEC(element) v) {                                                  \
    if (sizeof v == sizeof(PROMOTED)) return FN(demote)(__builtin_convertvector(v, PROMOTED)); \
    return FN(demote)((PROMOTED){PJ_EACH(PJ_LANE, v)});                                        \
  }

#define DEFINE_PROMOTING(element)                                    \
  PJ_INLINE V FROM(element)(VEC(element) v) {                        \
    if (sizeof v == sizeof(V)) return __builtin_convertvector(v, V); \
    return FROM(i32)((VEC(i32)){PJ_EACH(PJ_LANE, v)});               \
  }

DEFINE_DIRECT(f32)
DEFINE_DIRECT(i32)
DEFINE_DIRECT(u32)
DEFINE_PROMOTING(i8)
DEFINE_PROMOTING(u8)
DEFINE_PROMOTING(i16)
DEFINE_PROMOTING(u16)

#if L * 8 <= PJ_VECTOR_BYTES
#if !defined(SIGNED) && BITS == 32 && !defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
/* GCC 12 drops a rounding to float32 that is widened again, unless it cannot see the value in between. */
PJ_INLINE V FROM(f64)(VEC(f64) v) {
  V rounded = {PJ_EACH(PJ_LANE, v)};
#ifdef __x86_64__
  __asm__("" : "+v"(rounded));
#else
  __asm__("" : "+w"(rounded));
#endif
  return rounded;
}
#elif defined(SIGNED) && SIGNED && BITS == 64 && L == 4 && defined(__AVX2__) && !defined(__AVX512DQ__)
/* AVX2 converts only to 32 bits, and gives the least of those for what does not fit. Mostly all lanes do. */
PJ_INLINE V FROM(f64)(VEC(f64) v) {
  i32x4 narrow = (i32x4)__builtin_ia32_cvttpd2dq256(v);
  if (__builtin_expect(__builtin_ia32_movmskps((f32x4)(narrow == INT32_MIN)), 0)) return __builtin_convertvector(v, V);
  return (V){PJ_EACH(PJ_LANE, narrow)};
}
#else
DEFINE_DIRECT(f64)
#endif
DEFINE_DIRECT(u64)
#if !defined(SIGNED) && BITS == 64 && defined(__AVX2__) && !defined(__AVX512DQ__)
/* AVX2 has no such instruction. Each half goes into the mantissa of a power of two, which is then
   subtracted exactly, so only the last addition rounds. */
PJ_INLINE V FROM(i64)(M v) {
  V high = (V)(((U)v >> 32) ^ (U)FN(splat)(0x1p84 + 0x1p63));
  V low = (V)(((U)v & UINT32_MAX) | (U)FN(splat)(0x1p52));
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}
#elif !defined(SIGNED) && BITS == 32 && L == 4 && defined(__AVX2__) && !defined(__AVX512DQ__)
/* Mostly all lanes fit in the mantissa of a float64. One that does not would be rounded twice on that way. */
PJ_INLINE V FROM(i64)(i64x4 v) {
  u64x4 biased = (u64x4)v + (1ull << 51);
  if (__builtin_expect(__builtin_ia32_movmskpd256((f64x4)(biased >> 52 == 0)) != 15, 0))
    return (V){PJ_EACH(PJ_LANE, v)};
  return FROM(f64)((f64x4)(biased | (u64x4)((f64x4){0} + 0x1p52)) - 0x1.8p52);
}
#else
DEFINE_DIRECT(i64)
#endif
#endif

#undef PROMOTED
#undef DEFINE_DIRECT
#undef DEFINE_PROMOTING

#endif

#undef FROM
