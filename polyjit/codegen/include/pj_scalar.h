/* NumPy's ufuncs on scalars: pj_exp(x) for either float type, pj_gcd_i32(a, b) for integers. */
#ifndef PJ_SCALAR_H
#define PJ_SCALAR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* The helpers count on inlining to fold constant counts, strides and divisors. */
#define PJ_INLINE static inline __attribute__((always_inline, unused))

/* Clang 14 does not define __FP_FAST_FMA. */
#if defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define PJ_HAS_FMA 1
#else
#define PJ_HAS_FMA 0
#endif

/* Even under -ffp-contract=off, GCC 12 turns `a * b - c` beside `d * e + f` into one fused instruction. */
#if __GNUC__ == 12 && !defined(__clang__)
#define pj_rounded(product) __builtin_assoc_barrier(product)
#else
#define pj_rounded(product) (product)
#endif

/* GCC turns -fma(a, b, c) into -(a * b) - c, whose zero has the other sign. */
#define PJ_DEFINE_FLIP_SIGN(T, F, U)                                  \
  PJ_INLINE T pj_flipped_sign##F(T x) {                               \
    union { T value; U bits; } both = {x};                            \
    return both.bits ^= (U)1 << (8 * sizeof x - 1), both.value;       \
  }
PJ_DEFINE_FLIP_SIGN(float, f, uint32_t)
PJ_DEFINE_FLIP_SIGN(double, , uint64_t)

/* Of two neighbouring `(double)(float)x`, GCC 12 makes one vector, and then drops both conversions. */
PJ_INLINE double pj_widened(float narrowed) {
  volatile float kept = narrowed;
  return kept;
}

#define PJ_RARE_NAN(x) __builtin_expect((x) != (x), 0)

/* The float operations that libm lacks, named as libm would: F is `f` for float, or empty. */
#define PJ_DEFINE_FLOAT_OPS(T, F)                                                    \
  /* With the test for NaN apart, the rest is one instruction and no branch. */      \
  PJ_INLINE T pj_maximum##F(T a, T b) { return PJ_RARE_NAN(a) ? a : a > b ? a : b; } \
  PJ_INLINE T pj_minimum##F(T a, T b) { return PJ_RARE_NAN(a) ? a : a < b ? a : b; } \
  PJ_INLINE T pj_multiply_add##F(T a, T b, T c) {                                    \
    return PJ_HAS_FMA ? fma##F(a, b, c) : a * b + c;                                 \
  }                                                                                  \
  PJ_INLINE T pj_floored_remainder##F(T a, T b) {                                    \
    T rest = fmod##F(a, b);                                                          \
    if (rest == 0) return copysign##F(0, b);                                         \
    return (rest < 0) != (b < 0) ? rest + b : rest;                                  \
  }                                                                                  \
  /* Not floor(a / b): that quotient can round up to an integer, as 1 / 0.1 does. */ \
  PJ_INLINE T pj_floored_quotient##F(T a, T b) {                                     \
    if (b == 0) return a / b;                                                        \
    T rest = fmod##F(a, b);                                                          \
    T quotient = (a - rest) / b;                                                     \
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;                           \
    if (quotient == 0) return copysign##F(0, a / b);                                 \
    T below = floor##F(quotient);                                                    \
    return quotient - below > (T)0.5 ? below + 1 : below;                            \
  }                                                                                  \
  /* glibc's cbrt(27) is not 3. */                                                   \
  PJ_INLINE T pj_cube_root##F(T a) {                                                 \
    T root = cbrt##F(a), whole = rint##F(root);                                      \
    return whole * whole * whole == a ? whole : root;                                \
  }

PJ_DEFINE_FLOAT_OPS(float, f)
PJ_DEFINE_FLOAT_OPS(double, )

/* Calls namef or name. The first argument is spelled once, where _Generic alone would need it
   twice and double the preprocessor's output with each level of nesting. */
