/* Template: division of integers, for pj_vector_integer.h.

   Processors do not divide vectors of integers. A divisor that all lanes share becomes a factor, which the C compiler
   computes ahead of the loop. With one for each lane, the quotient is found in floats. */

/* As for scalars, the divisors that trap become 1. */
PJ_INLINE V FN(divisor)(V b) { return FN(where)((M)((b == 0) | (b == (T)-SIGNED)), FN(splat)(1), b); }

PJ_INLINE V FN(fmod)(V a, V b) {
  V divisor = FN(divisor)(b);
  return FN(demote)(PROMOTE(a) % PROMOTE(divisor));
}

#if !PACKED
#if BITS < 32
#define REAL VEC(f32)
#define WHOLE VEC(i32)
#define ROUNDER 0x1.8p23f
#else
#define REAL VEC(f64)
#define WHOLE VEC(i64)
#define ROUNDER 0x1.8p52
#endif

#if BITS < 64
#define SUITS_FLOATS(a, b) true
#else
#define OUTSIDE(x) ((U)x + (SIGNED * (UINT64_C(1) << 48)))
#define SUITS_FLOATS(a, b) __builtin_expect(!FN(any)((M)((OUTSIDE(a) | OUTSIDE(b)) >> 49 != 0)), 1)
#endif

/* Moving `a` by a half keeps the quotient at least 1 / 2b from any whole number. That is more than the three roundings
   lose, for operands that are four bits narrower than the mantissa. A divisor of zero gives any value. */
PJ_INLINE V FN(floor_in_floats)(V a, V b) {
  WHOLE zero = (WHOLE)((REAL){0} + ROUNDER), sign = (WHOLE)-(REAL){0};
  REAL x = (REAL)((WHOLE){PJ_EACH(PJ_LANE, a)} + zero) - ROUNDER;
  REAL y = (REAL)((WHOLE){PJ_EACH(PJ_LANE, b)} + zero) - ROUNDER;
  REAL half = (REAL)(((WHOLE)y & sign) | (WHOLE)((REAL){0} + 0.5f));
  WHOLE quotient = (WHOLE)((x + half) * (1 / y) - 0.5f + ROUNDER) - zero;
#if BITS < 32
  return FN(demote)(quotient);
#else
  return (V){PJ_EACH(PJ_LANE, quotient)};
#endif
}
#endif

PJ_INLINE V FN(floor_divide)(V a, V b) {
#if !PACKED
  if (SUITS_FLOATS(a, b)) return FN(floor_in_floats)(a, b) & (V)(b != 0);
#endif
  V divisor = FN(divisor)(b), quotient = FN(demote)(PROMOTE(a) / PROMOTE(divisor));
#if SIGNED
  quotient += (V)((quotient * divisor != a) & ((a ^ b) < 0));
  quotient = FN(where)((M)(b == -1), (V)(-(U)a), quotient);
#endif
  return quotient & (V)(b != 0);
}

PJ_INLINE V FN(remainder)(V a, V b) {
#if !PACKED
  if (SUITS_FLOATS(a, b)) return (V)((U)a - (U)FN(floor_in_floats)(a, b) * (U)b) & (V)(b != 0);
#endif
  V rest = FN(fmod)(a, b);
#if SIGNED
  rest += b & (V)((rest != 0) & ((rest ^ b) < 0));
#endif
  return rest;
}

/* Two lanes of V as one, or V itself for 64 bits. */
#if BITS == 8
typedef uint16_t FN(pairs) __attribute__((vector_size(BYTES)));
#elif BITS == 16
typedef uint32_t FN(pairs) __attribute__((vector_size(BYTES)));
#else
typedef uint64_t FN(pairs) __attribute__((vector_size(BYTES)));
#endif
#define HALF (BITS < 64 ? BITS : 32)
#define LOW ((UINT64_C(1) << HALF) - 1)

/* The low half of each, times that of the factor. */
PJ_INLINE FN(pairs) FN(times_low)(FN(pairs) a, uint64_t factor) {
  FN(pairs) b = (FN(pairs)){0} + (__typeof__(a[0]))(factor & LOW);
#if BITS >= 32 && !defined(__clang__) && (BYTES == 16 && defined(__SSE2__) || BYTES == 32 && defined(__AVX2__))
  typedef int halves __attribute__((vector_size(BYTES)));
#if BYTES == 16
  return (FN(pairs))__builtin_ia32_pmuludq128((halves)a, (halves)b);
#else
  return (FN(pairs))__builtin_ia32_pmuludq256((halves)a, (halves)b);
#endif
#else
  return (a & (__typeof__(a[0]))LOW) * b;
#endif
}

/* Granlund and Montgomery's division by an invariant: (n + the high half of n * magic) >> ceil(log2(d)). */
PJ_INLINE U FN(unsigned_divide_by)(U n, uint64_t d) {
  int shift = pj_ceil_log2(d);
  uint64_t magic = __builtin_constant_p(d) ? pj_magic_inline(d, BITS) : pj_magic(d, BITS);
#if BITS == 64 || (BITS == 16 && BYTES == 32 && defined(__AVX2__) && !defined(__clang__))
#if BITS == 16
  U high = (U)__builtin_ia32_pmulhuw256((M)n, (M)FN(splat)(magic));
#else
  U middle = FN(times_low)(n >> 32, magic) + (FN(times_low)(n, magic) >> 32);
  U carry = (FN(times_low)(n, magic >> 32) + (middle & LOW)) >> 32;
  U high = FN(times_low)(n >> 32, magic >> 32) + (middle >> 32) + carry;
#endif
  return (high + ((n - high) >> (shift > 0))) >> (shift - (shift > 0)); /* in two steps, or the sum would overflow */
#else
  FN(pairs) lower = (FN(pairs))n & (__typeof__(lower[0]))LOW, upper = (FN(pairs))n >> HALF;
  lower = ((FN(times_low)(lower, magic) >> HALF) + lower) >> shift;
  upper = ((FN(times_low)(upper, magic) >> HALF) + upper) >> shift;
  return (U)(lower | upper << HALF);
#endif
}

static __attribute__((cold, noinline, const, unused)) V FN(floor_divide_by_lane)(V a, T b) {
  for (int k = 0; k < L; k++) a[k] = PJ_PASTE(pj_floor_divide, _, ELEMENT)(a[k], b);
  return a;
}

/* For a negative `a`, the floor of a / b is ~(~a / b). */
PJ_INLINE V FN(floor_divide_by)(V a, T b) {
  if (__builtin_constant_p(b) && b > 0 && !(b & (b - 1))) return a >> __builtin_ctzll(b);
  U sign = SIGNED ? (U)(a < 0) : (U){0};
  V quotient = (V)(FN(unsigned_divide_by)((U)a ^ sign, b > 0 ? b : 1) ^ sign);
  return __builtin_expect(b > 0, 1) ? quotient : FN(floor_divide_by_lane)(a, b);
}

PJ_INLINE V FN(remainder_by)(V a, T b) {
  if (__builtin_constant_p(b) && b > 0 && !(b & (b - 1))) return a & (T)(b - 1);
  return (V)((U)a - (U)FN(floor_divide_by)(a, b) * (U)FN(splat)(b)) & FN(splat)(-(b != 0));
}

#undef HALF
#undef LOW
#undef SUITS_FLOATS
#undef OUTSIDE
#undef REAL
#undef WHOLE
#undef ROUNDER
