/* The lookups of ir/lookups.py. `pj_NAME` gives one result, and `pj_NAME_batch` fills an array with consecutive ones.

   A mask is kept as a bit vector: `words` of 64 flags each, and `ranks`, the running count of their set bits. */
#ifndef PJ_LOOKUPS_H
#define PJ_LOOKUPS_H

#include "pj_runtime.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#define PJ_ALWAYS static inline __attribute__((always_inline))

typedef struct {
  const char *first;
  int64_t step; /* in bytes */
  int64_t length;
} pj_table;

#define PJ_TABLE(T, first, step, length) ((pj_table){(const char *)(first), (step) * (int64_t)sizeof(T), length})
#define PJ_AT(T, table, k) (*(const T *)((table).first + (k) * (table).step))

/* Vectors that may lie at any address. */
#define PJ_LOOSE(name, T, lanes) typedef T name __attribute__((vector_size(lanes * sizeof(T)), aligned(1)))
PJ_LOOSE(pj_8x16, char, 16);
PJ_LOOSE(pj_8x32, char, 32);
PJ_LOOSE(pj_16x8, uint16_t, 8);
PJ_LOOSE(pj_32x4, int, 4);
PJ_LOOSE(pj_32x8, int, 8);
PJ_LOOSE(pj_32x16, int, 16);
PJ_LOOSE(pj_64x2, uint64_t, 2);
PJ_LOOSE(pj_64x4, long long, 4);
PJ_LOOSE(pj_64x8, long long, 8);

#if defined(__SSSE3__)
#define PJ_SHUFFLE(bytes, places) __builtin_ia32_pshufb128((pj_8x16)(bytes), (pj_8x16)(places))
#elif defined(__aarch64__)
#define PJ_SHUFFLE(bytes, places) (pj_8x16) vqtbl1q_u8((uint8x16_t)(bytes), (uint8x16_t)(places))
#endif

/* Packing flags into words. */

/* Bit k is set if byte k is not zero. */
PJ_ALWAYS uint64_t pj_bits_of(const char *flags) {
  uint64_t zeros = 0;
#if defined(__AVX2__)
  _Pragma("GCC unroll 2") for (int k = 0; k < 64; k += 32) {
    zeros |= (uint64_t)(uint32_t)__builtin_ia32_pmovmskb256((pj_8x32)(*(const pj_8x32 *)(flags + k) == 0)) << k;
  }
#elif defined(__SSE2__)
  _Pragma("GCC unroll 4") for (int k = 0; k < 64; k += 16) {
    zeros |= (uint64_t)__builtin_ia32_pmovmskb128((pj_8x16)(*(const pj_8x16 *)(flags + k) == 0)) << k;
  }
#elif defined(__aarch64__)
  const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
#define PJ_WEIGHED(k) vandq_u8(vceqzq_u8(vld1q_u8((const uint8_t *)flags + k)), weights)
  uint8x16_t sums = vpaddq_u8(vpaddq_u8(PJ_WEIGHED(0), PJ_WEIGHED(16)), vpaddq_u8(PJ_WEIGHED(32), PJ_WEIGHED(48)));
#undef PJ_WEIGHED
  zeros = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
#else
  for (int k = 0; k < 64; k++)
    zeros |= (uint64_t)!flags[k] << k;
#endif
  return ~zeros;
}

static inline uint64_t pj_pack(pj_table flags, int64_t word) {
  int64_t count = pj_imin(flags.length - 64 * word, 64);
  if (count == 64 && flags.step == 1)
    return pj_bits_of(flags.first + 64 * word);
  uint64_t bits = 0;
  while (count-- > 0)
    bits = 2 * bits + (PJ_AT(char, flags, 64 * word + count) != 0);
  return bits;
}

static inline void pj_pack_batch(uint64_t *restrict out, int64_t count, pj_table flags, int64_t first) {
  int64_t whole = flags.step == 1 ? pj_imin(flags.length / 64 - first, count) : 0, k = 0;
  for (; k < whole; k++)
    out[k] = pj_bits_of(flags.first + 64 * (first + k));
  for (; k < count; k++)
    out[k] = pj_pack(flags, first + k);
}

