/* Random numbers from the caller's own generators, with the bits that NumPy and Python give.

   Every function advances the real state in place, so there is nothing to write back after an error. It takes the kind
   of generator, which is a constant, the generator's address and a count, and fills its last argument.
   ops/random/layouts.py checks each structure here against real objects. */
#ifndef PJ_RANDOM_H
#define PJ_RANDOM_H

#include "pj_runtime.h"
#include "pj_scalar.h"

/* PCG64 and the two Mersenne Twisters are stepped inline. Any other goes through its table of functions. */
enum { PJ_ANY_BITS, PJ_PCG64, PJ_MT19937, PJ_PYTHON_MT };

/* NumPy's `bitgen_t`. */
typedef struct {
  void *state;
  uint64_t (*next64)(void *state);
  uint32_t (*next32)(void *state);
  double (*next_double)(void *state);
  uint64_t (*next_raw)(void *state);
} pj_bitgen;

typedef struct {
  struct {
    uint64_t low, high;
  } *words; /* the state, and then the increment */
  int has_half;
  uint32_t half; /* the unused half of the last 64 bits */
} pj_pcg64;

enum { PJ_MT_WORDS = 624, PJ_MT_SHIFT = 397 };

/* A generator that keeps the second normal of each pair: a RandomState, or the mirror of a random.Random. */
typedef struct {
  void *bits; /* a pj_bitgen, or Python's position followed by its words */
  int has_spare;
  double spare;
} pj_paired;

/* A generator's state in local variables, from pj_begin until pj_end. */
typedef struct {
  int kind;
  const pj_bitgen *bits;
  unsigned __int128 state, increment;
  uint32_t has_half, half;
  uint32_t *words, *saved_position, position;
} pj_cursor;

PJ_INLINE pj_cursor pj_begin(int kind, intptr_t address) {
  pj_cursor at = {.kind = kind, .bits = (const pj_bitgen *)address};
  if (kind == PJ_PCG64) {
    const pj_pcg64 *pcg = at.bits->state;
    at.state = (unsigned __int128)pcg->words[0].high << 64 | pcg->words[0].low;
    at.increment = (unsigned __int128)pcg->words[1].high << 64 | pcg->words[1].low;
    at.has_half = pcg->has_half, at.half = pcg->half;
  } else if (kind != PJ_ANY_BITS) {
    uint32_t *start = kind == PJ_MT19937 ? at.bits->state : ((const pj_paired *)address)->bits;
    at.words = kind == PJ_MT19937 ? start : start + 1;
    at.saved_position = kind == PJ_MT19937 ? start + PJ_MT_WORDS : start;
    at.position = *at.saved_position;
  }
  return at;
}

PJ_INLINE void pj_end(const pj_cursor *at) {
  if (at->kind == PJ_PCG64) {
    pj_pcg64 *pcg = at->bits->state;
    /* One store of both words would go through a vector register, and delay the next draw. */
    *(volatile uint64_t *)&pcg->words[0].low = (uint64_t)at->state;
    pcg->words[0].high = (uint64_t)(at->state >> 64);
    pcg->has_half = at->has_half, pcg->half = at->half;
  } else if (at->kind != PJ_ANY_BITS)
    *at->saved_position = at->position;
}

/* The Mersenne Twister. */

typedef uint32_t pj_mt_lanes __attribute__((vector_size(16), aligned(4)));

#define PJ_TWISTED(word, next, far) ((far) ^ (((word) & 0x80000000u) | ((next) & 0x7fffffffu)) >> 1 ^ (-((next) & 1) & 0x9908b0dfu))

