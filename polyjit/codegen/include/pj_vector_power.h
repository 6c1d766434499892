/* Template: x^y as exp(y log x), where a table of 16 entries fits the registers. Part of pj_vector_math.h.

   An error in the logarithm is multiplied by y, so it is carried as a sum of two floats. The result
   is mostly within half an ULP before its last rounding, so 10^k and the like come out exact. */

/* Lane k becomes table[index[k] % 16]. */
PJ_INLINE V FN(look_up)(const T *table, U index) {
#if defined(__clang__) && L == 16
  return __builtin_ia32_permvarsf512(FN(load)(table), (M)index);
#elif defined(__clang__)
  return __builtin_ia32_vpermi2varpd512(FN(load)(table), (M)index, FN(load)(table + 8));
#elif L == 16
  return __builtin_shuffle(FN(load)(table), (M)index);
#else
  return __builtin_shuffle(FN(load)(table), FN(load)(table + 8), (M)index);
#endif
}

/* log(x) for a positive normal x = 2^n m, as the result plus a much smaller `*low`. A reciprocal of
   m from the table leaves log(1 + r), where |r| < 0.035. */
PJ_INLINE V FN(long_log)(V x, V *low) {
  /* One for each sixteenth of the floats from 0.70 to 1.41. They have so few bits that r is exact. */
  static const T reciprocals[] = {
      0x1.6p+0, 0x1.58p+0, 0x1.48p+0, 0x1.38p+0, 0x1.3p+0, 0x1.28p+0, 0x1.18p+0, 0x1.1p+0,
      0x1.08p+0, 0x1p+0, 0x1.ep-1, 0x1.c8p-1, 0x1.bp-1, 0x1.98p-1, 0x1.88p-1, 0x1.7p-1,
  };
  /* -log(reciprocal). The high parts end in enough zeros that their sum with n LN2_HIGH is exact. */
  static const T log_highs[] = {
#if BITS == 32
      -0x1.4618p-2, -0x1.2e9p-2, -0x1.fb9p-3, -0x1.9528p-3, -0x1.5ffp-3, -0x1.2958p-3, -0x1.6f1p-4,
      -0x1.f0ap-5, -0x1.f84p-6, 0, 0x1.086p-4, 0x1.da7p-4, 0x1.5bf8p-3, 0x1.d1p-3, 0x1.1178p-2,
      0x1.522cp-2,
#else
      -0x1.4618bc21c4p-2, -0x1.2e8e2bae1p-2, -0x1.fb9186d5ep-3, -0x1.9525a9cf48p-3,
      -0x1.5ff3070a78p-3, -0x1.29552f82p-3, -0x1.6f0d28ae5p-4, -0x1.f0a30c012p-5, -0x1.f829b0e78p-6,
      0, 0x1.08598b59ep-4, 0x1.da7276384p-4, 0x1.5bf406b54p-3, 0x1.d1037f2658p-3, 0x1.1178e8228p-2,
      0x1.522ae0738cp-2,
#endif
  };
  static const T log_lows[] = {
#if BITS == 32
      -0x1.78438cp-19, 0x1.d451eep-18, -0x1.86d5e4p-19, 0x1.2b185ep-18, -0x1.83853cp-18,
      0x1.683fp-18, 0x1.6ba8d4p-19, -0x1.86008cp-20, 0x1.64f188p-18, 0, -0x1.9d2988p-18,
      0x1.3b1c22p-19, -0x1.fca55ep-18, 0x1.bf932ap-18, 0x1.d044fcp-19, -0x1.1f8c76p-18,
#else
      -0x1.ec27d0b7b37b3p-42, -0x1.d309c2cc91a85p-42, -0x1.f1546aaa3361cp-42, 0x1.4a5c4df67c564p-42,
      -0x1.3d3c873e20a07p-43, 0x1.5b967f4471dfcp-44, -0x1.ad2e6f9266e7bp-42, 0x1.3ab33d066d1d2p-42,
      -0x1.980267c7e09e4p-45, 0, 0x1.d034451fecdfbp-43, 0x1.1a89401fa7173p-42,
      0x1.ed8fdc149767ep-42, -0x1.0c253f3adb7b7p-42, -0x1.b8421cc74be04p-42, -0x1.c2831efd36715p-42,
#endif
  };
  /* (log(1 + r) - r + r^2 / 2) / r^3 */
  static const T c[] = {
#if BITS == 32
      0x1.555552p-2, -0x1.ffff5cp-3, 0x1.99fc3p-3, -0x1.58b9f2p-3,
#else
      0x1.5555555555556p-2, -0x1.ffffffffffe78p-3, 0x1.9999999994a0ap-3, -0x1.555555582fa1dp-3,
      0x1.2492496f0252cp-3, -0x1.ffffc70a26661p-4, 0x1.c7193ba6bd34ep-4, -0x1.9a83b8e0cd01dp-4,
      0x1.7a8b927469c72p-4,
#endif
  };
  U one = (U)SPLAT(1), shifted = (U)x + (one - (U)SPLAT(0x1.68p-1));
  U exponent = shifted >> MANTISSA, index = shifted >> (MANTISSA - 4);
  V n = (V)(exponent | (U)SPLAT(PJ_ROUNDER)) - (PJ_ROUNDER + BIAS);
  V m = (V)((U)x + one - (exponent << MANTISSA));
  V r = FMA(m, FN(look_up)(reciprocals, index), SPLAT(-1)), minus_half = r * (T)-0.5;

  V coarse = FMA(n, SPLAT(LN2_HIGH), FN(look_up)(log_highs, index));
  V linear = coarse + r, high = FMA(minus_half, r, linear);
  V rounded_off = (coarse - linear + r) + FMA(minus_half, r, linear - high);
  V small = FMA(n, SPLAT(LN2_LOW), FN(look_up)(log_lows, index)) + rounded_off;
  *low = FMA(POLYNOMIAL(r, c), r * r * r, small);
  return high;
}