/* Reverses the bits of each byte. */
PJ_ALWAYS uint64_t pj_mirrored(uint64_t bits) {
  bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
  bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
  return (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
}

static inline uint8_t pj_pack_little(pj_table flags, int64_t first) {
  unsigned bits = 0;
  for (int64_t k = pj_imin(flags.length - first, 8); k-- > 0;)
    bits = 2 * bits + (PJ_AT(char, flags, first + k) != 0);
  return bits;
}

static inline void pj_pack_little_batch(uint8_t *restrict out, int64_t count, pj_table flags, int64_t first) {
  int64_t whole = flags.step == 1 ? pj_imin(count, (flags.length - first) / 8) : 0, k = 0;
  for (; whole >= 8 && k < whole; k += 8) {
    k = pj_imin(k, whole - 8); /* the last step moves back */
    uint64_t bits = pj_bits_of(flags.first + first + 8 * k);
    __builtin_memcpy(out + k, &bits, 8);
  }
  for (; k < count; k++) {
    if (k < whole) { /* the high bit of each byte that is not zero, and a product that collects those */
      uint64_t bytes, low = 0x7f7f7f7f7f7f7f7f;
      __builtin_memcpy(&bytes, flags.first + first + 8 * k, 8);
      out[k] = ((((bytes & low) + low) | bytes) & ~low) * 0x0002040810204081 >> 56;
    } else
      out[k] = pj_pack_little(flags, first + 8 * k);
  }
}

static inline uint8_t pj_pack_big(pj_table flags, int64_t first) { return pj_mirrored(pj_pack_little(flags, first)); }

static inline void pj_pack_big_batch(uint8_t *restrict out, int64_t count, pj_table flags, int64_t first) {
  typedef uint64_t __attribute__((may_alias, aligned(1))) word;
  pj_pack_little_batch(out, count, flags, first);
#pragma omp simd
  for (int64_t k = 0; k < count / 8; k++)
    ((word *)out)[k] = pj_mirrored(((word *)out)[k]);
  for (int64_t k = count / 8 * 8; k < count; k++)
    out[k] = pj_mirrored(out[k]);
}

/* Byte k of `order` is the bit of a byte that comes k-th. */
PJ_ALWAYS uint8_t pj_unpack(pj_table bytes, int64_t bit, uint64_t order) {
  return (PJ_AT(uint8_t, bytes, bit >> 3) & order >> 8 * (bit & 7)) != 0;
}

PJ_ALWAYS void pj_unpack_batch(uint8_t *restrict out, int64_t count, pj_table bytes, int64_t bit, uint64_t order) {
  uint8_t *end = out + count;
  while (out < end && bit & 7)
    *out++ = pj_unpack(bytes, bit++, order);
#ifdef PJ_SHUFFLE
  for (; bytes.step == 1 && end - out >= 64; out += 64, bit += 64) {
    pj_64x2 source = {0};
    __builtin_memcpy(&source, bytes.first + (bit >> 3), 8);
    _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) {
      pj_64x2 repeated = (pj_64x2)PJ_SHUFFLE(source, ((pj_64x2){2 * k, 2 * k + 1} * 0x0101010101010101));
      ((pj_8x16 *)out)[k] = ((pj_8x16)(repeated & order) != 0) & 1;
    }
  }
#endif
  for (; end - out >= 8; out += 8, bit += 8) {
    uint64_t chosen = PJ_AT(uint8_t, bytes, bit >> 3) * 0x0101010101010101u & order;
    chosen = (chosen + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
    __builtin_memcpy(out, &chosen, 8);
  }
  while (out < end)
    *out++ = pj_unpack(bytes, bit++, order);
}

#define pj_unpack_little(...) pj_unpack(__VA_ARGS__, 0x8040201008040201)
#define pj_unpack_little_batch(...) pj_unpack_batch(__VA_ARGS__, 0x8040201008040201)
#define pj_unpack_big(...) pj_unpack(__VA_ARGS__, 0x0102040810204080)
#define pj_unpack_big_batch(...) pj_unpack_batch(__VA_ARGS__, 0x0102040810204080)

static inline int64_t pj_count_bits(uint64_t word) { return __builtin_popcountll(word); }

/* Selection: where the set bits are, and the elements at those positions. */

/* The word that holds set bit number `rank`, and its bits from that one on. */
static inline int64_t pj_word_of(pj_table words, pj_table ranks, int64_t rank, uint64_t *bits) {
  int64_t word = 0;
  for (int64_t left = rank ? ranks.length : 0; left > 1; left -= left / 2)
    word += left / 2 & -(PJ_AT(int64_t, ranks, word + left / 2 - 1) <= rank);
  while (!(*bits = PJ_AT(uint64_t, words, word)))
    word++;
  for (int64_t skipped = word ? PJ_AT(int64_t, ranks, word - 1) : 0; skipped < rank; skipped++)
    *bits &= *bits - 1;
  return word;
}

static inline int64_t pj_select(pj_table words, pj_table ranks, int64_t rank) {
  uint64_t bits;
  if (rank < 0 || rank >= PJ_AT(int64_t, ranks, ranks.length - 1))
    return 0;
  int64_t word = pj_word_of(words, ranks, rank, &bits);
  return 64 * word + __builtin_ctzll(bits);
}

/* For each byte, the positions of its set bits, one to a byte. */
#define PJ_PLACE(b, k) ((uint64_t)((b) >> k & 1) * k << 8 * __builtin_popcount((b) & ((1 << k) - 1)))
#define PJ_PLACES_1(b) \
  PJ_PLACE(b, 1) | PJ_PLACE(b, 2) | PJ_PLACE(b, 3) | PJ_PLACE(b, 4) | PJ_PLACE(b, 5) | PJ_PLACE(b, 6) | PJ_PLACE(b, 7)
#define PJ_PLACES_4(b) PJ_PLACES_1(b), PJ_PLACES_1(b + 1), PJ_PLACES_1(b + 2), PJ_PLACES_1(b + 3)
#define PJ_PLACES_16(b) PJ_PLACES_4(b), PJ_PLACES_4(b + 4), PJ_PLACES_4(b + 8), PJ_PLACES_4(b + 12)
#define PJ_PLACES_64(b) PJ_PLACES_16(b), PJ_PLACES_16(b + 16), PJ_PLACES_16(b + 32), PJ_PLACES_16(b + 48)
static const uint64_t pj_places[256] __attribute__((unused)) = {PJ_PLACES_64(0), PJ_PLACES_64(64), PJ_PLACES_64(128),
                                                                PJ_PLACES_64(192)};

/* The first 2, 4 or 8 of those, each in a wider lane. Compilers make one widening load of this. */
#define PJ_PLACE_OF(flags, k) ((const uint8_t *)&pj_places[flags])[k]
#define PJ_2_PLACES(flags, k) PJ_PLACE_OF(flags, k), PJ_PLACE_OF(flags, k + 1)
#define PJ_4_PLACES(flags, k) PJ_2_PLACES(flags, k), PJ_2_PLACES(flags, k + 2)
#define PJ_8_PLACES(flags) PJ_4_PLACES(flags, 0), PJ_4_PLACES(flags, 4)

enum { PJ_POSITIONS = 0 }; /* as the size of an element: the result is its position */

/* How many elements of this size `pj_keep` takes at a time. */
PJ_ALWAYS int pj_group(int size) {
#if defined(__AVX512F__)
  return size == 4 ? 16 : 8;
#elif defined(__AVX2__)
  return size == 8 ? 4 : 8;
#elif defined(PJ_SHUFFLE)
  return size == 8 ? 1 : size == 4 ? 4 : 8;
#else
  return size == PJ_POSITIONS ? 8 : 1;
#endif
}

/* Moves the flagged elements of one group to the start of `out`. What it writes after those is of no use. */
PJ_ALWAYS void pj_keep(char *out, const char *source, int64_t position, unsigned flags, int size) {
  const char *group = source + position * size;
#if defined(__AVX512F__)
  if (size == PJ_POSITIONS)
    *(pj_64x8 *)out = (pj_64x8){PJ_8_PLACES(flags)} + position;
  else if (size == 4)
    *(pj_32x16 *)out = __builtin_ia32_compresssi512_mask(*(const pj_32x16 *)group, *(const pj_32x16 *)group, flags);
  else if (size == 8)
    *(pj_64x8 *)out = __builtin_ia32_compressdi512_mask(*(const pj_64x8 *)group, *(const pj_64x8 *)group, flags);
#elif defined(__AVX2__)
  if (size == PJ_POSITIONS) {
    ((pj_64x4 *)out)[0] = (pj_64x4){PJ_4_PLACES(flags, 0)} + position;
    ((pj_64x4 *)out)[1] = (pj_64x4){PJ_4_PLACES(flags, 4)} + position;
  } else if (size >= 4) { /* an element of 8 bytes is two of 4, with its flag twice */
    flags = size == 4 ? flags : (uint8_t) "\x00\x03\x0c\x0f\x30\x33\x3c\x3f\xc0\xc3\xcc\xcf\xf0\xf3\xfc\xff"[flags];
    *(pj_32x8 *)out = __builtin_ia32_permvarsi256(*(const pj_32x8 *)group, (pj_32x8){PJ_8_PLACES(flags)});
  }
#else
  if (size == PJ_POSITIONS)
    _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) {
      ((pj_64x2 *)out)[k] = (pj_64x2){PJ_2_PLACES(flags, 2 * k)} + position;
    }
#endif
#ifdef PJ_SHUFFLE
  else if (size == 1) {
    pj_64x2 bytes = {0};
    __builtin_memcpy(&bytes, group, 8);
    bytes = (pj_64x2)PJ_SHUFFLE(bytes, ((pj_64x2){pj_places[flags]}));
    __builtin_memcpy(out, &bytes, 8);
  } else if (size == 2)
    *(pj_8x16 *)out = PJ_SHUFFLE(*(const pj_8x16 *)group, ((pj_16x8){PJ_8_PLACES(flags)} * 0x0202 + 0x0100));
  else if (size == 4)
    *(pj_8x16 *)out = PJ_SHUFFLE(*(const pj_8x16 *)group, ((pj_32x4){PJ_4_PLACES(flags, 0)} * 0x04040404 + 0x03020100));
#endif
  else
    __builtin_memcpy(out, group, size);
}

