/* Reads ndarray headers, so that checking the arrays and running the program take one call from Python.

   capture/values/arrays.py makes the same tests when it chooses a variant's layout, and the two must agree. */
#ifndef PJ_NUMPY_H
#define PJ_NUMPY_H

#include "pj_runtime.h"

/* The start of PyArrayObject. runtime/call.py checks this layout against a real array. */
typedef struct {
  char object[PJ_OBJECT_BYTES];
  void *data;
  int ndim;
  const intptr_t *shape;
  const intptr_t *strides;
  const void *base;
  const void *dtype;
  int flags;
} pj_array;

/* A Python tuple of them. */
typedef struct {
  char object[PJ_TUPLE_BYTES];
  const pj_array *items[];
} pj_tuple;

enum { PJ_ALIGNED = 0x100, PJ_WRITEABLE = 0x400 };

static inline bool pj_is_empty(const pj_array *array) {
  bool empty = false;
  for (int axis = 0; axis < array->ndim; axis++)
    empty |= array->shape[axis] == 0;
  return empty;
}

static inline int64_t pj_step(const pj_array *array, int axis) {
  return pj_imax(array->strides[axis], -array->strides[axis]);
}

/* Whether the axes lie in `order`, given as characters from '0', and the last is `dense` or not. A variant that takes
   arrays which are not `aligned` has a guard of its own on their strides. */
static PJ_NOINLINE bool pj_in_order(const pj_array *array, int64_t itemsize, const char *order, bool dense,
                                    bool aligned) {
  if (aligned && !(array->flags & PJ_ALIGNED))
    return false;
  if (array->ndim == 0 || pj_is_empty(array))
    return dense;
  int64_t outer = INT64_MAX;
  for (int k = 0; k < array->ndim; k++) {
    int axis = order[k] - '0';
    if (array->shape[axis] > 1 && array->strides[axis]) {
      /* A complex number is aligned at half its size. The size is a power of two. */
      if (pj_step(array, axis) > outer || (aligned && array->strides[axis] & (itemsize - 1)))
        return false;
      outer = pj_step(array, axis);
    }
  }
  int last = order[array->ndim - 1] - '0';
  return dense == (array->strides[last] == itemsize || array->shape[last] == 1);
}

/* Whether two positions may be one element. */
static PJ_NOINLINE bool pj_repeats(const pj_array *array, int64_t itemsize, const char *order) {
  int64_t span = itemsize;
  for (int k = array->ndim - 1; k >= 0; k--) {
    int axis = order[k] - '0';
    if (array->shape[axis] > 1 && pj_step(array, axis) < span)
      return !pj_is_empty(array);
    span += pj_step(array, axis) * (array->shape[axis] - 1);
  }
  return false;
}

typedef struct {
  intptr_t low, high;
  const pj_array *array;
  int64_t itemsize;
} pj_span;

static PJ_NOINLINE pj_span pj_span_of(const pj_array *array, int64_t itemsize) {
  if (pj_is_empty(array))
    return (pj_span){0, 0, array, itemsize};
  pj_span span = {(intptr_t)array->data, (intptr_t)array->data + itemsize, array, itemsize};
  for (int axis = 0; axis < array->ndim; axis++) {
    intptr_t reach = array->strides[axis] * (array->shape[axis] - 1);
    *(reach < 0 ? &span.low : &span.high) += reach;
  }
  return span;
}

/* An array's bytes lie in runs of some width, which start at multiples of a period. Gives that width, and lowers
   `period` to a divisor of the array's. */
static PJ_NOINLINE int64_t pj_run_width(const pj_span *span, int64_t *period) {
  const pj_array *array = span->array;
  int64_t width = span->itemsize;
  uint64_t inside = 0; /* the axes along a run */
  for (int pass = 0; pass < array->ndim; pass++)
    for (int axis = 0; axis < array->ndim; axis++)
      if (!(inside >> axis & 1) && (array->shape[axis] < 2 || pj_step(array, axis) <= width)) {
        width += pj_step(array, axis) * (array->shape[axis] - 1);
        inside |= UINT64_C(1) << axis;
      }
  for (int axis = 0; axis < array->ndim; axis++)
    for (int64_t step = inside >> axis & 1 ? 0 : pj_step(array, axis), rest; step; step = rest) {
      rest = *period % step;
      *period = step;
    }
  return width;
}

/* Whether each lies in the gaps of the other, as two fields of a structured array do. */
static PJ_NOINLINE bool pj_interleave(const pj_span *a, const pj_span *b) {
  int64_t period = 0, a_width = pj_run_width(a, &period), b_width = pj_run_width(b, &period);
  int64_t offset = period ? ((b->low - a->low) % period + period) % period : 0;
  return a_width <= offset && offset <= period - b_width;
}

/* Whether one of the first `written` spans overlaps a span of another input. */
static PJ_NOINLINE bool pj_overlap(const pj_span *spans, const int *inputs, int written, int count) {
  for (int a = 0; a < written; a++)
    for (int b = a + 1; b < count; b++)
      if (inputs[a] != inputs[b] && spans[a].low < spans[b].high && spans[b].low < spans[a].high &&
          !pj_interleave(&spans[a], &spans[b]))
        return true;
  return false;
}

#endif