static PJ_NOINLINE void pj_twist(uint32_t *words) {
  enum { WRAP = PJ_MT_WORDS - PJ_MT_SHIFT };
#define PJ_WORDS_AT(k) (*(pj_mt_lanes *)(words + (k)))
  int k = 0;
  for (; k + 4 <= WRAP; k += 4)
    PJ_WORDS_AT(k) = PJ_TWISTED(PJ_WORDS_AT(k), PJ_WORDS_AT(k + 1), PJ_WORDS_AT(k + PJ_MT_SHIFT));
  for (; k < WRAP; k++)
    words[k] = PJ_TWISTED(words[k], words[k + 1], words[k + PJ_MT_SHIFT]);
  for (; k < PJ_MT_WORDS - 1; k += 4)
    PJ_WORDS_AT(k) = PJ_TWISTED(PJ_WORDS_AT(k), PJ_WORDS_AT(k + 1), PJ_WORDS_AT(k - WRAP));
  words[k] = PJ_TWISTED(words[k], words[0], words[k - WRAP]);
#undef PJ_WORDS_AT
}

PJ_INLINE uint32_t pj_tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= word << 7 & 0x9d2c5680u;
  word ^= word << 15 & 0xefc60000u;
  return word ^ word >> 18;
}

PJ_INLINE uint32_t pj_mt_next(pj_cursor *at) {
  if (__builtin_expect(at->position >= PJ_MT_WORDS, 0))
    pj_twist(at->words), at->position = 0;
  return pj_tempered(at->words[at->position++]);
}

PJ_INLINE double pj_mt_double(uint32_t first, uint32_t second) {
  return ((int32_t)(first >> 5) * 0x1p26 + (int32_t)(second >> 6)) * 0x1p-53;
}

static PJ_NOINLINE void pj_mt_doubles(const uint32_t *restrict words, int64_t count, double *restrict out) {
#pragma omp simd
  for (int64_t k = 0; k < count; k++)
    out[k] = pj_mt_double(pj_tempered(words[2 * k]), pj_tempered(words[2 * k + 1]));
}

/* Raw bits. */

PJ_INLINE uint64_t pj_next64(pj_cursor *at) {
  if (at->kind == PJ_ANY_BITS)
    return at->bits->next64(at->bits->state);
  if (at->kind != PJ_PCG64) {
    uint64_t first = pj_mt_next(at), second = pj_mt_next(at);
    return first << 32 | second;
  }
  at->state = at->state * ((unsigned __int128)0x2360ed051fc65da4u << 64 | 0x4385df649fccf645u) + at->increment;
  uint64_t folded = (uint64_t)(at->state >> 64) ^ (uint64_t)at->state, turn = (uint64_t)(at->state >> 122);
  return folded >> turn | folded << (-turn & 63);
}

PJ_INLINE uint32_t pj_next32(pj_cursor *at) {
  if (at->kind != PJ_PCG64)
    return at->kind == PJ_ANY_BITS ? at->bits->next32(at->bits->state) : pj_mt_next(at);
  if (at->has_half)
    return at->has_half = 0, at->half;
  uint64_t both = pj_next64(at);
  at->has_half = 1, at->half = (uint32_t)(both >> 32);
  return (uint32_t)both;
}

PJ_INLINE double pj_next_double(pj_cursor *at) {
  if (at->kind == PJ_ANY_BITS)
    return at->bits->next_double(at->bits->state);
  if (at->kind == PJ_PCG64)
    return (int64_t)(pj_next64(at) >> 11) * 0x1p-53;
  uint32_t first = pj_mt_next(at), second = pj_mt_next(at);
  return pj_mt_double(first, second);
}

/* Uniform floats. */

PJ_INLINE void pj_draw_doubles(int kind, intptr_t bits, int64_t count, double *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  for (int64_t k = 0; k < count;) {
    out[k++] = pj_next_double(&at);
    if ((kind == PJ_MT19937 || kind == PJ_PYTHON_MT) && count - k >= 8) {
      int64_t run = pj_imin(count - k, (PJ_MT_WORDS - at.position) / 2);
      pj_mt_doubles(at.words + at.position, run, out + k);
      k += run, at.position += 2 * run;
    }
  }
  pj_end(&at);
}

