/* Template: float operations that are one instruction but have no C operator.

   The portable forms go lane by lane and leave the compiler to rejoin the lanes. Clang does that
   reliably and renames its builtins between releases, so only GCC on x86 is given builtins. */

#if BITS == 32
#define FORMAT ps
#else
#define FORMAT pd
#endif

#if defined(__clang__) || !defined(__SSE2__) || BYTES < 16
/* No builtins. */
#elif BYTES == 16
#define X86(op, ...) PJ_PASTE(__builtin_ia32_##op, FORMAT, )(__VA_ARGS__)
#elif BYTES == 32 && defined(__AVX__)
#define X86(op, ...) PJ_PASTE(__builtin_ia32_##op, FORMAT, 256)(__VA_ARGS__)
#elif BYTES == 64 && defined(__AVX512F__)
/* These also take the source of masked lanes (FMA does not), a mask and a rounding mode. */
#define X86_512(op, suffix, ...) PJ_PASTE(__builtin_ia32_##op, FORMAT, suffix)(__VA_ARGS__, -1, 4)
#define X86(op, ...) X86_512(op, 512_mask, __VA_ARGS__, (V){0})
#endif

/* The larger or smaller operand, and b if either is NaN. */
#ifdef X86
PJ_INLINE V FN(larger)(V a, V b) { return X86(max, a, b); }
PJ_INLINE V FN(smaller)(V a, V b) { return X86(min, a, b); }
PJ_INLINE V FN(sqrt)(V a) { return X86(sqrt, a); }
#else
PJ_INLINE V FN(larger)(V a, V b) { return FN(where)((M)(a > b), a, b); }
PJ_INLINE V FN(smaller)(V a, V b) { return FN(where)((M)(a < b), a, b); }
PJ_DEFINE_BY_LANE_1(sqrt, pj_sqrt)
#endif

/* For a loaded vector that several instructions use. GCC would load it again as an operand of each. */
PJ_INLINE V FN(in_register)(V v) {
#ifdef X86
  __asm__("" : "+v"(v));
#endif
  return v;
}

PJ_INLINE V FN(fma)(V a, V b, V c) {
#if !PJ_HAS_FMA
  return a * b + c;
#elif defined(__clang__)
#pragma clang fp contract(on)
  return a * b + c;
#elif defined(X86_512)
  return X86_512(vfmadd, 512_mask, a, b, c);
#elif defined(X86) && defined(__FMA__)
  return X86(vfmadd, a, b, c);
#else
#define FMA_LANE(unused, k) pj_fma(a[k], b[k], c[k])
  V result = {PJ_EACH(FMA_LANE, )};
#undef FMA_LANE
#ifdef __aarch64__
  __asm__("" : "+w"(result)); /* or a negation of it may give the wrong zero, as `pj_flip_sign` explains */
#endif
  return result;
#endif
}

#if defined(X86_512)
#define DEFINE_ROUND(op, mode) \
  PJ_INLINE V FN(op)(V a) { return X86_512(rndscale, _mask, a, mode, a); }
#elif defined(X86) && defined(__SSE4_1__)
#define DEFINE_ROUND(op, mode) \
  PJ_INLINE V FN(op)(V a) { return X86(round, a, mode); }
#else
#define DEFINE_ROUND(op, mode) PJ_DEFINE_BY_LANE_1(op, pj_##op)
#endif

DEFINE_ROUND(rint, 8)
DEFINE_ROUND(floor, 9)
DEFINE_ROUND(ceil, 10)
DEFINE_ROUND(trunc, 11)

#undef FORMAT
#undef X86
#undef X86_512
#undef DEFINE_ROUND