PJ_ALWAYS void pj_keep_one(char *out, pj_table source, int64_t position, int size) {
  if (size == PJ_POSITIONS)
    *(int64_t *)out = position;
  else
    __builtin_memcpy(out, source.first + position * source.step, size);
}

/* Copies the elements of `source` at `count` set bits, from number `first` on. Each word is taken as suits it: none,
   a few, most or all of its bits may be set. Nothing past the last of those elements is read or written. */
PJ_ALWAYS void pj_compress_by(int size, char *restrict out, int64_t count, pj_table source, pj_table words,
                              pj_table ranks, int64_t first) {
  const int width = size == PJ_POSITIONS ? 8 : size, group = pj_group(size), few = size < 8 ? 4 : 8;
  const bool is_dense = size == PJ_POSITIONS || source.step == size;
  uint64_t bits;
  if (count <= 0)
    return;
  for (int64_t word = pj_word_of(words, ranks, first, &bits);; bits = PJ_AT(uint64_t, words, ++word)) {
    if (!bits)
      continue;
    int64_t set = __builtin_popcountll(bits), start = 64 * word;
    if (count - set < 16 || (set > few && !is_dense)) { /* near the end, there is no room for a spare group */
      for (; bits; bits &= bits - 1, out += width) {
        pj_keep_one(out, source, start + __builtin_ctzll(bits), size);
        if (!--count)
          return;
      }
      continue;
    }
    if (set <= few) { /* the same steps for each such word, so that no branch is mispredicted */
      uint64_t last = (uint64_t)1 << (63 - __builtin_clzll(bits));
      _Pragma("GCC unroll 8") for (int k = 0; k < few; k++, bits &= bits - 1) {
        pj_keep_one(out + k * width, source, start + __builtin_ctzll(bits | last), size);
        if (k == 1 && set <= 2 && PJ_AT(uint64_t, words, word + 1) == 0)
          break;
      }
    } else if (set == 64 && size != PJ_POSITIONS) {
      _Pragma("GCC unroll 16") for (int k = 0; k < 2 * size; k++) {
        ((pj_8x32 *)out)[k] = ((const pj_8x32 *)(source.first + start * size))[k];
      }
    } else {
      char *next = out;
      _Pragma("GCC unroll 16") for (int k = 0; k < 64; k += group) {
        unsigned flags = bits >> k & ((1u << group) - 1);
        pj_keep(next, source.first, start + k, flags, size);
        next += __builtin_popcount(flags) * width;
      }
    }
    out += set * width, count -= set;
  }
}