PJ_INLINE void pj_draw_floats(int kind, intptr_t bits, int64_t count, float *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  for (int64_t k = 0; k < count; k++)
    out[k] = (int32_t)(pj_next32(&at) >> 8) * 0x1p-24f;
  pj_end(&at);
}

/* Bounded integers, from 0 to `most`. */

enum { PJ_LEMIRE, PJ_MASKED, PJ_TOP_BITS };

/* Lemire's method takes the high half of a product, and rejects the few low halves that would bias it. */
PJ_INLINE uint64_t pj_lemire(pj_cursor *at, uint64_t most) {
  if (most <= UINT32_MAX) {
    uint64_t product = pj_next32(at) * (most + 1);
    while (__builtin_expect((uint32_t)product <= most, 0) && (uint32_t)product < (UINT32_MAX - most) % (most + 1))
      product = pj_next32(at) * (most + 1);
    return product >> 32;
  }
  uint64_t bits = pj_next64(at);
  if (most == UINT64_MAX)
    return bits;
  while (bits * (most + 1) <= most && bits * (most + 1) < (UINT64_MAX - most) % (most + 1))
    bits = pj_next64(at);
  return (uint64_t)((unsigned __int128)bits * (most + 1) >> 64);
}

/* Python's `getrandbits`, for 1 to 64 bits. */
PJ_INLINE uint64_t pj_top_bits(pj_cursor *at, int count) {
  uint64_t low = pj_next32(at);
  return count <= 32 ? low >> (32 - count) : low | (uint64_t)(pj_next32(at) >> (64 - count)) << 32;
}

/* One try, which the caller rejects if it is above `most`. Only Python draws when there is no choice. */
PJ_INLINE uint64_t pj_candidate(pj_cursor *at, int method, uint64_t most) {
  if (method == PJ_TOP_BITS)
    return pj_top_bits(at, 64 - __builtin_clzll(most + 1));
  if (most == 0)
    return 0;
  if (method == PJ_LEMIRE)
    return pj_lemire(at, most);
  return (most <= UINT32_MAX ? pj_next32(at) : pj_next64(at)) & UINT64_MAX >> __builtin_clzll(most);
}

/* A rejection is no branch here, because up to half of them would be mispredicted. `most` has this step.
   It and the results are the int64 that has the bits of a uint64. */
PJ_INLINE void pj_draw_integers(int kind, int method, int step, intptr_t bits, int64_t count,
                                const int64_t *restrict most, int64_t *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  for (int64_t k = 0; k < count;) {
    out[k] = (int64_t)pj_candidate(&at, method, most[k * step]);
    k += method == PJ_LEMIRE || (uint64_t)out[k] <= (uint64_t)most[k * step];
  }
  pj_end(&at);
}

/* Integers of under 32 bits share a word. NumPy exports a function for each width. */
PJ_INLINE void pj_draw_narrow(int method, intptr_t function, intptr_t bits, int64_t count, int64_t most, void *out) {
  typedef void fill(void *bits, unsigned least, unsigned most, intptr_t count, bool is_masked, void *out);
  ((fill *)function)((void *)bits, 0, (unsigned)most, count, method == PJ_MASKED, out);
}

PJ_INLINE void pj_draw_bits(int kind, intptr_t bits, int64_t count, int64_t *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  *out = count ? (int64_t)pj_top_bits(&at, (int)count) : 0;
  pj_end(&at);
}

/* Permutations. */

/* Fisher and Yates, from the last item down to the one at `first`. A rejected try swaps an item with itself. */
PJ_INLINE void pj_shuffle(pj_cursor *at, int method, int64_t count, int64_t first, int64_t *restrict items) {
  for (int64_t k = count - 1; k >= first;) {
    uint64_t other = pj_candidate(at, method, k), is_good = other <= (uint64_t)k;
    other = k + ((other - k) & -is_good);
    int64_t item = items[other];
    items[other] = items[k], items[k] = item;
    k -= is_good;
  }
}

