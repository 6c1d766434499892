/* Template: exp, the hyperbolic functions, log, sin, cos and cbrt, inline.

   Each reduces its argument to a short interval, evaluates a polynomial and undoes the reduction.
   Coefficients run from the constant term up. They minimise the largest relative error of the
   function on that interval, and were rounded one at a time with the rest fitted again. */

#if BITS == 32
#define BY_WIDTH(single, double) single
#else
#define BY_WIDTH(single, double) double
#endif

#define MANTISSA BY_WIDTH(23, 52)
#define BIAS BY_WIDTH(127, 1023)
#define SMALLEST_NORMAL BY_WIDTH(0x1p-126f, 0x1p-1022)
#define LOG2_E 0x1.71547652b82fep0
#define LN2 0x1.62e42fefa39efp-1

/* LN2_HIGH ends in enough zeros that its product with any exponent is exact. */
#define LN2_HIGH BY_WIDTH(0x1.62e4p-1, 0x1.62e42fefa4p-1)
#define LN2_LOW BY_WIDTH(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43)

#define SPLAT FN(splat)
#define FMA FN(fma)
#define POLYNOMIAL(x, c) FN(polynomial)(x, c, sizeof c / sizeof c[0])

/* Horner's rule. A long polynomial runs as two chains, even and odd, or its latency would leave
   the multipliers idle. */
PJ_INLINE V FN(polynomial)(V x, const T *c, int terms) {
  int chains = terms > 6 ? 2 : 1;
  V step = chains == 2 ? x * x : x;
  V sums[2] = {{0}, {0}};
  PJ_UNROLL for (int k = terms - 1; k >= 0; k--) {
    V *sum = &sums[k % chains];
    *sum = k + chains >= terms ? SPLAT(c[k]) : FMA(*sum, step, SPLAT(c[k]));
  }
  return chains == 2 ? FMA(sums[1], x, sums[0]) : sums[0];
}

/* Whether it is positive, finite and not subnormal. */
PJ_INLINE M FN(is_normal)(V x) { return (M)(x >= SMALLEST_NORMAL) & (M)(x < (T)INFINITY); }

/* exp(x) = 2^n exp(r), where |r| <= ln(2) / 2. */
PJ_INLINE V FN(exp)(V x) {
  /* (exp(r) - 1) / r */
  static const T c[] = {
#if BITS == 32
      0x1.fffff6p-1, 0x1.fffdc4p-2, 0x1.555a7ap-3, 0x1.573afep-5, 0x1.0fa40ap-7,
#else
      0x1p+0, 0x1.000000000000ap-1, 0x1.5555555555508p-3, 0x1.555555555074ep-5,
      0x1.11111111253edp-7, 0x1.6c16c18453442p-10, 0x1.a01a01348c86ep-13, 0x1.a01999b7a1c0cp-16,
      0x1.71df132aa50f5p-19, 0x1.28adb7014c5c8p-22, 0x1.ad9754cbe39d9p-26,
#endif
  };
  T limit = 2 * BIAS * LN2;
  x = FN(smaller)(SPLAT(limit), FN(larger)(SPLAT(-limit), x));
  V biased = FMA(x, SPLAT(LOG2_E), SPLAT(PJ_ROUNDER + 2 * BIAS));
  V n = biased - (PJ_ROUNDER + 2 * BIAS);
  V r = FMA(n, SPLAT(-LN2_LOW), FMA(n, SPLAT(-LN2_HIGH), x));

  /* 2^n comes as two factors, so that the last product overflows or goes subnormal by itself. At
     the lower limit both are exactly 0: masked scores never take the processor's slow underflow. */
  U first = (U)biased >> 1 << MANTISSA;
  U second = ((U)biased << MANTISSA) - first;
  return FMA(POLYNOMIAL(r, c), r, SPLAT(1)) * (V)first * (V)second;
}

/* |x| = n ln(2) / 2 + r. The first part has the tanh (2^n - 1) / (2^n + 1), and the addition
   formula joins the two in one division, with no cancellation near 0. */
PJ_INLINE V FN(tanh)(V x) {
  /* (tanh(r) - r) / r^3, in r^2 */
  static const T c[] = {
#if BITS == 32
      -0x1.55554ep-2, 0x1.110592p-3, -0x1.afd662p-5,
#else
      -0x1.55555555554bbp-2, 0x1.11111110e054ep-3, -0x1.ba1ba11604937p-5,
      0x1.664ec96367574p-6, -0x1.223c54b92e69ep-7, 0x1.c37da6c46fc8ap-9,
#endif
  };
  V a = FN(smaller)(SPLAT(20), FN(abs)(x));
  V biased = FMA(a, SPLAT(2 * LOG2_E), SPLAT(PJ_ROUNDER + BIAS));
  V n = biased - (PJ_ROUNDER + BIAS);
  /* ln(2) needs no second part: tanh flattens faster than the error grows with n. */
  V r = FMA(n, SPLAT(-LN2 / 2), a);
  V square = r * r;
  V t = FMA(POLYNOMIAL(square, c), square * r, r);
  V power = (V)((U)biased << MANTISSA);
  V below = power - 1, above = power + 1;
  return (V)((U)(FMA(above, t, below) / FMA(below, t, above)) | FN(sign_bit)(x));
}