static PJ_NOINLINE void pj_select_batch(int64_t *out, int64_t count, pj_table words, pj_table ranks, int64_t first) {
  pj_compress_by(PJ_POSITIONS, (char *)out, count, (pj_table){0}, words, ranks, first);
}

#define PJ_DEFINE_COMPRESS(size)                                                                                   \
  static PJ_NOINLINE void pj_compress_##size(void *out, int64_t count, pj_table source, pj_table words,            \
                                             pj_table ranks, int64_t first) {                                      \
    pj_compress_by(size, out, count, source, words, ranks, first);                                                 \
  }
PJ_DEFINE_COMPRESS(1)
PJ_DEFINE_COMPRESS(2)
PJ_DEFINE_COMPRESS(4)
PJ_DEFINE_COMPRESS(8)

/* Binary search: how many elements of a sorted table come before a key. NaN is after every number.

   Keys are searched a group at a time, without branches, so that their loads overlap. The least and the greatest key
   of a group are searched first, and the others only between those: keys that are nearly in order, rising or falling,
   then take a few steps each, however long the table is. */

enum {
  PJ_KEYS = 16,         /* in a group */
  PJ_GROUPS = 64,       /* that share their outer bounds */
  PJ_CHAINS = 8,        /* searches whose positions fit the registers */
  PJ_COMPARISONS = 120, /* of vectors; with no more, a group compares its keys with every element in its range */
};

