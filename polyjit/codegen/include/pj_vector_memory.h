/* Template: loads and stores. Pointers need only the alignment of an element. */

typedef V FN(unaligned) __attribute__((aligned(sizeof(T)), may_alias));

PJ_INLINE V FN(load)(const T *p) { return *(const FN(unaligned) *)p; }

PJ_INLINE void FN(store)(T *p, V v) { *(FN(unaligned) *)p = v; }

/* Lanes from `count` on are 0, and their memory is not read. */
PJ_INLINE V FN(load_by_lane)(const T *p, int64_t stride, int64_t count) {
  V v = {p[0]};
#if PACKED
  for (int k = 1; k < count; k++) v[k] = p[k * stride];
#else
  PJ_UNROLL for (int k = 1; k < L; k++) {
    if (k < count) v[k] = p[k * stride];
  }
#endif
  return v;
}

PJ_INLINE V FN(load_first)(const T *p, int64_t count) {
  if (__builtin_expect(count == L, 1)) return FN(load)(p);
#if defined(__AVX512F__) && BYTES == 64 && BITS == 32
  return (V)__builtin_ia32_loadups512_mask((const void *)p, (VEC(f32)){0}, (1 << count) - 1);
#elif defined(__AVX512F__) && BYTES == 64 && BITS == 64
  return (V)__builtin_ia32_loadupd512_mask((const void *)p, (VEC(f64)){0}, (1 << count) - 1);
#elif defined(__AVX__) && BYTES == 32 && BITS >= 32
  return (V)__builtin_ia32_maskloadps256((const void *)p, (i32x8)FN(first)(count));
#elif defined(__AVX__) && BYTES == 16 && BITS >= 32
  return (V)__builtin_ia32_maskloadps((const void *)p, (i32x4)FN(first)(count));
#elif PACKED
  /* One copy for each bit of the count. */
  T lanes[L] = {0};
  PJ_UNROLL for (int level = __builtin_ctz(L) - 1; level >= 0; level--) {
    int size = 1 << level, done = count & -2 * size;
    if (count & size) __builtin_memcpy(lanes + done, p + done, size * sizeof(T));
  }
  return FN(load)(lanes);
#else
  return FN(load_by_lane)(p, 1, count);
#endif
}

/* One plain store for each bit of the count. The branches repeat from row to row, so they predict
   well, whereas AVX's masked store is microcoded on AMD. */
PJ_INLINE void FN(store_first)(T *p, V v, int64_t count) {
  if (__builtin_expect(count == L, 1)) {
    FN(store)(p, v);
    return;
  }
  PJ_UNROLL for (int level = __builtin_ctz(L) - 1; level >= 0; level--) {
    int size = 1 << level;
    if (count & size) {
      __builtin_memcpy(p, &v, size * sizeof(T));
      p += size;
      v = FN(swap)(v, size);
    }
  }
}

/* Loads whole vectors across the span and picks the wanted lanes from each. The last load moves
   back to end on the last element. */
PJ_INLINE V FN(load_by_shuffle)(const T *p, int stride) {
  M wanted = {PJ_EACH(PJ_TIMES, stride)};
  V v = {0};
  PJ_UNROLL for (int block = 0; block < stride; block++) {
    INDEX start = block < stride - 1 ? block * L : (L - 1) * (stride - 1);
    V picked = FN(permute)(FN(load)(p + start), (wanted - start) & (L - 1));
    v = FN(where)((M)(wanted >= start), picked, v);
  }
  return v;
}

/* The same for a stride of 2. The wanted lanes are the even ones of the first load and the odd ones of the second, so
   one shuffle serves both. */
PJ_INLINE V FN(load_every_other)(const T *p) {
  V both = FN(where)((M)((IOTA & 1) != 0), FN(load)(p + L - 1), FN(load)(p));
  return FN(permute)(both, (M)(IOTA + IOTA - ((M)(IOTA >= L / 2) & (L - 1))));
}

#if BITS < 32 && BYTES < 16
/* The same for a vector that is smaller than a register: two loads cover the span from its ends. */
PJ_INLINE V FN(load_from_ends)(const T *p, int stride) {
  typedef T whole __attribute__((vector_size(16)));
  typedef uint64_t halves __attribute__((vector_size(16)));
  enum { PER_WHOLE = 16 / sizeof(T) };
  int span = (L - 1) * stride + 1, each = span >= PER_WHOLE ? PER_WHOLE : PER_WHOLE / 2;
  whole ends[2], picked = {0};
  if (each == PER_WHOLE) {
    __builtin_memcpy(&ends[0], p, 16);
    __builtin_memcpy(&ends[1], p + span - each, 16);
  } else {
    uint64_t first, last;
    __builtin_memcpy(&first, p, 8);
    __builtin_memcpy(&last, p + span - each, 8);
    ends[0] = ends[1] = (whole)(halves){first, last};
  }
#define POSITION(stride, k) (k * stride < each ? k * stride : k * stride - span + 2 * each)
#ifdef __clang__
  PJ_UNROLL for (int k = 0; k < L; k++)
    picked[k] = ends[POSITION(stride, k) / PER_WHOLE][POSITION(stride, k) % PER_WHOLE];
#else
  picked = __builtin_shuffle(ends[0], ends[1], (whole){PJ_EACH(POSITION, stride)});
#endif
#undef POSITION
  return PJ_EVERY(picked, 1);
}
#endif

PJ_INLINE V FN(load_strided)(const T *p, int64_t stride, int64_t count) {
  if (__builtin_expect(count < L, 0)) return FN(load_by_lane)(p, stride, count);
  if (__builtin_constant_p(stride)) {
    if (stride == -1) return FN(reverse)(FN(load)(p - (L - 1)));
#if BITS < 32 && BYTES < 16
    int64_t span_bytes = ((L - 1) * stride + 1) * (int64_t)sizeof(T);
    if (span_bytes >= 8 && span_bytes <= 32) return FN(load_from_ends)(p, stride);
#endif
    if (stride == 2 && L >= 4 && BITS >= 32) return FN(load_every_other)(p);
    /* Any sparser, and loading each lane is as fast. */
    bool is_dense = stride >= 1 && stride <= L / 2 && stride * BITS <= 64;
    if (is_dense && stride * L <= 128) return FN(load_by_shuffle)(p, stride); /* positions fit 8 bits */
  }
#define ELEMENT_AT(p, k) p[k * stride]
  return (V){PJ_EACH(ELEMENT_AT, p)};
#undef ELEMENT_AT
}

PJ_INLINE void FN(store_strided)(T *p, int64_t stride, V v, int64_t count) {
  if (__builtin_constant_p(stride) && stride == -1 && count == L) {
    FN(store)(p - (L - 1), FN(reverse)(v));
    return;
  }
  PJ_UNROLL for (int k = 0; k < L; k++) {
    if (k < count) p[k * stride] = v[k];
  }
}