/* log(x / 2^scale) for a positive normal x = 2^n m, where m is within a factor sqrt(2) of 1.
   With f = m - 1 and s = f / (m + 1), log(m) = 2 atanh(s), and 2s = f - sf. Leading with the exact
   f keeps the rounding of s out of the largest term. */
PJ_INLINE V FN(log_of_normal)(V x, V scale) {
  /* (2 atanh(s) - 2s) / s^3, in s^2 */
  static const T c[] = {
#if BITS == 32
      0x1.55557ap-1, 0x1.995eccp-2, 0x1.31e23ep-2,
#else
      0x1.5555555555593p-1, 0x1.999999997fa39p-2, 0x1.2492494223fdp-2, 0x1.c71c51deb82cdp-3,
      0x1.746647f256c5fp-3, 0x1.39a0c9d72e2a1p-3, 0x1.2f0f2c2707a36p-3,
#endif
  };
  U one = (U)SPLAT(1), root_half = (U)SPLAT(0x1.6a09e667f3bcdp-1);
  U exponent = ((U)x + (one - root_half)) >> MANTISSA;
  V n = (V)(exponent | (U)SPLAT(PJ_ROUNDER)) - (PJ_ROUNDER + BIAS + scale);
  V m = (V)((U)x + one - (exponent << MANTISSA));
  V f = m - 1, s = f / (m + 1);
  V square = s * s;
  return FMA(n, SPLAT(LN2), FMA(s, FMA(POLYNOMIAL(square, c), square, -f), f));
}

PJ_INLINE V FN(log)(V x) {
  if (__builtin_expect(!FN(any)(~FN(is_normal)(x)), 1)) return FN(log_of_normal)(x, SPLAT(0));

  M normal = (M)(x >= SMALLEST_NORMAL), finite = (M)(x < (T)INFINITY);
  V scaled = FN(where)(normal, x, x * (T)0x1p64);
  V result = FN(log_of_normal)(scaled, FN(where)(normal, SPLAT(0), SPLAT(64)));
  result = FN(where)((M)(x == 0), SPLAT(-INFINITY), result);
  result = FN(where)((M)(x < 0), SPLAT(NAN), result);
  return FN(where)(finite, result, x);
}

/* The rest count on the exact product inside an FMA, as in the reduction by pi / 2. */
#if PJ_HAS_FMA
PJ_DEFINE_REDO(sin)
PJ_DEFINE_REDO(cos)

/* sin(x + quarters pi / 2), for 0 or 1 quarters. With |x| = n pi / 2 + r, that is the sine or
   cosine of r. Evaluating both keeps the result within [-1, 1], and lets sin(x) and cos(x) in one
   loop share nearly all their work. */
PJ_INLINE V FN(sine)(V x, int quarters) {
  /* (sin(r) - r) / r^3 and (cos(r) - 1) / r^2, in r^2; pi / 2 as a sum */
#if BITS == 32
  static const T sin_c[] = {-0x1.555544p-3, 0x1.1106bcp-7, -0x1.99165p-13};
  static const T cos_c[] = {-0x1p-1, 0x1.55554ap-5, -0x1.6c0c14p-10, 0x1.99de6ep-16};
  static const T half_pi[] = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
#else
  static const T sin_c[] = {-0x1.5555555555547p-3, 0x1.111111110f579p-7, -0x1.a01a019bade32p-13,
                            0x1.71de351e94701p-19, -0x1.ae5e1e9cb19a4p-26, 0x1.5d7dc60f428d7p-33};
  static const T cos_c[] = {-0x1p-1, 0x1.5555555555549p-5, -0x1.6c16c16c14bcfp-10,
                            0x1.a01a019c24ecdp-16, -0x1.27e4f7a4ec457p-22, 0x1.1ee9a7a750fa9p-29,
                            -0x1.8f8b73502e6b4p-37};
  static const T half_pi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
#endif
  V a = FN(abs)(x);
  V rounded = FMA(a, SPLAT(0x1.45f306dc9c883p-1), SPLAT(PJ_ROUNDER));
  V n = rounded - PJ_ROUNDER;
  V r = a;
  PJ_UNROLL for (int k = 0; k < 3; k++) r = FMA(n, SPLAT(-half_pi[k]), r);
  V square = r * r;
  V sin_r = FMA(POLYNOMIAL(square, sin_c), square * r, r);
  V cos_r = FMA(POLYNOMIAL(square, cos_c), square, SPLAT(1));

  U quadrant = (U)rounded + quarters;
  U sign = FN(sign_bit)((V)(quadrant << (BITS - 2)));
  if (quarters == 0) sign ^= FN(sign_bit)(x);
  V result = (V)((U)FN(where)((M)((M)(quadrant << (BITS - 1)) < 0), cos_r, sin_r) ^ sign);

  M huge = (M)(a > BY_WIDTH(0x1p17f, 0x1p40));
  return FN(any)(huge) ? (quarters ? FN(redo_cos) : FN(redo_sin))(result, huge, x) : result;
}

