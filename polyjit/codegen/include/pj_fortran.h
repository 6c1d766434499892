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
  PJ_FORTRAN_SCRATCH = 4,  /* `value` ints */
  PJ_FORTRAN_WORK = 5,     /* a work array of ints, or for a `value` of 1 of reals. Its length is the next argument. */
};
enum { PJ_FORTRAN_ARGUMENTS = 21 };

typedef struct {
  int64_t kind, value, offset, bytes;
} pj_fortran_argument;

typedef struct {
  int64_t work, items, address, operands, itemsize, is_function, count;
  pj_fortran_argument arguments[];
} pj_fortran_call;

/* The callers of x86-64 and Arm clean up after a call, so a routine may be given more arguments than it takes. */
#define PJ_SEVEN_POINTERS void *, void *, void *, void *, void *, void *, void *
#define PJ_SEVEN(p, k) p[k], p[k + 1], p[k + 2], p[k + 3], p[k + 4], p[k + 5], p[k + 6]
#define PJ_FORTRAN(T, address, p)                                              \
  ((T(*)(PJ_SEVEN_POINTERS, PJ_SEVEN_POINTERS, PJ_SEVEN_POINTERS))(address))( \
      PJ_SEVEN(p, 0), PJ_SEVEN(p, 7), PJ_SEVEN(p, 14))

/* Asks the routine how long its work arrays should be, which decides its blocks and so its roundings. Gives the memory
   of those and of the scratch, or NULL if there is too little. */
static char *pj_fortran_work(const pj_fortran_call *call, void **pointers, int *values) {
  union {
    int integer;
    float narrow;
    double wide;
  } answers[PJ_FORTRAN_ARGUMENTS];
  for (int64_t k = 0; k < call->count; k++)
    if (call->arguments[k].kind >= PJ_FORTRAN_SCRATCH)
      pointers[k] = &answers[k];
  PJ_FORTRAN(void, call->address, pointers);

  int64_t starts[PJ_FORTRAN_ARGUMENTS + 1] = {0};
  for (int64_t k = 0; k < call->count; k++) {
    pj_fortran_argument argument = call->arguments[k];
    int64_t length = argument.kind == PJ_FORTRAN_SCRATCH ? argument.value : 0;
    if (argument.kind == PJ_FORTRAN_WORK) {
      bool is_narrow = call->itemsize == sizeof(float); /* and may have been rounded down */
      length = !argument.value ? answers[k].integer : is_narrow ? answers[k].narrow * (1 + 0x1p-23) : answers[k].wide;
      values[k + 1] = length = pj_imin(length, INT32_MAX);
    }
    starts[k + 1] = starts[k] + length * sizeof(double);
  }
  char *memory = __builtin_malloc(starts[call->count] + 1);
  for (int64_t k = 0; memory && k < call->count; k++)
    if (call->arguments[k].kind >= PJ_FORTRAN_SCRATCH)
      pointers[k] = memory + starts[k];
  return memory;
}

static PJ_NOINLINE int pj_fortran(const int64_t *numbers, void *const *arrays) {
  const pj_fortran_call *call = (const void *)numbers;
  char *result = arrays[call->operands], *work = 0;
  bool has_work = false;
  int values[PJ_FORTRAN_ARGUMENTS];
  void *pointers[PJ_FORTRAN_ARGUMENTS] = {0};
  for (int64_t k = 0; k < call->count; k++) {
    pj_fortran_argument argument = call->arguments[k];
    values[k] = (int)argument.value; /* whose first byte is the letter */
    if (argument.kind == PJ_FORTRAN_NUMBER || argument.kind == PJ_FORTRAN_READ)
      pointers[k] = argument.kind == PJ_FORTRAN_READ ? arrays[argument.value] : &values[k];
    else if (argument.kind == PJ_FORTRAN_UPDATED)
      pointers[k] = __builtin_memcpy(result + argument.offset, arrays[argument.value], argument.bytes);
    else if (argument.kind == PJ_FORTRAN_INTEGERS)
      pointers[k] = __builtin_memset(result + argument.offset, 0, argument.bytes);
    else
      has_work = true;
  }
  if (has_work && !(work = pj_fortran_work(call, pointers, values)))
    return 1;

  if (!call->is_function)
    PJ_FORTRAN(void, call->address, pointers);
  else if (call->itemsize == sizeof(float))
    *(float *)result = PJ_FORTRAN(float, call->address, pointers);
  else
    *(double *)result = PJ_FORTRAN(double, call->address, pointers);
  __builtin_free(work);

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
