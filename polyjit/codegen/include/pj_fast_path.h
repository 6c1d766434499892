/* The instructions that runtime/fast_path.py assembles and runtime/fast_path.c runs, each with its operands. */
#ifndef PJ_FAST_PATH_H
#define PJ_FAST_PATH_H

#include <stdint.h>

enum {
  /* These give an object. */
  PJ_ITEM = 0,      /* owner, key */
  PJ_ATTRIBUTE = 1, /* owner, name */
  PJ_APPLY = 2,     /* function, a count, arguments */
  PJ_ARGUMENTS = 3, /* how many there must be. Gives each. */
  PJ_BOX = 4,       /* an integer that fits 64 bits */
  PJ_EMPTY = 5,     /* dtype, rank, extents */

  /* These give an integer. Where it would overflow, the call is left to Python. */
  PJ_UNBOX = 6,      /* object */
  PJ_BITS = 7,       /* a number, and whether it is passed as a double */
  PJ_EXTENT = 8,     /* array, axis */
  PJ_POLYNOMIAL = 9, /* a count, and for each term the two halves of its factor, a count, and integers */
  PJ_MINIMUM = 10,   /* two integers, as the next three have */
  PJ_MAXIMUM = 11,
  PJ_QUOTIENT = 12,
  PJ_REMAINDER = 13,
  PJ_ENTER = 14, /* a count, arrays, a count, integers. Gives the status of `pj_entry`. */

  /* The guards. */
  PJ_IS = 15,       /* two objects */
  PJ_TYPE_IS = 16,  /* object, type */
  PJ_IS_FALSE = 17, /* object */
  PJ_HAS = 18,      /* object, and the example and the function of a property */
  PJ_LENGTH = 19,   /* object, length */
  PJ_ARRAY = 20,    /* array, dtype, rank */
  PJ_SIGN = 21,     /* integer, the signs that it may have */

  PJ_COMMIT = 22,     /* From here on an exception is the caller's. */
  PJ_ON_FAILURE = 23, /* status, handler, arena. Unless the handler raises, the call is left to Python. */
  PJ_RETURN = 24,     /* object */

  /* For a function in which nothing was compiled. */
  PJ_IS_SMALL = 25, /* the class of arrays, that of ints, and the most that those among the arguments may add up to */
  PJ_PASS_ON = 26,  /* the plain function. Now and then it declines, so that Python can look for regions again. */
};
enum { PJ_NEGATIVE = 1, PJ_ZERO = 2, PJ_POSITIVE = 4 };
enum { PJ_MAX_REGISTERS = 512, PJ_MAX_OPERANDS = 128 };
enum { PJ_TINY_NANOSECONDS = 10000, PJ_UNTIMED_CALLS = 31, PJ_SAMPLING = 64 };

/* The instructions follow it. */
typedef struct {
  void *entry; /* the variant's `pj_entry`, or null if the program passes its calls on */
  void *empty; /* NumPy's `PyArray_Empty` */
  int64_t calls;
  int64_t nanoseconds;
  int64_t untimed; /* calls to come */
  int64_t each;    /* the nanoseconds that each of them counts for */
  int64_t offered; /* the calls that got as far as `PJ_PASS_ON` */
} pj_fast_header;

#endif