#define PJ_GENERIC(name, x, ...)                                               \
  ({                                                                           \
    __auto_type pj_first = (x);                                                \
    _Generic(pj_first, float: name##f, double: name)(pj_first, ##__VA_ARGS__); \
  })

/* Computes both sides first, which leaves the compiler nothing to gain by a branch that data would mispredict. */
#define pj_where(c, a, b) PJ_WHERE(c, a, b, __COUNTER__)
#define PJ_WHERE(c, a, b, n) PJ_WHERE_NAMED(c, a, b, n)
#define PJ_WHERE_NAMED(c, a, b, n)  \
  ({                                \
    __auto_type pj_then##n = (a);   \
    __auto_type pj_else##n = (b);   \
    (c) ? pj_then##n : pj_else##n;  \
  })

/* glibc's erfc is up to 4.3 ULP off just below 1.25. */
PJ_INLINE double pj_accurate_erfc(double x) { return x > 1.1 && x < 1.25 ? (double)erfcl(x) : erfc(x); }
#define pj_accurate_erfcf erfcf

#define pj_abs(x) PJ_GENERIC(fabs, x)
#define pj_sqrt(x) PJ_GENERIC(sqrt, x)
#define pj_cbrt(x) PJ_GENERIC(pj_cube_root, x)
#define pj_floor(x) PJ_GENERIC(floor, x)
#define pj_ceil(x) PJ_GENERIC(ceil, x)
#define pj_trunc(x) PJ_GENERIC(trunc, x)
#define pj_rint(x) PJ_GENERIC(rint, x)
#define pj_exp(x) PJ_GENERIC(exp, x)
#define pj_exp2(x) PJ_GENERIC(exp2, x)
#define pj_expm1(x) PJ_GENERIC(expm1, x)
#define pj_log(x) PJ_GENERIC(log, x)
#define pj_log2(x) PJ_GENERIC(log2, x)
#define pj_log10(x) PJ_GENERIC(log10, x)
#define pj_log1p(x) PJ_GENERIC(log1p, x)
#define pj_sin(x) PJ_GENERIC(sin, x)
#define pj_cos(x) PJ_GENERIC(cos, x)
#define pj_tan(x) PJ_GENERIC(tan, x)
#define pj_arcsin(x) PJ_GENERIC(asin, x)
#define pj_arccos(x) PJ_GENERIC(acos, x)
#define pj_arctan(x) PJ_GENERIC(atan, x)
#define pj_sinh(x) PJ_GENERIC(sinh, x)
#define pj_cosh(x) PJ_GENERIC(cosh, x)
#define pj_tanh(x) PJ_GENERIC(tanh, x)
#define pj_arcsinh(x) PJ_GENERIC(asinh, x)
#define pj_arccosh(x) PJ_GENERIC(acosh, x)
#define pj_arctanh(x) PJ_GENERIC(atanh, x)
#define pj_erf(x) PJ_GENERIC(erf, x)
#define pj_erfc(x) PJ_GENERIC(pj_accurate_erfc, x)
#define pj_max(a, b) PJ_GENERIC(pj_maximum, a, b)
#define pj_min(a, b) PJ_GENERIC(pj_minimum, a, b)
#define pj_floor_divide(a, b) PJ_GENERIC(pj_floored_quotient, a, b)
#define pj_remainder(a, b) PJ_GENERIC(pj_floored_remainder, a, b)
#define pj_fmod(a, b) PJ_GENERIC(fmod, a, b)
#define pj_power(a, b) PJ_GENERIC(pow, a, b)
#define pj_arctan2(a, b) PJ_GENERIC(atan2, a, b)
#define pj_hypot(a, b) PJ_GENERIC(hypot, a, b)
#define pj_copysign(a, b) PJ_GENERIC(copysign, a, b)
#define pj_nextafter(a, b) PJ_GENERIC(nextafter, a, b)
#define pj_flip_sign(x) PJ_GENERIC(pj_flipped_sign, x)
#define pj_fma(a, b, c) PJ_GENERIC(pj_multiply_add, a, b, c)

/* Division traps on 0 and on MIN / -1, so those divisors become 1 and the result is mended. */
#define PJ_DEFINE_SIGNED_OPS(E, T, U)                                           \
  PJ_INLINE T pj_abs_##E(T a) { return (T)(a < 0 ? -(U)a : (U)a); }             \
  PJ_INLINE T pj_fmod_##E(T a, T b) { return a % (b == 0 || b == -1 ? 1 : b); } \
  PJ_INLINE T pj_remainder_##E(T a, T b) {                                      \
    T rest = pj_fmod_##E(a, b);                                                 \
    return rest + (((rest != 0) & ((rest ^ b) < 0)) ? b : 0);                   \
  }                                                                             \
  PJ_INLINE T pj_floor_divide_##E(T a, T b) {                                   \
    T divisor = b == 0 || b == -1 ? 1 : b;                                      \
    T quotient = a / divisor - ((a % divisor != 0) & ((a ^ b) < 0));            \
    return b == 0 ? 0 : b == -1 ? (T)(-(U)a) : quotient;                        \
  }                                                                             \
  PJ_INLINE T pj_right_shift_##E(T a, T b) {                                    \
    return a >> ((U)b < 8 * sizeof(T) ? (U)b : 8 * sizeof(T) - 1);              \
  }                                                                             \
  PJ_DEFINE_INTEGER_OPS(E, T, U)

