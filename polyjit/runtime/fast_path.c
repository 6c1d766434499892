/* Runs the calls of a hot function without Python's interpreter: the guards, the new outputs, the entry, the result.

   fast_path.py assembles a program for each variant, and this interprets them. An instruction is its code and then its
   operands, a word each. One that gives an object or an integer puts it in the next register of that kind. An operand
   that names an object is a register, or if negative a constant. */
#include <time.h>

#include "pj_fast_path.h"
#include "pj_numpy.h"

/* From Python's stable ABI, whose headers need not be installed. */
typedef const pj_array object; /* of which only an array has the fields after the first */
typedef struct {
  const char *name;
  object *(*function)(object *, object *, object *);
  int flags;
  const char *doc;
} PyMethodDef;
enum { METH_VARARGS = 1, METH_KEYWORDS = 2, Py_NE = 3 };
extern object *PyExc_Exception;
void Py_IncRef(object *), Py_DecRef(object *), PyErr_Clear(void), *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
object *PyErr_Occurred(void), *PyLong_FromLongLong(long long);
object *PyObject_GetItem(object *, object *), *PyObject_GetAttr(object *, object *);
object *PyObject_Call(object *, object *, object *), *PyObject_Vectorcall(object *, object **, size_t, object *);
object *PyCFunction_NewEx(PyMethodDef *, object *, object *);
int PyErr_ExceptionMatches(object *), PyObject_IsTrue(object *), PyObject_RichCompareBool(object *, object *, int);
int PyDict_Next(object *, intptr_t *, object **, object **);
intptr_t PyObject_Size(object *);
long long PyLong_AsLongLong(object *);
unsigned long long PyLong_AsUnsignedLongLongMask(object *);
double PyFloat_AsDouble(object *), PyLong_AsDouble(object *);

/* Wide enough for a guard that compares a size with 2**64. */
typedef __int128 wide;

typedef union {
  uint64_t integer;
  double real;
} number;

/* The header of every object ends in its type, and a tuple's length comes next. */
static object *type_of(object *any) { return ((object *const *)&any->data)[-1]; }
static intptr_t length_of(object *tuple) { return (intptr_t)tuple->data; }

static bool fits(wide value) { return value == (int64_t)value; }

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

/* Reading the clock shows in a tiny call, so one of those that is timed stands for the next few. */
static void record(pj_fast_header *header, int64_t began) {
  if (began) {
    header->each = now() - began;
    header->untimed = header->each < PJ_TINY_NANOSECONDS ? PJ_UNTIMED_CALLS : 0;
  } else {
    header->untimed--;
  }
  header->calls++;
  header->nanoseconds += header->each;
}

/* The elements of an array, or the value of an int. */
static double bulk_of(object *value, object *array_class, object *int_class) {
  double bulk = type_of(value) == int_class ? PyLong_AsDouble(value) : type_of(value) == array_class;
  for (int axis = 0; type_of(value) == array_class && axis < value->ndim; axis++)
    bulk *= value->shape[axis];
  return bulk;
}

#define OBJECT(k) ((k) < 0 ? constants[~(k)] : objects[k])
#define NEXT_OBJECT (next++, OBJECT(next[-1]))
#define NEXT_INTEGER integers[*next++]
#define REQUIRE(condition)                                                                                             \
  if (!(condition))                                                                                                    \
  goto leave
#define GIVE(made) REQUIRE((objects[given++] = *owned = (made)) && ++owned)