static inline void pj_draw_permutation(int kind, int method, intptr_t bits, int64_t count, int64_t *restrict out) {
  for (int64_t k = 0; k < count; k++)
    out[k] = k;
  pj_cursor at = pj_begin(kind, bits);
  pj_shuffle(&at, method, count, 1, out);
  pj_end(&at);
}

/* Adds to a hash set of `mask + 1` slots, of which the free ones are negative. Gives whether the item is new. */
PJ_INLINE bool pj_insert(int64_t *slots, int64_t mask, int64_t item) {
  int64_t slot = item & mask;
  for (; slots[slot] >= 0; slot = (slot + 1) & mask)
    if (slots[slot] == item)
      return false;
  return slots[slot] = item, true;
}

/* Python's `random.sample`. From a population that is small beside the sample it takes what is left of a pool, and
   from any other it draws until the item is new. After the `count` results, `out` has room for the pool or the set. */
static inline void pj_draw_sample(int kind, intptr_t bits, int64_t population, int64_t count, int64_t *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  int64_t *room = out + count, table = count > 5, mask = (int64_t)(UINT64_MAX >> __builtin_clzll(2 * count + 1));
  while (table && table < 3 * count)
    table *= 4;
  bool is_pooled = population <= 21 + table;
  for (int64_t k = 0; k < (is_pooled ? population : mask + 1); k++)
    room[k] = is_pooled ? k : -1;
  for (int64_t k = 0; k < count;) {
    int64_t last = population - 1 - (is_pooled ? k : 0), drawn = (int64_t)pj_candidate(&at, PJ_TOP_BITS, last);
    if (drawn <= last && is_pooled)
      out[k++] = room[drawn], room[drawn] = room[last];
    else if (drawn <= last && pj_insert(room, mask, drawn))
      out[k++] = drawn;
  }
  pj_end(&at);
}

/* Generator.choice without replacement: the tail of a shuffle if that is a large part, and else Floyd's algorithm.
   After the `count` results, `out` has room for the whole population in the one case and for the set in the other. */
static inline void pj_draw_distinct(int kind, int shuffles, intptr_t bits, int64_t population, int64_t count,
                                    int64_t *restrict out) {
  pj_cursor at = pj_begin(kind, bits);
  int64_t *room = out + count, rest = population - count;
  if (population > 10000 && count > population / (shuffles ? 50 : 20)) {
    for (int64_t k = 0; k < population; k++)
      room[k] = k;
    pj_shuffle(&at, PJ_LEMIRE, population, pj_imax(rest, 1), room);
    for (int64_t k = 0; k < count; k++)
      out[k] = room[rest + k];
  } else if (count) {
    int64_t mask = (int64_t)(UINT64_MAX >> __builtin_clzll(2 * count));
    for (int64_t slot = 0; slot <= mask; slot++)
      room[slot] = -1;
    for (int64_t k = 0; k < count; k++)
      if (!pj_insert(room, mask, out[k] = (int64_t)pj_candidate(&at, PJ_LEMIRE, rest + k)))
        pj_insert(room, mask, out[k] = rest + k);
    if (shuffles)
      pj_shuffle(&at, PJ_LEMIRE, count, 1, out);
  }
  pj_end(&at);
}

/* The ziggurats of Generator. A point that is surely inside its layer is accepted here, as 99 in 100 are. */

typedef struct {
  void (*numpys)(void);
  struct {
    int64_t limit;
    double width;
  } layers[256];
} pj_ziggurat;

/* A generator that gives one word again, and then goes on as another does. */
typedef struct {
  const pj_bitgen *bits;
  uint64_t word;
  bool is_used;
} pj_replay;

static uint64_t pj_replay64(void *state) {
  pj_replay *replay = state;
  return replay->is_used ? replay->bits->next64(replay->bits->state) : (replay->is_used = true, replay->word);
}

static uint32_t pj_replay32(void *state) {
  pj_replay *replay = state;
  return replay->is_used ? replay->bits->next32(replay->bits->state) : (replay->is_used = true, (uint32_t)replay->word);
}

