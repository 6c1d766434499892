/* Template: making vectors, and choosing among their lanes. */

PJ_INLINE V FN(splat)(T x) { return (V){PJ_EACH(PJ_SAME, x)}; }

PJ_INLINE V FN(where)(M mask, V a, V b) {
#if BITS == 64 && BYTES == 16 && defined(__x86_64__) && !defined(__SSE4_2__)
  __asm__("" : "+x"(mask)); /* GCC 12 would make a selection of it that SSE2 lacks, and crash */
#endif
  return (V)(((M)a & mask) | ((M)b & ~mask));
}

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

/* Whether any lane of the mask is set. */
PJ_INLINE bool FN(any)(M mask) {
  typedef char bytes __attribute__((vector_size(BYTES), unused));
#if BYTES == 64 && defined(__AVX512F__)
  typedef int words __attribute__((vector_size(BYTES))); /* the types of 32 lanes come before i32x16 */
  return __builtin_ia32_cmpd512_mask((words)mask, (words){0}, 4 /* not equal */, -1) != 0;
#elif BYTES == 32 && defined(__AVX2__)
  return __builtin_ia32_pmovmskb256((bytes)mask) != 0;
#elif BYTES == 16 && defined(__SSE2__)
  return __builtin_ia32_pmovmskb128((bytes)mask) != 0;
#else
  uint64_t words[(BYTES + 7) / 8] = {0}, all = 0;
  __builtin_memcpy(words, &mask, BYTES);
  PJ_UNROLL for (int k = 0; k < (BYTES + 7) / 8; k++) all |= words[k];
  return all != 0;
#endif
}

/* Takes units of `unit` lanes from a and b in turn, out of the lower or the upper half of each
   group of `group` lanes. */
PJ_INLINE V FN(zip)(V a, V b, INDEX unit, INDEX group, bool upper) {
  M group_start = IOTA & (INDEX)-group, in_group = IOTA - group_start;
  M source = group_start + (INDEX)(upper * group / 2) + (in_group >> 1 & (INDEX)-unit) + (IOTA & (INDEX)(unit - 1));
  M from_b = (M)((IOTA & unit) != 0);
#ifdef __clang__
  return FN(where)(from_b, FN(permute)(b, source), FN(permute)(a, source));
#else
  return __builtin_shuffle(a, b, source + (from_b & L));
#endif
}

/* Lane k becomes rows[k][column], for a column that folds to a constant. The columns of a square
   share their steps, and all but the last steps stay within 16 bytes, where shuffles are cheap. */
PJ_INLINE V FN(column)(const V *rows, int column) {
  enum { NEAR = BYTES < 16 ? L : 128 / BITS };
  V v[L];
  PJ_UNROLL for (int k = 0; k < L; k++) v[k] = rows[k];
  PJ_UNROLL for (int level = __builtin_ctz(NEAR) - 1; level >= 0; level--) {
    PJ_UNROLL for (int k = 0; k < L; k++) {
      if (k % NEAR < 1 << level) v[k] = FN(zip)(v[k], v[k + (1 << level)], 1, NEAR, column >> level & 1);
    }
  }
  PJ_UNROLL for (int level = __builtin_ctz(L) - 1; level >= __builtin_ctz(NEAR); level--) {
    PJ_UNROLL for (int k = 0; k < 1 << level; k += NEAR)
      v[k] = FN(zip)(v[k], v[k + (1 << level)], NEAR, L, column >> level & 1);
  }
  return v[0];
}