/* exp(y high + low) = 2^(n / 16) exp(r), where |r| <= ln(2) / 32. The result must be normal. */
PJ_INLINE V FN(long_exp)(V y, V high, V low) {
  /* 2^(k / 16), and the relative error of each */
  static const T powers[] = {
#if BITS == 32
      0x1p+0, 0x1.0b5586p+0, 0x1.172b84p+0, 0x1.2387a6p+0, 0x1.306fep+0, 0x1.3dea64p+0,
      0x1.4bfdaep+0, 0x1.5ab07ep+0, 0x1.6a09e6p+0, 0x1.7a1148p+0, 0x1.8ace54p+0, 0x1.9c4918p+0,
      0x1.ae89fap+0, 0x1.c199bep+0, 0x1.d5818ep+0, 0x1.ea4afap+0,
#else
      0x1p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
      0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
      0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f09p+0,
      0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0,
#endif
  };
  static const T errors[] = {
#if BITS == 32
      0, 0x1.8d96d4p-25, -0x1.9c0c22p-27, 0x1.964904p-25, 0x1.125002p-25, 0x1.370be4p-25,
      -0x1.0a355p-25, -0x1.00d8acp-27, 0x1.26055cp-26, -0x1.05cb44p-25, 0x1.67a1cap-28,
      0x1.a3b5e4p-28, -0x1.f9c304p-27, -0x1.6961b4p-28, -0x1.a5217cp-28, 0x1.61428ep-28,
#else
      0, 0x1.79aa66p-54, -0x1.01b15ep-55, 0x1.68efdep-54, 0x1.34d754p-55, 0x1.59f48ap-55,
      0x1.690cecp-56, 0x1.063e1ep-54, -0x1.3b3efcp-54, -0x1.b32dccp-56, 0x1.db72fcp-55,
      0x1.1affc2p-56, 0x1.c1a77ap-55, 0x1.36eae4p-56, 0x1.4a385ap-56, -0x1.ff7128p-55,
#endif
  };
  /* (exp(r) - 1 - r) / r^2 */
  static const T c[] = {
#if BITS == 32
      0x1.00022p-1, 0x1.55573ap-3,
#else
      0x1.0000000000004p-1, 0x1.555555555555ap-3, 0x1.5555555484af9p-5, 0x1.1111111071d23p-7,
      0x1.6c183dfdee384p-10, 0x1.a01bae2fb2b32p-13,
#endif
  };
  /* ln(2) / 16 as a sum. The product of the first part with any n is exact. */
  T step_high = BY_WIDTH(0x1.62ep-1, LN2_HIGH) / 16, step_low = BY_WIDTH(0x1.0bfbe8p-15, LN2_LOW) / 16;
  V rounded = FMA(FMA(y, high, low), SPLAT(16 * LOG2_E), SPLAT(PJ_ROUNDER)), n = rounded - PJ_ROUNDER;
  V r = FMA(y, high, n * -step_high) + FMA(n, SPLAT(-step_low), low);
  V scale = (V)((U)FN(look_up)(powers, (U)rounded) + ((U)rounded >> 4 << MANTISSA));
  return FMA(scale, FMA(POLYNOMIAL(r, c), r * r, r + FN(look_up)(errors, (U)rounded)), scale);
}

/* `magnitude` is |x|^y in the lanes that are `known`. Zeros and negative bases are common in data, so
   they stay in vectors too. */
static __attribute__((noinline, const, unused)) V FN(finish_power)(V magnitude, M known, V x, V y) {
  M of_zero = (M)(x == 0) & (M)(y == y), whole = (M)(FN(trunc)(y) == y);
  M odd = whole & (M)(FN(trunc)(y * (T)0.5) * 2 != y);
  V at_zero = FN(where)((M)(y > 0), SPLAT(0), FN(where)((M)(y < 0), SPLAT(INFINITY), SPLAT(1)));
  V result = (V)((U)FN(where)(of_zero, at_zero, magnitude) | (FN(sign_bit)(x) & (U)odd));
  result = FN(where)((M)(x < 0) & ~whole, SPLAT(NAN), result);
  M others = ~(known | of_zero);
  if (FN(any)(others))
    for (int k = 0; k < L; k++) result[k] = others[k] ? pj_power(x[k], y[k]) : result[k];
  return result;
}

PJ_INLINE V FN(power)(V x, V y) {
  V base = FN(abs)(x), low, high = FN(long_log)(base, &low);
  V magnitude = FN(long_exp)(y, high, y * low);
  M in_range = (M)(FN(abs)(y * high) < (T)((BIAS - 2) * LN2));
  if (__builtin_expect(!FN(any)(~(FN(is_normal)(x) & in_range)), 1)) return magnitude;
  return FN(finish_power)(magnitude, FN(is_normal)(base) & in_range, x, y);
}