static double pj_replay_double(void *state) {
  const pj_bitgen *bits = ((pj_replay *)state)->bits;
  return bits->next_double(bits->state);
}

/* The others go to NumPy's function, which starts from the same word. */
static PJ_NOINLINE double pj_ziggurat_edge(const pj_ziggurat *table, bool wide, const pj_bitgen *bits, uint64_t word) {
  pj_replay replay = {bits, word, false};
  pj_bitgen again = {&replay, pj_replay64, pj_replay32, pj_replay_double, 0};
  return wide ? ((double (*)(void *))table->numpys)(&again) : ((float (*)(void *))table->numpys)(&again);
}

enum { PJ_NORMAL, PJ_EXPONENTIAL };

/* `wide` results are doubles. For floats the product is exact in a double, and so is rounded only once. */
PJ_INLINE void pj_draw_ziggurat(int kind, int shape, bool wide, intptr_t bits, int64_t count, intptr_t address,
                                void *restrict out) {
  const pj_ziggurat *table = (const pj_ziggurat *)address;
  pj_cursor at = pj_begin(kind, bits);
  for (int64_t k = 0; k < count; k++) {
    uint64_t word = wide ? pj_next64(&at) : pj_next32(&at);
    uint64_t rest = shape == PJ_NORMAL ? word : word >> (wide ? 3 : 1), layer = rest & 255;
    uint64_t sign = shape == PJ_NORMAL ? word >> 8 << 63 : 0;
    int64_t place = (int64_t)(shape == PJ_NORMAL ? word << 3 >> 12 : rest >> 8);
    double value = PJ_BITCAST(double, uint64_t, PJ_BITCAST(uint64_t, double, place * table->layers[layer].width) ^ sign);
    if (__builtin_expect(place >= table->layers[layer].limit, 0)) {
      pj_end(&at);
      value = pj_ziggurat_edge(table, wide, at.bits, word);
      at = pj_begin(kind, bits);
    }
    if (wide)
      ((double *)out)[k] = value;
    else
      ((float *)out)[k] = (float)value;
  }
  pj_end(&at);
}

/* Any other distribution is a function of the generator and its parameters, such as those that NumPy exports.
   The digits name the number of parameters, and each bit of `arrays` says that one has a value for every result. */

#define PJ_DRAW_EACH(name, Result, types, values, ...)                                                                \
  PJ_INLINE void pj_draw_each_##name(int arrays, intptr_t function, intptr_t state, int64_t count, __VA_ARGS__) {     \
    void *setup = pj_binomial_setup;                                                                                  \
    for (int64_t k = 0; k < count; k++)                                                                               \
      out[k] = ((Result(*) types)function)values;                                                                     \
    (void)arrays, (void)setup;                                                                                        \
  }
#define PJ_A a[arrays & 1 ? k : 0]
#define PJ_B b[arrays & 2 ? k : 0]
#define PJ_C c[arrays & 4 ? k : 0]

/* Where a binomial keeps what it has worked out for its last parameters. NumPy's takes the first half. */
static _Thread_local double pj_binomial_setup[64];

/* clang-format off */
PJ_DRAW_EACH(float64_0, double, (void *), ((void *)state), double *out)
PJ_DRAW_EACH(float64_1, double, (void *, double), ((void *)state, PJ_A), const double *a, double *out)
PJ_DRAW_EACH(int64_1, int64_t, (void *, double), ((void *)state, PJ_A), const double *a, int64_t *out)
PJ_DRAW_EACH(float64_2, double, (void *, double, double), ((void *)state, PJ_A, PJ_B),
             const double *a, const double *b, double *out)
PJ_DRAW_EACH(float64_3, double, (void *, double, double, double), ((void *)state, PJ_A, PJ_B, PJ_C),
             const double *a, const double *b, const double *c, double *out)
PJ_DRAW_EACH(int64_2, int64_t, (void *, double, int64_t, void *), ((void *)state, PJ_B, PJ_A, setup),
             const int64_t *a, const double *b, int64_t *out)
/* clang-format on */

#endif
