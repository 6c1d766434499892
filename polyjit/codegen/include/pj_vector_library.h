/* Template: math left to the C library, through glibc's libmvec where it has the function.

   PJ_LIBMVEC is glibc's minor version. Symbols follow x86-64's vector function ABI, in which
   _ZGVdN8v_tanf is tanf for AVX2 (d), unmasked (N), on 8 lanes with one vector argument (v). */

#if !defined(PJ_LIBMVEC) || !defined(__x86_64__)
/* No libmvec. */
#elif BYTES <= 16
#define ISA "b"
#elif BYTES == 32 && defined(__AVX2__)
#define ISA "d"
#elif BYTES == 64 && defined(__AVX512F__)
#define ISA "e"
#endif

/* f32x2 is narrower than any of libmvec's vectors, so its lanes go in twice. */
#if BYTES < 16
#define FULL f32x4
#define FULL_LANES 4
#define FILL(v) ((f32x4){v[0], v[1], v[0], v[1]})
#else
#define FULL V
#define FULL_LANES L
#define FILL(v) v
#endif

#if BITS == 32
#define SUFFIX "f"
#define SCALAR(name) name##f
#else
#define SUFFIX ""
#define SCALAR(name) name
#endif

#define QUOTE_(x) #x
#define QUOTE(x) QUOTE_(x)
#define SYMBOL(arguments, name) \
  __asm__("_ZGV" ISA "N" QUOTE(FULL_LANES) arguments "_" #name SUFFIX) __attribute__((const))

#define LIBMVEC_1(op, name)                        \
  FULL FN(libmvec_##name)(FULL) SYMBOL("v", name); \
  PJ_INLINE V FN(op)(V a) {                        \
    FULL result = FN(libmvec_##name)(FILL(a));     \
    return FN(load)((T *)&result);                 \
  }
#define LIBMVEC_2(op, name)                               \
  FULL FN(libmvec_##name)(FULL, FULL) SYMBOL("vv", name); \
  PJ_INLINE V FN(op)(V a, V b) {                          \
    FULL result = FN(libmvec_##name)(FILL(a), FILL(b));   \
    return FN(load)((T *)&result);                        \
  }

#if PJ_HAS_TABLES
/* pj_vector_power.h has it inline. */
#elif defined(ISA) && PJ_LIBMVEC >= 22
LIBMVEC_2(power, pow)
#else
PJ_DEFINE_BY_LANE_2(power, pj_power)
#endif

/* With FMA, pj_vector_math.h has these inline, and also sinh, cosh and cbrt. */
#if !PJ_HAS_FMA && defined(ISA) && PJ_LIBMVEC >= 22
LIBMVEC_1(sin, sin)
LIBMVEC_1(cos, cos)
#elif !PJ_HAS_FMA
PJ_DEFINE_BY_LANE_1(sin, pj_sin)
PJ_DEFINE_BY_LANE_1(cos, pj_cos)
#endif

#if defined(ISA) && PJ_LIBMVEC >= 35
#define DEFINE_1 LIBMVEC_1
#define DEFINE_2 LIBMVEC_2
#else
#define DEFINE_1(op, name) PJ_DEFINE_BY_LANE_1(op, SCALAR(name))
#define DEFINE_2(op, name) PJ_DEFINE_BY_LANE_2(op, SCALAR(name))
#endif

DEFINE_1(exp2, exp2)
DEFINE_1(expm1, expm1)
DEFINE_1(log2, log2)
DEFINE_1(rough_log10, log10)
DEFINE_1(log1p, log1p)
DEFINE_1(tan, tan)
DEFINE_1(arcsin, asin)
DEFINE_1(arccos, acos)
DEFINE_1(arctan, atan)
DEFINE_1(arcsinh, asinh)
DEFINE_1(arccosh, acosh)
DEFINE_1(arctanh, atanh)
DEFINE_1(erf, erf)
DEFINE_1(erfc, erfc)
DEFINE_2(arctan2, atan2)
DEFINE_2(hypot, hypot)

PJ_INLINE V FN(nearest_whole)(V a) { return a + PJ_ROUNDER - PJ_ROUNDER; }

PJ_DEFINE_REDO(log10)

/* libmvec can miss a whole result by an ULP, and programs count digits by floor(log10(x)). */
PJ_INLINE V FN(log10)(V a) {
  V result = FN(rough_log10)(a), gap = FN(abs)(result - FN(nearest_whole)(result));
  M close = (M)(gap < FN(abs)(result) * (T)(BITS == 32 ? 0x1p-21 : 0x1p-50));
  if (__builtin_expect(!FN(any)(close), 1)) return result;
  close &= (M)(gap > 0);
  return FN(any)(close) ? FN(redo_log10)(result, close, a) : result;
}

#if !PJ_HAS_FMA
DEFINE_1(sinh, sinh)
DEFINE_1(cosh, cosh)
DEFINE_1(rough_cbrt, cbrt)

/* libmvec can miss the root of a cube by an ULP. */
PJ_INLINE V FN(cbrt)(V a) {
  V root = FN(rough_cbrt)(a), whole = FN(nearest_whole)(root);
  return FN(where)((M)(whole * whole * whole == a) & (M)(whole != root), whole, root);
}
#endif

#undef ISA
#undef FULL
#undef FULL_LANES
#undef FILL
#undef SUFFIX
#undef SCALAR
#undef QUOTE_
#undef QUOTE
#undef SYMBOL
#undef LIBMVEC_1
#undef LIBMVEC_2
#undef DEFINE_1
#undef DEFINE_2
