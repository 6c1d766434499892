/* Zeroes a large array as calloc does: by leaving its pages to the system, which provides each when it is first used. */
#ifndef PJ_PAGES_H
#define PJ_PAGES_H

#include <sys/mman.h>
#include <unistd.h>

#include "pj_runtime.h"

#if defined(__linux__) && defined(MADV_FREE)

static PJ_NOINLINE bool pj_drop_pages(char *start, int64_t bytes) {
  enum { SAMPLES = 8 };
  int64_t page = sysconf(_SC_PAGESIZE), before = -(uintptr_t)start % page, pages = (bytes - before) / page;
  char *first = start + before;
  if (pages < SAMPLES) return false;
  /* Filling memory that is in use already costs less than faulting it in again. */
  int resident = 0;
  for (int k = 0; k < SAMPLES; k++) {
    unsigned char state;
    resident += mincore(first + pages * (2 * k + 1) / (2 * SAMPLES) * page, page, &state) || state & 1;
  }
  /* Only private anonymous memory comes back as zeros, and MADV_FREE refuses every other kind. */
  if (2 * resident >= SAMPLES || madvise(first, pages * page, MADV_FREE) || madvise(first, pages * page, MADV_DONTNEED))
    return false;
  __builtin_memset(start, 0, before);
  __builtin_memset(first + pages * page, 0, bytes - before - pages * page);
  return true;
}

#else
#define pj_drop_pages(start, bytes) false
#endif

/* Gives 0 if it has done nothing, and the array must be filled. Past a core's own cache, memset is quicker than one
   thread's stores, since it does not read the lines that it overwrites. */
static inline int64_t pj_zero_pages(void *start, int64_t bytes, int64_t least) {
  if (bytes >= least && pj_drop_pages(start, bytes)) return true;
  if (bytes < least / 4 || pj_threads() > 1) return false;
  __builtin_memset(start, 0, bytes);
  return true;
}

#endif