/* Without a branch. A conditional move is quickest, but Clang would turn that back into one. */
PJ_ALWAYS int64_t pj_step_if(bool condition, int64_t position, int64_t step) {
#ifdef __clang__
  return position + (step & -(int64_t)condition);
#else
  int64_t further = position + step;
  __asm__("" : "+r"(further));
  return __builtin_expect_with_probability(condition, true, 0.5) ? further : position;
#endif
}

#define PJ_BEFORE_left(element, key) ((element) < (key))
#define PJ_BEFORE_right(element, key) ((element) <= (key))
#define PJ_BEFORE_NAN_left(element) ((element) == (element))
#define PJ_BEFORE_NAN_right(element) true

/* `name` compares elements of type T with keys of type K, as K. */
#define PJ_DEFINE_SEARCH(name, side, T, K)                                                                         \
  static inline int64_t name(pj_table table, K key) {                                                              \
    int64_t found = 0;                                                                                             \
    for (int64_t left = table.length + 1; left > 1; left -= left / 2) {                                            \
      K element = PJ_AT(T, table, found + left / 2 - 1);                                                           \
      found += left / 2 & -(int64_t)(key == key ? PJ_BEFORE_##side(element, key) : PJ_BEFORE_NAN_##side(element)); \
    }                                                                                                              \
    return found;                                                                                                  \
  }                                                                                                                \
                                                                                                                   \
  PJ_ALWAYS void name##_bisect(int64_t *out, pj_table table, const K *keys, int64_t low, int64_t high) {           \
    int64_t found[PJ_CHAINS];                                                                                      \
    _Pragma("GCC unroll 8") for (int k = 0; k < PJ_CHAINS; k++) found[k] = low;                                    \
    for (int64_t left = high - low + 1; left > 1; left -= left >> 1) {                                             \
      pj_table ahead = {table.first + ((left >> 1) - 1) * table.step, table.step, 0};                              \
      _Pragma("GCC unroll 8") for (int k = 0; k < PJ_CHAINS; k++) {                                                \
        found[k] = pj_step_if(PJ_BEFORE_##side((K)PJ_AT(T, ahead, found[k]), keys[k]), found[k], left >> 1);       \
      }                                                                                                            \
    }                                                                                                              \
    _Pragma("GCC unroll 8") for (int k = 0; k < PJ_CHAINS; k++) out[k] = found[k];                                 \
  }                                                                                                                \
                                                                                                                   \
  /* For a group of keys, none NaN, whose results lie from `low` to `high`. */                                     \
  static PJ_NOINLINE void name##_group(int64_t *restrict out, pj_table table, const K *keys, int64_t low,          \
                                       int64_t high) {                                                             \
    enum { BYTES = PJ_KEYS * sizeof(K) < PJ_VECTOR_BYTES ? PJ_KEYS * sizeof(K) : PJ_VECTOR_BYTES };                \
    enum { LANES = BYTES / sizeof(K), VECTORS = PJ_KEYS / LANES };                                                 \
    typedef K vector __attribute__((vector_size(BYTES), aligned(1)));                                              \
    if ((high - low) * VECTORS <= PJ_COMPARISONS) {                                                                \
      __typeof__((vector){0} < 0) counts[VECTORS] = {0};                                                           \
      for (int64_t at = low; at < high; at++) {                                                                    \
        K element = PJ_AT(T, table, at);                                                                           \
        _Pragma("GCC unroll 8") for (int v = 0; v < VECTORS; v++) {                                                \
          counts[v] -= PJ_BEFORE_##side(element, ((const vector *)keys)[v]);                                       \
        }                                                                                                          \
      }                                                                                                            \
      _Pragma("GCC unroll 16") for (int k = 0; k < PJ_KEYS; k++) out[k] = low + counts[k / LANES][k % LANES];      \
      return;                                                                                                      \
    }                                                                                                              \
    for (int k = 0; k < PJ_KEYS; k += PJ_CHAINS) {                                                                 \
      if (table.step == sizeof(T))                                                                                 \
        name##_bisect(out + k, (pj_table){table.first, sizeof(T), 0}, keys + k, low, high);                        \
      else                                                                                                         \
        name##_bisect(out + k, table, keys + k, low, high);                                                        \
    }                                                                                                              \
  }                                                                                                                \
                                                                                                                   \
  static PJ_NOINLINE void name##_batch(int64_t *restrict out, int64_t count, pj_table table, const K *keys) {      \
    while (count >= PJ_KEYS) {                                                          \
      int64_t groups = pj_imin(count / PJ_KEYS, PJ_GROUPS), bounds[2 * PJ_GROUPS];                                 \
      K ends[2 * PJ_GROUPS] = {0}, least = keys[0], most = least;                                                  \
      bool has_nan = false;                                                                                        \
      for (int64_t g = 0; g < groups; g++) {                                                                       \
        K low = keys[g * PJ_KEYS], high = low;                                                                     \
        _Pragma("GCC unroll 16") for (int k = 0; k < PJ_KEYS; k++) {                                               \
          K key = keys[g * PJ_KEYS + k];                                                                           \
          low = low < key ? low : key, high = high > key ? high : key, has_nan |= key != key;                      \
        }                                                                                                          \
        ends[2 * g] = low, ends[2 * g + 1] = high;                                                                 \
        least = least < low ? least : low, most = most > high ? most : high;                                       \
      }                                                                                                            \
      int64_t low = has_nan ? 0 : name(table, least), high = has_nan ? table.length : name(table, most);           \
      bool is_ordered = !has_nan && 4 * (name(table, ends[1]) - name(table, ends[0])) < high - low;                \
      for (int64_t k = 0; is_ordered && k < 2 * groups; k += PJ_KEYS)                                              \
        name##_group(bounds + k, table, ends + k, low, high);                                                      \
      for (int64_t g = 0; g < groups; g++, out += PJ_KEYS, keys += PJ_KEYS, count -= PJ_KEYS) {                    \
        name##_group(out, table, keys, is_ordered ? bounds[2 * g] : low, is_ordered ? bounds[2 * g + 1] : high);   \
        for (int k = 0; has_nan && k < PJ_KEYS; k++)                                                               \
          out[k] = keys[k] == keys[k] ? out[k] : name(table, keys[k]);                                             \
      }                                                                                                            \
    }                                                                                                              \
    for (int64_t k = 0; k < count; k++)                                                                            \
      out[k] = name(table, keys[k]);                                                                               \
  }

#endif
