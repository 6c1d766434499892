/* Template: making vectors, and choosing among their lanes. */

PJ_INLINE V FN(splat)(T x) { return (V){PJ_EACH(PJ_SAME, x)}; }

PJ_INLINE V FN(where)(M mask, V a, V b) { return (V)(((M)a & mask) | ((M)b & ~mask)); }

/* The mask of the first `count` lanes. */
PJ_INLINE M FN(first)(int64_t count) { return (M)(IOTA < (INDEX)count); }

PJ_INLINE V FN(keep_first)(V v, int64_t count, T fill) {
  return count >= L ? v : FN(where)(FN(first)(count), v, FN(splat)(fill));
}

/* Lane k becomes v[index[k]]. Meant for indices that fold to constants. */
PJ_INLINE V FN(permute)(V v, M index) {
#ifdef __clang__
  V result = v;
  PJ_UNROLL for (int k = 0; k < L; k++) result[k] = v[index[k]];
  return result;
#else
  return __builtin_shuffle(v, index);
#endif
}

PJ_INLINE V FN(reverse)(V v) { return FN(permute)(v, L - 1 - IOTA); }

/* Exchanges neighbouring groups of `size` lanes, a power of two. */
PJ_INLINE V FN(swap)(V v, int size) { return FN(permute)(v, IOTA ^ (INDEX)size); }
