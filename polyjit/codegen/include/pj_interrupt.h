/* Lets Ctrl-C stop a long loop. Only the thread that called can run Python's handlers; the others follow it. */
#ifndef PJ_INTERRUPT_H
#define PJ_INTERRUPT_H

#include <time.h>

#include "pj_runtime.h"

enum {
  PJ_FUEL = 1 << 22, /* operations between two looks at the clock */
  PJ_POLL_MS = 100,  /* between two visits to Python, which may have to wait for the GIL */
};

static inline int64_t pj_milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static PJ_NOINLINE __attribute__((cold)) int pj_interrupted(pj_arena *arena) {
  if (arena->python && pj_member() == 0) {
    int64_t now = pj_milliseconds();
    bool due = arena->next_poll && now >= arena->next_poll;
    if (due || !arena->next_poll)
      arena->next_poll = now + PJ_POLL_MS;
    if (due && __atomic_load_n(&arena->failed, __ATOMIC_RELAXED) != PJ_RAISED &&
        arena->python(arena, PJ_POLL, NULL, NULL))
      pj_fail(arena, PJ_RAISED, 0, 0);
  }
  return !pj_begin_part(arena, pj_part);
}

/* Accounts for some work, and says whether to give up: on a signal, or because an earlier part has failed. */
static inline bool pj_poll(pj_arena *arena, int64_t *fuel, int64_t work) {
  if (__builtin_expect((*fuel -= work) > 0, 1))
    return false;
  *fuel = PJ_FUEL;
  return pj_interrupted(arena);
}

/* Ends a thread's share of a loop that may never end. The calling thread goes on polling for the others. */
static PJ_NOINLINE void pj_join(pj_arena *arena, pj_team *team) {
  int64_t members = pj_member() == 0 ? pj_members() : 0;
  for (int64_t spins = 0; __atomic_load_n(&team->finished, __ATOMIC_RELAXED) < members; spins++)
    if (spins > PJ_FUEL) {
      nanosleep(&(struct timespec){0, 100000}, NULL);
      pj_interrupted(arena);
    }
}

#endif