#define PJ_DEFINE_UNSIGNED_OPS(E, T)                                                  \
  PJ_INLINE T pj_abs_##E(T a) { return a; }                                           \
  PJ_INLINE T pj_fmod_##E(T a, T b) { return a % (b == 0 ? 1 : b); }                  \
  PJ_INLINE T pj_remainder_##E(T a, T b) { return pj_fmod_##E(a, b); }                \
  PJ_INLINE T pj_floor_divide_##E(T a, T b) { return b == 0 ? 0 : a / b; }            \
  PJ_INLINE T pj_right_shift_##E(T a, T b) { return b < 8 * sizeof(T) ? a >> b : 0; } \
  PJ_DEFINE_INTEGER_OPS(E, T, T)

/* U is the unsigned type of T's width. */
#define PJ_DEFINE_INTEGER_OPS(E, T, U)                                                          \
  PJ_INLINE T pj_max_##E(T a, T b) { return a > b ? a : b; }                                    \
  PJ_INLINE T pj_min_##E(T a, T b) { return a < b ? a : b; }                                    \
  PJ_INLINE T pj_left_shift_##E(T a, T b) { return (U)b < 8 * sizeof(T) ? (T)((U)a << b) : 0; } \
  PJ_INLINE T pj_power_##E(T a, T b) {                                                          \
    uint64_t result = 1, square = a;                                                            \
    for (U bits = b; bits != 0; bits >>= 1, square *= square)                                   \
      result *= bits & 1 ? square : 1;                                                          \
    return (T)result;                                                                           \
  }                                                                                             \
  PJ_INLINE T pj_gcd_##E(T a, T b) {                                                            \
    U x = pj_abs_##E(a), y = pj_abs_##E(b);                                                     \
    while (y != 0) {                                                                            \
      U rest = x % y;                                                                           \
      x = y;                                                                                    \
      y = rest;                                                                                 \
    }                                                                                           \
    return (T)x;                                                                                \
  }

PJ_DEFINE_SIGNED_OPS(i8, int8_t, uint8_t)
PJ_DEFINE_SIGNED_OPS(i16, int16_t, uint16_t)
PJ_DEFINE_SIGNED_OPS(i32, int32_t, uint32_t)
PJ_DEFINE_SIGNED_OPS(i64, int64_t, uint64_t)
PJ_DEFINE_UNSIGNED_OPS(u8, uint8_t)
PJ_DEFINE_UNSIGNED_OPS(u16, uint16_t)
PJ_DEFINE_UNSIGNED_OPS(u32, uint32_t)
PJ_DEFINE_UNSIGNED_OPS(u64, uint64_t)

/* The empty assembly keeps this a branch, which is predicted. An address would have to wait for a selection. */
PJ_INLINE uint64_t pj_capped_u64(uint64_t a, uint64_t most) {
  if (__builtin_expect(a <= most, 1)) return a;
  __asm__ volatile("");
  return most;
}

#endif
