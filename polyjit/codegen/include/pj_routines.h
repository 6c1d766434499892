/* NumPy's and SciPy's own compiled loops, called on our buffers without Python or the GIL.

   A pure routine takes a list of numbers, among them the addresses of what it calls, and a list of arrays: the
   C-ordered operands, which it must not write, and last the result. It returns nonzero only if memory ran out. */
#ifndef PJ_ROUTINES_H
#define PJ_ROUTINES_H

#include <fenv.h>

#include "pj_runtime.h"

/* A routine on some of the items of a batch, such as the rows of a matrix. It gives a set of these flags. */
typedef int pj_on_items(const int64_t *numbers, void *const *arrays, int64_t first, int64_t count);
enum { PJ_OUT_OF_MEMORY = 1, PJ_ITEM_FAILED = 2 };

enum {
  PJ_BATCH_WORK = 1 << 17, /* additions that pay for waking a thread */
  PJ_BATCH_GRAIN = 8,      /* a loop may take several items in one vector, and each must keep its lane */
};

static PJ_NOINLINE int pj_batch_in_parts(pj_on_items *run, const int64_t *numbers, void *const *arrays, int64_t parts) {
  int flags = 0;
  for (pj_team team = {.parts = parts, .threads = pj_threads()}; pj_next_round(&team);) {
#ifdef _OPENMP
#pragma omp parallel reduction(| : flags) num_threads(team.size)
#endif
    for (int64_t part = pj_first_part(&team); part < parts; part = pj_next_part(&team)) {
      int64_t first = pj_boundary(numbers[1], part, parts, PJ_BATCH_GRAIN);
      flags |= run(numbers, arrays, first, pj_boundary(numbers[1], part + 1, parts, PJ_BATCH_GRAIN) - first);
    }
  }
  return flags;
}

/* The numbers start with the work for one item, or 0 to keep it from our threads, and the count of items. */
static inline int pj_batch(pj_on_items *run, const int64_t *numbers, void *const *arrays) {
  int64_t count = numbers[1], parts = pj_imin(pj_times(numbers[0], count) / PJ_BATCH_WORK, count / PJ_BATCH_GRAIN);
  if (parts < 2 || pj_threads() == 1)
    return count ? run(numbers, arrays, 0, count) : 0;
  return pj_batch_in_parts(run, numbers, arrays, pj_imin(parts, 4 * pj_threads()));
}

/* What `ufunc._get_strided_loop` fills in. */
typedef struct {
  int (*run)(void *context, char *const *data, const intptr_t *dimensions, const intptr_t *steps, void *extra);
  void *context;
  void *extra;
  bool needs_python;
} pj_ufunc_loop;

enum { PJ_MOST_ARGUMENTS = 10, PJ_MOST_DIMENSIONS = 4 };

/* The numbers for a ufunc's loop. The rest are its core dimensions, the offset in bytes of each result, and the steps
   in bytes as NumPy orders them: from item to item for each argument, and then along the core axes of each. */
enum {
  PJ_UFUNC_LOOP = 2,
  PJ_UFUNC_OPERANDS,
  PJ_UFUNC_ARGUMENTS,
  PJ_UFUNC_DIMENSIONS,
  PJ_UFUNC_FLAG, /* the offset of a double that says whether an operation was invalid, or -1 */
  PJ_UFUNC_REST,
};

static inline int pj_ufunc_items(const int64_t *numbers, void *const *arrays, int64_t first, int64_t count) {
  const pj_ufunc_loop *loop = (const void *)numbers[PJ_UFUNC_LOOP];
  int64_t operands = numbers[PJ_UFUNC_OPERANDS], arguments = numbers[PJ_UFUNC_ARGUMENTS];
  const int64_t *offsets = numbers + PJ_UFUNC_REST + numbers[PJ_UFUNC_DIMENSIONS];
  const int64_t *steps = offsets + arguments - operands;
  intptr_t dimensions[1 + PJ_MOST_DIMENSIONS] = {count};
  for (int64_t k = 0; k < numbers[PJ_UFUNC_DIMENSIONS]; k++)
    dimensions[1 + k] = numbers[PJ_UFUNC_REST + k];
  char *data[PJ_MOST_ARGUMENTS]; /* SciPy's loops advance these */
  for (int64_t k = 0; k < arguments; k++)
    data[k] = (k < operands ? (char *)arrays[k] : (char *)arrays[operands] + offsets[k - operands]) + first * steps[k];
  bool has_flag = numbers[PJ_UFUNC_FLAG] >= 0;
  if (has_flag && fetestexcept(FE_INVALID))
    feclearexcept(FE_INVALID);
  if (loop->run(loop->context, data, dimensions, (const intptr_t *)steps, loop->extra))
    return PJ_OUT_OF_MEMORY;
  return has_flag && fetestexcept(FE_INVALID) ? PJ_ITEM_FAILED : 0;
}

static inline int pj_ufunc(const int64_t *numbers, void *const *arrays) {
  int flags = pj_batch(pj_ufunc_items, numbers, arrays);
  if (numbers[PJ_UFUNC_FLAG] >= 0)
    *(double *)((char *)arrays[numbers[PJ_UFUNC_OPERANDS]] + numbers[PJ_UFUNC_FLAG]) = (flags & PJ_ITEM_FAILED) != 0;
  return flags & PJ_OUT_OF_MEMORY;
}

#endif
