/* The first library that a toolchain builds, which stays loaded. It is our handle on the OpenMP runtime and the way
   back into Python. It loads only if OpenMP and libmvec really work where the flags ask for them. */

/* Other functions are declared here, because each system header costs more than all the rest. */
#include <stdint.h>

/* Its time goes into the functions that it calls, and the very first call waits for this file. */
#ifndef __clang__
#pragma GCC optimize("O0")
#endif

#ifdef _OPENMP
int omp_get_thread_num(void);
int omp_get_max_threads(void);
int omp_pause_resource_all(int kind);
enum { omp_pause_soft = 1 };
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));

/* Never called. It needs the same entry points as a kernel does. */
void pj_parallel(int *out, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    out[i] = omp_get_thread_num();
}

int pj_threads(void) { return omp_get_max_threads(); }

/* A soft pause keeps settings such as the thread count. */
static void stop_threads(void) { omp_pause_resource_all(omp_pause_soft); }

/* A child has none of the pool's threads, and libgomp would wait for them for ever. So they are stopped before any
   fork, whether from Python or from C, and both sides start a new pool at their next parallel loop. */
void pj_stop_threads_at_fork(void) { pthread_atfork(stop_threads, 0, 0); }
#endif

#ifdef PJ_LIBMVEC
#ifdef __aarch64__
#define VECTOR_SIN _ZGVnN2v_sin
#else
#define VECTOR_SIN _ZGVbN2v_sin
#endif

typedef double pair __attribute__((vector_size(16)));
pair VECTOR_SIN(pair);

pair pj_vector_sin(pair x) { return VECTOR_SIN(x); }
#endif

/* The way back into Python. A callback of cffi's needs memory that is made executable, which a process may be denied.
   One of ctypes' prints and drops the exception that a signal handler raises as the function is entered. */

typedef struct PyObject PyObject;

static PyObject *serve, *this_thread;

/* callback.py fills these in, so that the library need not be linked with Python. */
int (*pj_PyGILState_Ensure)(void);
void (*pj_PyGILState_Release)(int state);
PyObject *(*pj_PyObject_CallFunction)(PyObject *function, const char *format, ...);
int (*pj_PyObject_SetAttrString)(PyObject *object, const char *name, PyObject *value);
void (*pj_PyErr_Fetch)(PyObject **type, PyObject **error, PyObject **traceback);
void (*pj_PyErr_NormalizeException)(PyObject **type, PyObject **error, PyObject **traceback);
int (*pj_PyException_SetTraceback)(PyObject *error, PyObject *traceback);
void (*pj_Py_DecRef)(PyObject *object);
PyObject *(*pj_PyList_New)(intptr_t length);
int (*pj_PyList_SetItem)(PyObject *list, intptr_t position, PyObject *item);

/* The entries of NumPy's table of C functions that we use, and the flags of an aligned, writeable array in C order. */
enum { ARRAY_TYPE = 2, DESCR_FROM_TYPE = 45, NEW_FROM_DESCR = 94, C_ARRAY = 0x501 };
typedef PyObject *descr_from_type(int number);
typedef PyObject *new_from_descr(void *type, PyObject *dtype, int rank, const int64_t *extents, const int64_t *strides,
                                 void *data, int flags, PyObject *parent);
static void *const *numpy;

void pj_connect(PyObject *function, PyObject *local, void *const *table) {
  serve = function, this_thread = local, numpy = table;
}

/* A list of ndarrays over the memory of a call's arrays. Made in Python, each would take two microseconds.
   `layout` has their count, and then for each the number of its dtype, its rank and its extents. */
static PyObject *views(void *const *arrays, const int64_t *layout) {
  int64_t count = layout ? *layout++ : 0;
  PyObject *list = pj_PyList_New(count);
  for (int64_t k = 0; list && k < count; k++, layout += 2 + layout[1]) {
    PyObject *dtype = ((descr_from_type *)numpy[DESCR_FROM_TYPE])(layout[0]);
    new_from_descr *new_array = (new_from_descr *)numpy[NEW_FROM_DESCR];
    PyObject *view = new_array(numpy[ARRAY_TYPE], dtype, layout[1], layout + 2, 0, arrays[k], C_ARRAY, 0);
    if (!view) {
      pj_Py_DecRef(list);
      return 0;
    }
    pj_PyList_SetItem(list, k, view);
  }
  return list;
}

/* Calls `serve`. If that raises, it leaves the exception in `this_thread.error` and returns 1. */
int pj_call_python(void *arena, int routine, void **arrays, const int64_t *layout) {
  int state = pj_PyGILState_Ensure();
  PyObject *result = pj_PyObject_CallFunction(serve, "niN", (intptr_t)arena, routine, views(arrays, layout));
  if (!result) {
    PyObject *type, *error, *traceback;
    pj_PyErr_Fetch(&type, &error, &traceback);
    pj_PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
      pj_PyException_SetTraceback(error, traceback);
    pj_PyObject_SetAttrString(this_thread, "error", error);
    pj_Py_DecRef(type), pj_Py_DecRef(error), pj_Py_DecRef(traceback);
  }
  pj_Py_DecRef(result);
  pj_PyGILState_Release(state);
  return !result;
}
