/* Sorting and order statistics along the rows of a matrix, as pure routines; see pj_routines.h.

   The order of equal elements depends on NumPy's algorithm, and that on the CPU. So a sort calls the function that
   NumPy itself would, and our own code runs only where the answer is unique. */
#ifndef PJ_SORTING_H
#define PJ_SORTING_H

#include "pj_routines.h"

void *malloc(size_t bytes);

/* The numbers of these routines, after the work and the count of rows. */
enum { PJ_ROW_LENGTH = 2, PJ_ROW_ITEMSIZE, PJ_ROW_FUNCTION, PJ_ROW_RANKS = PJ_ROW_ITEMSIZE, PJ_ROW_SKIPS_NAN };

/* The one array starts as a copy of the operand. */
static inline int pj_sort_rows(const int64_t *numbers, void *const *arrays, int64_t first, int64_t count) {
  int (*sort)(void *row, intptr_t length, void *unused) = (void *)numbers[PJ_ROW_FUNCTION];
  int64_t length = numbers[PJ_ROW_LENGTH];
  for (int64_t row = first; row < first + count && length > 1; row++)
    if (sort((char *)arrays[0] + row * length * numbers[PJ_ROW_ITEMSIZE], length, NULL))
      return PJ_OUT_OF_MEMORY;
  return 0;
}

static inline int pj_sort(const int64_t *numbers, void *const *arrays) {
  return pj_batch(pj_sort_rows, numbers, arrays);
}

static inline int pj_argsort_row(const int64_t *numbers, const void *row, int64_t *order) {
  int (*argsort)(const void *row, int64_t *order, intptr_t length, void *unused) = (void *)numbers[PJ_ROW_FUNCTION];
  for (int64_t k = 0; k < numbers[PJ_ROW_LENGTH]; k++)
    order[k] = k;
  return numbers[PJ_ROW_LENGTH] > 1 && argsort(row, order, numbers[PJ_ROW_LENGTH], NULL) ? PJ_OUT_OF_MEMORY : 0;
}

/* `by_counting` tries to fill `order` in our own way. That is given up while more than a quarter of the rows fail. */
#define PJ_DEFINE_ARGSORT(name, by_counting) PJ_DEFINE_ARGSORT_(name, by_counting)
#define PJ_DEFINE_ARGSORT_(name, by_counting)                                                                      \
  static inline int pj_argsort_rows##name(const int64_t *numbers, void *const *arrays, int64_t first,              \
                                          int64_t count) {                                                         \
    int64_t length = numbers[PJ_ROW_LENGTH], failures = 0;                                                         \
    for (int64_t k = first; k < first + count; k++) {                                                              \
      const void *row = (const char *)arrays[0] + k * length * numbers[PJ_ROW_ITEMSIZE];                           \
      int64_t *order = (int64_t *)arrays[1] + k * length;                                                          \
      bool is_promising = 4 * failures <= k - first;                                                               \
      if (is_promising && by_counting)                                                                             \
        continue;                                                                                                  \
      failures += is_promising;                                                                                    \
      if (pj_argsort_row(numbers, row, order))                                                                     \
        return PJ_OUT_OF_MEMORY;                                                                                   \
    }                                                                                                              \
    return 0;                                                                                                      \
  }                                                                                                                \
  static inline int pj_argsort##name(const int64_t *numbers, void *const *arrays) {                                \
    return pj_batch(pj_argsort_rows##name, numbers, arrays);                                                       \
  }

PJ_DEFINE_ARGSORT(, false)

enum {
  PJ_COUNTED = 128,   /* only in a shorter row are the ranks found by comparing all pairs */
  PJ_ON_STACK = 1024, /* elements and ranks of a selection that need no allocation */
  PJ_SAMPLED = 512,   /* from this many elements on, a pivot is chosen from a sample by the rank that is wanted */
  PJ_SAMPLE = 63,
};

#define T float
#define SIGNED int32_t
#define FN(name) name##_f32
#include "pj_sorting_typed.h"
#define T double
#define SIGNED int64_t
#define FN(name) name##_f64
#include "pj_sorting_typed.h"
#define T int8_t
#define SIGNED int8_t
#define FN(name) name##_i8
#include "pj_sorting_typed.h"
#define T uint8_t
#define SIGNED int8_t
#define FN(name) name##_u8
#include "pj_sorting_typed.h"
#define T int16_t
#define SIGNED int16_t
#define FN(name) name##_i16
#include "pj_sorting_typed.h"
#define T uint16_t
#define SIGNED int16_t
#define FN(name) name##_u16
#include "pj_sorting_typed.h"
#define T int32_t
#define SIGNED int32_t
#define FN(name) name##_i32
#include "pj_sorting_typed.h"
#define T uint32_t
#define SIGNED int32_t
#define FN(name) name##_u32
#include "pj_sorting_typed.h"
#define T int64_t
#define SIGNED int64_t
#define FN(name) name##_i64
#include "pj_sorting_typed.h"
#define T uint64_t
#define SIGNED int64_t
#define FN(name) name##_u64
#include "pj_sorting_typed.h"

#endif
