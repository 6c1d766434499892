/* A routine of SciPy's LAPACK or BLAS, as a pure routine in the sense of pj_routines.h. */
#ifndef PJ_FORTRAN_H
#define PJ_FORTRAN_H

#include "pj_runtime.h"

/* Every argument is a pointer. This is what it points to. */
enum {
  PJ_FORTRAN_NUMBER = 0,   /* `value`, as an int or as a letter */
  PJ_FORTRAN_READ = 1,     /* the operand at position `value` */
  PJ_FORTRAN_UPDATED = 2,  /* a part of the result, which starts as a copy of that operand */
  PJ_FORTRAN_INTEGERS = 3, /* a part of the result, whose ints are then spread to one in each element */
};
enum { PJ_FORTRAN_ARGUMENTS = 14 };

typedef struct {
  int64_t kind, value, offset, bytes;
} pj_fortran_argument;

typedef struct {
  int64_t work, items, address, operands, itemsize, is_function, count;
  pj_fortran_argument arguments[];
} pj_fortran_call;

/* The callers of x86-64 and Arm clean up after a call, so a routine may be given more arguments than it takes. */
#define PJ_FORTRAN(T, address, p)                                                                                     \
  ((T(*)(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *,      \
         void *))(address))(p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], p[11], p[12], p[13])

static PJ_NOINLINE int pj_fortran(const int64_t *numbers, void *const *arrays) {
  const pj_fortran_call *call = (const void *)numbers;
  char *result = arrays[call->operands];
  int values[PJ_FORTRAN_ARGUMENTS];
  void *pointers[PJ_FORTRAN_ARGUMENTS] = {0};
  for (int64_t k = 0; k < call->count; k++) {
    pj_fortran_argument argument = call->arguments[k];
    values[k] = (int)argument.value; /* whose first byte is the letter */
    if (argument.kind == PJ_FORTRAN_NUMBER || argument.kind == PJ_FORTRAN_READ)
      pointers[k] = argument.kind == PJ_FORTRAN_READ ? arrays[argument.value] : &values[k];
    else if (argument.kind == PJ_FORTRAN_UPDATED)
      pointers[k] = __builtin_memcpy(result + argument.offset, arrays[argument.value], argument.bytes);
    else
      pointers[k] = __builtin_memset(result + argument.offset, 0, argument.bytes);
  }

  if (!call->is_function)
    PJ_FORTRAN(void, call->address, pointers);
  else if (call->itemsize == sizeof(float))
    *(float *)result = PJ_FORTRAN(float, call->address, pointers);
  else
    *(double *)result = PJ_FORTRAN(double, call->address, pointers);

  for (int64_t k = 0; k < call->count && call->itemsize == sizeof(int64_t); k++)
    if (call->arguments[k].kind == PJ_FORTRAN_INTEGERS)
      for (int64_t at = call->arguments[k].bytes / sizeof(int64_t); at--;) {
        int narrow;
        __builtin_memcpy(&narrow, (char *)pointers[k] + at * sizeof narrow, sizeof narrow);
        __builtin_memcpy((char *)pointers[k] + at * sizeof(int64_t), &(int64_t){narrow}, sizeof(int64_t));
      }
  return 0;
}

#endif
