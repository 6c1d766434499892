/* NumPy's ufuncs, loads, stores and folds on GCC/Clang vector types.

   A type is named <element>x<lanes>, and its helpers pj_<operation>_<type>. To keep compiles
   short, a program gets the helpers of only the types that it asks for:

     #define PJ_USE_f32x8
     #include "pj_vector.h"

   No type may be wider than PJ_VECTOR_BYTES. A narrow integer type that would be, with its elements
   widened to 32 bits, is "packed": it converts only to its like, and shifts and divides quickly
   only by scalars. A mask is the signed integer vector of the operand's width, with -1 for true.
   A `count` is a number of leading lanes, at least 1.

   The other pj_vector_*.h files are templates, included once for each type. They see:

     V      the vector type             T      its element type
     M      V's mask type               INDEX  M's element type
     U      the unsigned type like M    IOTA   0, 1, 2... as an M
     L      the number of lanes         BITS   the width of T
     BYTES  the size of V               FN     FN(exp) is pj_exp_<V>
     VEC    VEC(i32) is i32x<L>         PACKED whether V is packed */
#ifndef PJ_VECTOR_H
#define PJ_VECTOR_H

#include "pj_scalar.h"

#define PJ_PASTE_(a, b, c) a##b##c
#define PJ_PASTE(a, b, c) PJ_PASTE_(a, b, c)

/* A C cast of each lane. */
#define PJ_CONVERT(TO, FROM, v) pj_from_##FROM##_to_##TO(v)

/* Given a factor, Clang unrolls by it before inlining has made the trip count known. */
#ifdef __clang__
#define PJ_UNROLL _Pragma("clang loop unroll(full)")
#else
#define PJ_UNROLL _Pragma("GCC unroll 16")
#endif

/* f(x, 0), f(x, 1) and so on: initialisers and constant shuffles need every lane spelled out. */
#define PJ_EACH_2(f, x) f(x, 0), f(x, 1)
#define PJ_EACH_4(f, x) PJ_EACH_2(f, x), f(x, 2), f(x, 3)
#define PJ_EACH_8(f, x) PJ_EACH_4(f, x), f(x, 4), f(x, 5), f(x, 6), f(x, 7)
#define PJ_EACH_16(f, x) \
  PJ_EACH_8(f, x), f(x, 8), f(x, 9), f(x, 10), f(x, 11), f(x, 12), f(x, 13), f(x, 14), f(x, 15)
#define PJ_EACH_32(f, x)                                                                            \
  PJ_EACH_16(f, x), f(x, 16), f(x, 17), f(x, 18), f(x, 19), f(x, 20), f(x, 21), f(x, 22), f(x, 23), \
      f(x, 24), f(x, 25), f(x, 26), f(x, 27), f(x, 28), f(x, 29), f(x, 30), f(x, 31)
#define PJ_EACH_HALF_4 PJ_EACH_2
#define PJ_EACH_HALF_8 PJ_EACH_4
#define PJ_EACH_HALF_16 PJ_EACH_8
#define PJ_EACH(f, x) PJ_PASTE(PJ_EACH, _, L)(f, x)
#define PJ_SAME(x, k) x
#define PJ_LANE(v, k) v[k]
#define PJ_TIMES(step, k) (step) * k

/* Every `step`th lane of an integer vector with at least L lanes, as a V. GCC 11 cannot shuffle to another width. */
#if __has_builtin(__builtin_shufflevector)
#define PJ_EVERY(v, step) __builtin_shufflevector(v, v, PJ_EACH(PJ_TIMES, step))
#else
#define PJ_EVERY(v, step) \
  ((union { __typeof__(v) all; V first; }){__builtin_shuffle(v, (__typeof__(v)){PJ_EACH(PJ_TIMES, step)})}).first
#endif

/* Define FN(op) as the scalar function applied to each lane. */
#define PJ_DEFINE_BY_LANE_1(op, scalar)                        \
  PJ_INLINE V FN(op)(V a) {                                    \
    PJ_UNROLL for (int k = 0; k < L; k++) a[k] = scalar(a[k]); \
    return a;                                                  \
  }
#define PJ_DEFINE_BY_LANE_2(op, scalar)                    \
  PJ_INLINE V FN(op)(V a, V b) {                           \
    for (int k = 0; k < L; k++) a[k] = scalar(a[k], b[k]); \
    return a;                                              \
  }

/* Define FN(redo_op), which replaces the chosen lanes of a result by the scalar function's. */
#define PJ_DEFINE_REDO(op)                                                                         \
  static __attribute__((cold, noinline, const, unused)) V FN(redo_##op)(V result, M chosen, V a) { \
    for (int k = 0; k < L; k++) result[k] = chosen[k] ? pj_##op(a[k]) : result[k];                 \
    return result;                                                                                 \
  }

/* Adding this to a float rounds it to an integer, and leaves that integer in the sum's low bits. */
#define PJ_ROUNDER ((T)(BITS == 32 ? 0x1.8p23 : 0x1.8p52))

/* Whether one instruction looks each lane of a float V up in a table of 16 entries. */
#ifdef __AVX512F__
#define PJ_HAS_TABLES (BYTES == 64 && PJ_HAS_FMA)
#else
#define PJ_HAS_TABLES 0
#endif

/* Define FN(fold_op), which combines the upper half with the lower until one lane is left. */
#define PJ_DEFINE_FOLD(op, a_with_b)                                        \
  PJ_INLINE T FN(fold_##op)(V a) {                                          \
    PJ_UNROLL for (int level = __builtin_ctz(L) - 1; level >= 0; level--) { \
      V b = FN(swap)(a, 1 << level);                                        \
      a = a_with_b;                                                         \
    }                                                                       \
    return a[0];                                                            \
  }

/* For division by an invariant, which is at least 1. */
PJ_INLINE int pj_ceil_log2(uint64_t d) { return 64 - __builtin_clzll((d - 1) | 1) - (d == 1); }

PJ_INLINE uint64_t pj_magic_inline(uint64_t d, int bits) {
  return ((((unsigned __int128)1 << pj_ceil_log2(d)) - d) << bits) / d + 1;
}

static __attribute__((noinline, const, unused)) uint64_t pj_magic(uint64_t d, int bits) {
  return pj_magic_inline(d, bits);
}

#define VEC(element) PJ_PASTE(element, x, L)
#define V VEC(ELEMENT)
#define M VEC(PJ_PASTE(i, BITS, ))
#define U VEC(PJ_PASTE(u, BITS, ))
#define INDEX PJ_PASTE(int, BITS, _t)
#define IOTA ((M){PJ_EACH(PJ_TIMES, 1)})
#define FN(op) PJ_PASTE(pj_##op, _, V)
#define BYTES (L * BITS / 8)
#define PACKED (L * 4 > PJ_VECTOR_BYTES)

/* Widest first, as some helpers view their vector as one with more lanes. */
#define L 32
#include "pj_vector_lanes.h"
#define L 16
#include "pj_vector_lanes.h"
#define L 8
#include "pj_vector_lanes.h"
#define L 4
#include "pj_vector_lanes.h"
#define L 2
#include "pj_vector_lanes.h"

#undef VEC
#undef V
#undef M
#undef U
#undef INDEX
#undef IOTA
#undef FN
#undef BYTES
#undef PACKED

#endif