PJ_INLINE V FN(sin)(V x) { return FN(sine)(x, 0); }

PJ_INLINE V FN(cos)(V x) { return FN(sine)(x, 1); }

PJ_DEFINE_REDO(sinh)
PJ_DEFINE_REDO(cosh)

/* sinh(x) if `odd`, and else cosh(x). |x| = n ln(2) + r, and the addition formula joins the two parts. */
PJ_INLINE V FN(hyperbolic)(V x, bool odd) {
  /* (sinh(r) - r) / r^3 and (cosh(r) - 1) / r^2, in r^2 */
  static const T sinh_c[] = {
#if BITS == 32
      0x1.5554bp-3, 0x1.12279ap-7,
#else
      0x1.5555555555559p-3, 0x1.111111110f65p-7, 0x1.a01a01b006117p-13, 0x1.71ddf808b325bp-19,
      0x1.af5f372f490acp-26,
#endif
  };
  static const T cosh_c[] = {
#if BITS == 32
      0x1p-1, 0x1.5554ep-5, 0x1.6d55d8p-10,
#else
      0x1p-1, 0x1.5555555555558p-5, 0x1.6c16c16c15005p-10, 0x1.a01a01ad7a02cp-16,
      0x1.27e4cc1f5b38p-22, 0x1.1f8bc1fabbbcbp-29,
#endif
  };
  V a = FN(abs)(x), rounded = FMA(a, SPLAT(LOG2_E), SPLAT(PJ_ROUNDER)), n = rounded - PJ_ROUNDER;
  V r = FMA(n, SPLAT(-LN2_LOW), FMA(n, SPLAT(-LN2_HIGH), a)), square = r * r;
  U half = (U)SPLAT(0.5), shift = (U)rounded << MANTISSA;
  V up = (V)(half + shift), down = (V)(half - shift);
  V value = odd ? up - down : up + down, slope = odd ? up + down : up - down;
  V curved = FMA(value, POLYNOMIAL(square, cosh_c), slope * r * POLYNOMIAL(square, sinh_c));
  V result = FMA(curved, square, FMA(slope, r, value));
  if (odd) result = (V)((U)result | FN(sign_bit)(x));

  M huge = (M)(a > (T)((BIAS - 2) * LN2));
  return FN(any)(huge) ? (odd ? FN(redo_sinh) : FN(redo_cosh))(result, huge, x) : result;
}

PJ_INLINE V FN(sinh)(V x) { return FN(hyperbolic)(x, true); }

PJ_INLINE V FN(cosh)(V x) { return FN(hyperbolic)(x, false); }

/* For a positive normal x. It refines y = x^(-1/3), which takes no division. The last step, Newton's, is
   within half an ULP before it rounds, so the root of a cube is exact. */
PJ_INLINE V FN(cbrt_of_normal)(V x) {
  /* ((1 - e)^(-1/3) - 1) / e */
  static const T c[] = {1.0 / 3, 2.0 / 9, 14.0 / 81};
  /* A float's bits are nearly its logarithm, so a third of the leading ones give y to within 3.5%. */
  enum { DROPPED = BY_WIDTH(10, 32) };
  T offset = 4.0 / 3 * (PJ_ROUNDER + (BIAS - 0.0497) * (1 << (MANTISSA - DROPPED)));
  V leading = (V)((U)x >> DROPPED | (U)SPLAT(PJ_ROUNDER));
  V y = (V)((U)FMA(leading, SPLAT(-1.0 / 3), SPLAT(offset)) << DROPPED);
  PJ_UNROLL for (int step = 0; step < BY_WIDTH(1, 2); step++) {
    V e = FMA(-(x * y), y * y, SPLAT(1));
    y = FMA(y * e, step ? SPLAT(c[0]) : POLYNOMIAL(e, c), y);
  }
  V square = y * y, root = x * square;
  return FMA(FMA(-(root * root), root, x), square * c[0], root);
}

PJ_INLINE V FN(cbrt)(V x) {
  V a = FN(abs)(x);
  M normal = FN(is_normal)(a);
  if (__builtin_expect(!FN(any)(~normal), 1)) return FN(copysign)(FN(cbrt_of_normal)(a), x);

  V root = FN(cbrt_of_normal)(FN(where)(normal, a, a * (T)0x1p96)) * FN(where)(normal, SPLAT(1), SPLAT(0x1p-32));
  return FN(where)((M)(a > 0) & (M)(a < (T)INFINITY), FN(copysign)(root, x), x);
}
#endif

#if PJ_HAS_TABLES
#include "pj_vector_power.h"
#endif

#undef BY_WIDTH
#undef MANTISSA
#undef BIAS
#undef SMALLEST_NORMAL
#undef LOG2_E
#undef LN2
#undef LN2_HIGH
#undef LN2_LOW
#undef SPLAT
#undef FMA
#undef POLYNOMIAL
