/* Template: a float vector type. Takes ELEMENT, T and BITS, and undefines them. */

#include "pj_vector_select.h"
#include "pj_vector_memory.h"

/* For complex numbers. Each pair of lanes takes these two of its own. */
PJ_INLINE V FN(in_pairs)(V v, int even, int odd) {
  return FN(permute)(v, (IOTA & -2) + (IOTA & 1) * (odd - even) + even);
}

/* The even lanes of one, and the odd lanes of the other. */
PJ_INLINE V FN(alternate)(V even, V odd) {
#ifdef __clang__
  return FN(where)((M)((IOTA & 1) != 0), odd, even);
#else
  return __builtin_shuffle(even, odd, IOTA + (IOTA & 1) * L);
#endif
}
#include "pj_vector_convert.h"
#include "pj_vector_instructions.h"

PJ_INLINE U FN(sign_bit)(V a) { return (U)a & (U)FN(splat)(-0.0); }

PJ_INLINE V FN(abs)(V a) { return (V)((U)a & ~(U)FN(splat)(-0.0)); }

PJ_INLINE V FN(copysign)(V a, V b) { return (V)((U)FN(abs)(a) | FN(sign_bit)(b)); }

/* The test for NaN runs beside the comparison, so a reduction waits for two instructions. */
PJ_INLINE V FN(max)(V a, V b) { return FN(where)((M)(a != a), a, FN(larger)(a, b)); }

PJ_INLINE V FN(min)(V a, V b) { return FN(where)((M)(a != a), a, FN(smaller)(a, b)); }

PJ_DEFINE_BY_LANE_2(fmod_by_lane, pj_fmod)

/* While the quotient is well within the mantissa, it is at most one too large, and an FMA gives the
   exact rest. */
PJ_INLINE V FN(fmod)(V a, V b) {
  V dividend = FN(abs)(a), divisor = FN(abs)(b), quotient = FN(trunc)(dividend / divisor);
  M is_exact = (M)(quotient < (T)(BITS == 32 ? 0x1p22 : 0x1p51)) & (M)(divisor < (T)__builtin_inf());
  if (!PJ_HAS_FMA || __builtin_expect(FN(any)(~is_exact), 0)) return FN(fmod_by_lane)(a, b);
  V rest = FN(fma)(-quotient, divisor, dividend);
  return FN(copysign)(FN(where)((M)(rest < 0), rest + divisor, rest), a);
}

/* These two follow their scalar forms step by step. */
PJ_INLINE V FN(remainder)(V a, V b) {
  V rest = FN(fmod)(a, b), floored = FN(where)((M)(rest < 0) ^ (M)(b < 0), rest + b, rest);
  return FN(where)((M)(rest == 0), (V)FN(sign_bit)(b), floored);
}

PJ_INLINE V FN(floor_divide)(V a, V b) {
  V rest = FN(fmod)(a, b), quotient = (a - rest) / b, plain = a / b;
  quotient = FN(where)((M)(rest != 0) & ((M)(rest < 0) ^ (M)(b < 0)), quotient - 1, quotient);
  V below = FN(floor)(quotient), nearest = FN(where)((M)(quotient - below > (T)0.5), below + 1, below);
  return FN(where)((M)(b == 0), plain, FN(where)((M)(quotient == 0), (V)FN(sign_bit)(plain), nearest));
}

/* The bits of floats of one sign count up with their size. A mask that holds is -1. */
PJ_INLINE V FN(nextafter)(V a, V b) {
  U is_inward = (U)(a < b) ^ (U)(a > 0);
  V moved = FN(where)((M)(a == 0), (V)(FN(sign_bit)(b) | 1), (V)((U)a + (is_inward | 1)));
  return FN(where)((M)(a != a) | (M)(b != b), a + b, FN(where)((M)(a == b), b, moved));
}

PJ_DEFINE_FOLD(add, a + b)
PJ_DEFINE_FOLD(multiply, a * b)
PJ_DEFINE_FOLD(max, FN(max)(a, b))
PJ_DEFINE_FOLD(min, FN(min)(a, b))

#if BITS == 32
/* p[k] += v[k] for the first `count` lanes. */
PJ_INLINE void FN(accumulate)(double *p, V v, int64_t count) {
  if (__builtin_expect(count == L, 1)) {
    /* One register at a time, from an initialiser: GCC takes anything wider through the stack. */
    enum { WIDTH = L * 8 <= PJ_VECTOR_BYTES ? L : L / 2 };
    typedef double sums __attribute__((vector_size(WIDTH * 8), aligned(sizeof(double)), may_alias));
#if L * 8 <= PJ_VECTOR_BYTES
    *(sums *)p += (sums){PJ_EACH(PJ_LANE, v)};
#else
    V upper = FN(swap)(v, WIDTH);
    *(sums *)p += (sums){PJ_PASTE(PJ_EACH_HALF, _, L)(PJ_LANE, v)};
    *(sums *)(p + WIDTH) += (sums){PJ_PASTE(PJ_EACH_HALF, _, L)(PJ_LANE, upper)};
#endif
    return;
  }
  for (int k = 0; k < count; k++) p[k] += v[k];
}
#endif

#include "pj_vector_library.h"
#include "pj_vector_math.h"

#undef ELEMENT
#undef T
#undef BITS