/* Gives the result. Otherwise an exception is set, or the call is not this variant's and nothing was done. */
static PJ_NOINLINE object *run(const pj_tuple *program, object *args, object *kwargs) {
  pj_fast_header *header = program->items[0]->data;
  object *const *constants = program->items + 1;
  const int64_t *next = (const int64_t *)(header + 1);
  object *objects[PJ_MAX_REGISTERS], *references[PJ_MAX_REGISTERS], **owned = references, *result = NULL;
  wide integers[PJ_MAX_REGISTERS], *integer = integers;
  int64_t given = 2;
  bool is_committed = false;
  objects[0] = args, objects[1] = kwargs;

  for (;;) {
    int64_t code = *next++;
    switch (code) {
    case PJ_ITEM:
    case PJ_ATTRIBUTE: {
      object *owner = NEXT_OBJECT, *key = NEXT_OBJECT;
      GIVE(code == PJ_ITEM ? PyObject_GetItem(owner, key) : PyObject_GetAttr(owner, key));
      break;
    }
    case PJ_APPLY: {
      object *function = NEXT_OBJECT, *operands[PJ_MAX_OPERANDS];
      int64_t count = *next++;
      for (int64_t k = 0; k < count; k++)
        operands[k] = NEXT_OBJECT;
      GIVE(PyObject_Vectorcall(function, operands, count, NULL));
      break;
    }
    case PJ_ARGUMENTS:
      REQUIRE(length_of(args) == *next++);
      for (intptr_t k = 0; k < length_of(args); k++)
        objects[given++] = ((const pj_tuple *)args)->items[k];
      break;
    case PJ_BOX:
      GIVE(PyLong_FromLongLong(NEXT_INTEGER));
      break;
    case PJ_EMPTY: {
      object *dtype = NEXT_OBJECT;
      intptr_t shape[PJ_MAX_OPERANDS], rank = *next++;
      for (int axis = 0; axis < rank; axis++) {
        wide extent = NEXT_INTEGER;
        REQUIRE(fits(extent));
        shape[axis] = extent;
      }
      Py_IncRef(dtype);
      GIVE(((object * (*)(int, const intptr_t *, object *, int)) header->empty)(rank, shape, dtype, 0));
      break;
    }

    case PJ_UNBOX:
      REQUIRE((*integer++ = PyLong_AsLongLong(NEXT_OBJECT)) != -1 || !PyErr_Occurred());
      break;
    case PJ_EXTENT: {
      object *array = NEXT_OBJECT;
      *integer++ = array->shape[*next++];
      break;
    }
    case PJ_POLYNOMIAL: {
      wide sum = 0;
      for (int64_t terms = *next++; terms > 0; terms--) {
        wide term = next[0] * ((wide)1 << 64) + (uint64_t)next[1];
        next += 2;
        for (int64_t atoms = *next++; atoms > 0; atoms--) {
          wide atom = NEXT_INTEGER;
          REQUIRE(fits(term) && fits(atom));
          term = (wide)(int64_t)term * (int64_t)atom;
        }
        REQUIRE(!__builtin_add_overflow(sum, term, &sum));
      }
      *integer++ = sum;
      break;
    }
    case PJ_MINIMUM:
    case PJ_MAXIMUM: {
      wide a = NEXT_INTEGER, b = NEXT_INTEGER;
      *integer++ = (a < b) == (code == PJ_MINIMUM) ? a : b;
      break;
    }
    case PJ_QUOTIENT:
    case PJ_REMAINDER: {
      wide a = NEXT_INTEGER, b = NEXT_INTEGER;
      REQUIRE(fits(a) && fits(b) && a != INT64_MIN);
      *integer++ = code == PJ_QUOTIENT ? pj_div(a, b) : pj_mod(a, b);
      break;
    }

    case PJ_IS:
    case PJ_TYPE_IS: {
      object *subject = NEXT_OBJECT, *expected = NEXT_OBJECT;
      REQUIRE((code == PJ_IS ? subject : type_of(subject)) == expected);
      break;
    }
    case PJ_IS_FALSE:
      REQUIRE(PyObject_IsTrue(NEXT_OBJECT) == 0);
      break;
    case PJ_HAS: {
      object *subject = NEXT_OBJECT, *example = NEXT_OBJECT, *holds = NEXT_OBJECT;
      if (subject != example) {
        object *answer = PyObject_Vectorcall(holds, &subject, 1, NULL);
        bool has = answer && PyObject_IsTrue(answer) == 1;
        Py_DecRef(answer);
        REQUIRE(has);
      }
      break;
    }
    case PJ_LENGTH: {
      object *subject = NEXT_OBJECT;
      REQUIRE(PyObject_Size(subject) == *next++);
      break;
    }
    case PJ_ARRAY: {
      object *array = NEXT_OBJECT, *dtype = NEXT_OBJECT;
      REQUIRE(array->ndim == *next++ &&
              (array->dtype == dtype || !PyObject_RichCompareBool(array->dtype, dtype, Py_NE)));
      break;
    }
    case PJ_SIGN: {
      wide value = NEXT_INTEGER;
      REQUIRE(*next++ & (value < 0 ? PJ_NEGATIVE : value == 0 ? PJ_ZERO : PJ_POSITIVE));
      break;
    }

    case PJ_COMMIT:
      is_committed = true;
      break;
    case PJ_ENTER: {
      struct {
        char object[PJ_TUPLE_BYTES];
        object *items[PJ_MAX_OPERANDS];
      } arrays;
      number numbers[PJ_MAX_OPERANDS];
      for (int64_t k = 0, count = *next++; k < count; k++)
        arrays.items[k] = NEXT_OBJECT;
      for (int64_t k = 0, count = *next++; k < count; k++)
        numbers[k].integer = NEXT_INTEGER;
      void *thread = PyEval_SaveThread();
      *integer++ = ((int (*)(const void *, const void *))header->entry)(&arrays, numbers);
      PyEval_RestoreThread(thread);
      break;
    }
    case PJ_BITS: {
      object *subject = NEXT_OBJECT;
      number word = *next++ ? (number){.real = PyFloat_AsDouble(subject)}
                            : (number){.integer = PyLong_AsUnsignedLongLongMask(subject)};
      REQUIRE((word.real != -1 && word.integer != UINT64_MAX) || !PyErr_Occurred());
      *integer++ = word.integer;
      break;
    }
    case PJ_ON_FAILURE: {
      wide status = NEXT_INTEGER;
      object *handler = NEXT_OBJECT, *arena = NEXT_OBJECT;
      if (status) {
        GIVE(PyLong_FromLongLong(status));
        object *operands[] = {owned[-1], arena};
        GIVE(PyObject_Vectorcall(handler, operands, 2, NULL));
        goto leave;
      }
      break;
    }
    case PJ_RETURN:
      Py_IncRef(result = NEXT_OBJECT);
      goto leave;

    case PJ_IS_SMALL: {
      object *array_class = NEXT_OBJECT, *int_class = NEXT_OBJECT, *key, *value;
      double bulk = 0;
      for (intptr_t k = 0; k < length_of(args); k++)
        bulk += bulk_of(((const pj_tuple *)args)->items[k], array_class, int_class);
      for (intptr_t position = 0; PyDict_Next(kwargs, &position, &key, &value);)
        bulk += bulk_of(value, array_class, int_class);
      REQUIRE(!PyErr_Occurred() && bulk <= (int64_t)NEXT_INTEGER);
      break;
    }
    case PJ_PASS_ON:
      REQUIRE(++header->offered % PJ_SAMPLING);
      Py_IncRef(result = NEXT_OBJECT);
      goto leave;
    }
  }

leave:
  /* A guard follows paths that may be gone, and computes what may raise. */
  if (!result && !is_committed && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
    PyErr_Clear();
  while (owned > references)
    Py_DecRef(*--owned);
  return result;
}

/* `self` holds the function for the calls that no program takes, the dict for no keywords, and the programs. */
static object *call(object *self, object *args, object *kwargs) {
  object *const *items = ((const pj_tuple *)self)->items, *result = NULL;
  object *keywords = kwargs && PyObject_Size(kwargs) ? kwargs : items[1];
  for (intptr_t k = 2; k < length_of(self); k++) {
    const pj_tuple *program = (const pj_tuple *)items[k];
    pj_fast_header *header = program->items[0]->data;
    int64_t began = header->untimed > 0 ? 0 : now();
    if (!(result = run(program, args, keywords))) {
      if (PyErr_Occurred())
        return NULL;
      continue;
    }
    if (!header->entry) { /* here, where a recursion does not hold the registers of `run` on the stack */
      object *function = result;
      result = PyObject_Call(function, args, kwargs);
      Py_DecRef(function);
    }
    record(header, began);
    return result;
  }
  return PyObject_Call(items[0], args, kwargs);
}

object *pj_fast_function(object *self) {
  static PyMethodDef definition = {"call", call, METH_VARARGS | METH_KEYWORDS, NULL};
  return PyCFunction_NewEx(&definition, self, NULL);
}
