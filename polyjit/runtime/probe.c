/* The first library that a toolchain builds. It loads only if OpenMP and libmvec really work where
   the flags ask for them, and it stays loaded as our handle on the OpenMP runtime. */

#ifdef _OPENMP
/* Declared here, because <omp.h> costs more than all the rest. */
int omp_get_thread_num(void);
int omp_get_max_threads(void);
int omp_pause_resource_all(int kind);
enum { omp_pause_soft = 1 };

/* Never called. It needs the same entry points as a kernel does. */
void pj_parallel(int *out, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    out[i] = omp_get_thread_num();
}

int pj_threads(void) { return omp_get_max_threads(); }

/* A soft pause keeps settings such as the thread count. */
void pj_stop_threads(void) { omp_pause_resource_all(omp_pause_soft); }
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
