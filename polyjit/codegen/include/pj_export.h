/* What an exported function asks about the layout of its arrays, where Python would have asked NumPy. */
#ifndef PJ_EXPORT_H
#define PJ_EXPORT_H

#include "pj_runtime.h"

enum { PJ_MOST_AXES = 32 };

typedef struct {
  const void *start;
  int64_t itemsize;
  int rank;
  int64_t shape[PJ_MOST_AXES];
  int64_t strides[PJ_MOST_AXES]; /* in elements */
} pj_elements;

static inline int64_t pj_count(const pj_elements *a, int first_axis) {
  int64_t count = 1;
  for (int axis = first_axis; axis < a->rank; axis++)
    count *= a->shape[axis];
  return count;
}

/* Whether the elements lie side by side, in C order or in Fortran order. */
static inline bool pj_is_dense(pj_elements a, bool fortran) {
  int64_t next = 1;
  bool dense = true;
  for (int k = 0; k < a.rank; k++) {
    int axis = fortran ? k : a.rank - 1 - k;
    dense &= a.shape[axis] == 1 || a.strides[axis] == next;
    next *= a.shape[axis];
  }
  return dense || next == 0;
}

/* Whether `reshape` gives a view: wherever two axes do not run through memory as one, the new shape must part too. */
static inline bool pj_reshapes_in_place(pj_elements a, pj_elements shaped) {
  for (int axis = a.rank - 1, inner = -1; axis >= 0 && pj_count(&a, 0); axis--) {
    if (a.shape[axis] == 1)
      continue;
    bool allowed = inner < 0 || a.strides[axis] == a.strides[inner] * a.shape[inner];
    for (int k = 0; k < shaped.rank; k++)
      allowed |= pj_count(&shaped, k) == pj_count(&a, axis + 1);
    if (!allowed)
      return false;
    inner = axis;
  }
  return true;
}

/* Overlap is tested exactly, because a caller may pass parts of one matrix that interleave. */

/* The axis with the longest step among those that have several elements, or -1. */
static inline int pj_widest_axis(const pj_elements *a, int64_t *step) {
  int widest = -1;
  *step = -1;
  for (int axis = 0; axis < a->rank; axis++) {
    int64_t bytes = pj_imax(a->strides[axis], -a->strides[axis]) * a->itemsize;
    if (a->shape[axis] > 1 && bytes > *step)
      widest = axis, *step = bytes;
  }
  return widest;
}

/* The first byte and the one past the last. Returns false for an empty array. */
static inline bool pj_bounds(const pj_elements *a, intptr_t *low, intptr_t *high) {
  *low = (intptr_t)a->start, *high = *low + a->itemsize;
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] == 0)
      return false;
    int64_t reach = a->strides[axis] * a->itemsize * (a->shape[axis] - 1);
    *(reach < 0 ? low : high) += reach;
  }
  return true;
}

/* Leaves the longer half along an axis in `a`, and returns the other. */
static inline pj_elements pj_halve(pj_elements *a, int axis) {
  pj_elements rest = *a;
  rest.shape[axis] = a->shape[axis] / 2;
  a->shape[axis] -= rest.shape[axis];
  rest.start = (const void *)((intptr_t)a->start + a->shape[axis] * a->strides[axis] * a->itemsize);
  return rest;
}

/* Whether two arrays share a byte. They are halved until their bounds are apart, or single elements meet. */
static PJ_NOINLINE bool pj_share_memory(pj_elements a, pj_elements b) {
  intptr_t a_low, a_high, b_low, b_high;
  if (!pj_bounds(&a, &a_low, &a_high) || !pj_bounds(&b, &b_low, &b_high) || a_high <= b_low || b_high <= a_low)
    return false;
  int64_t a_step, b_step;
  int a_axis = pj_widest_axis(&a, &a_step), b_axis = pj_widest_axis(&b, &b_step);
  if (a_axis < 0 && b_axis < 0)
    return true;
  if (b_step > a_step || (b_step == a_step && b.shape[b_axis] > a.shape[a_axis]))
    return pj_share_memory(b, a);
  pj_elements rest = pj_halve(&a, a_axis);
  return pj_share_memory(a, b) || pj_share_memory(rest, b);
}

/* Whether two positions of an array are one element. */
static PJ_NOINLINE bool pj_repeats_elements(pj_elements a) {
  int64_t step;
  for (int axis; (axis = pj_widest_axis(&a, &step)) >= 0;) {
    pj_elements rest = pj_halve(&a, axis);
    if (pj_share_memory(a, rest))
      return true;
  }
  return false;
}

#endif
