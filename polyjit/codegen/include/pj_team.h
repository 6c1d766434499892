/* The threads that run the parts of a loop, and whether they have been worth it.

   A parallel region ends when its last thread does. If that thread is asleep, or has to wait for a core that another
   process or NumPy's BLAS holds, a region of 20 microseconds may take 4 milliseconds. So each region is timed. What it
   gained is the time that its threads spent on their parts, less the time that it took. Once a program's regions
   have lost more than they gained, the calling thread runs them alone for a multiple of that loss, and then tries
   again. The parts stay the same, and so do the bits of the results. */
#ifndef PJ_TEAM_H
#define PJ_TEAM_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _OPENMP
/* Declared here, because each system header costs compile time. */
int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
double omp_get_wtime(void);

static inline int64_t pj_threads(void) { return omp_get_max_threads(); }
static inline int64_t pj_members(void) { return omp_get_num_threads(); }
static inline int64_t pj_member(void) { return omp_get_thread_num(); }
static inline int64_t pj_nanoseconds(void) { return (int64_t)(omp_get_wtime() * 1e9); }
#else
static inline int64_t pj_threads(void) { return 1; }
static inline int64_t pj_members(void) { return 1; }
static inline int64_t pj_member(void) { return 0; }
static inline int64_t pj_nanoseconds(void) { return 0; }
#endif

/* Which thread this is. One part runs outside any parallel region of ours, but perhaps inside the caller's. */
static inline int64_t pj_thread(int64_t parts) { return parts > 1 ? pj_member() : 0; }

enum {                       /* in nanoseconds */
  PJ_MOST_CREDIT = 5000000,  /* of past gains, which pay for the odd delay on a quiet machine */
  PJ_MOST_DEBT = 1000000,    /* enough to start the threads, or to wake them a few times */
  PJ_MOST_LOSS = 20000000,   /* of one region: a longer delay is a stopped process, and says nothing of the next */
};
enum { PJ_PENALTY = 12 }; /* the time alone for each unit of loss, so trying again adds at most a twelfth */

typedef struct {
  int64_t balance; /* gains less losses */
  int64_t alone;   /* how much more work the calling thread is to do by itself */
} pj_account;

/* Weak, so that the files of a program that is built in pieces share it. */
_Thread_local __attribute__((weak, visibility("hidden"))) pj_account pj_own_account;

typedef struct {
  int64_t parts, threads;
  int64_t size;     /* the threads to ask for in this round; 0 before the first */
  int64_t first;    /* the first part of this round */
  int64_t began;    /* this round, by the clock */
  int64_t deadline; /* when working alone ends, or 0 */
  int64_t taken;    /* how often a thread has asked for another part, so how many parts have run */
  int64_t finished; /* threads */
  int64_t busy;     /* the sum of each thread's end less its start, both counted from `began` */
} pj_team;

static inline void pj_settle(pj_account *account, const pj_team *team, int64_t elapsed) {
  if (team->deadline) {
    account->alone -= elapsed;
  } else if (team->finished > 1) {
    int64_t gain = team->busy - elapsed;
    account->balance += gain > -PJ_MOST_LOSS ? gain : -PJ_MOST_LOSS;
    if (account->balance > PJ_MOST_CREDIT)
      account->balance = PJ_MOST_CREDIT;
    if (account->balance < -PJ_MOST_DEBT)
      *account = (pj_account){.alone = -account->balance * PJ_PENALTY};
  }
}

/* Ends a round, and says whether parts are left for another. Each round is a parallel region of `team->size` threads.
   There is a second only where the time alone runs out in the first. */
static __attribute__((noinline, unused)) bool pj_next_round(pj_team *team) {
  pj_account *account = &pj_own_account;
  int64_t now = pj_nanoseconds(), first = team->first + team->taken;
  if (team->size)
    pj_settle(account, team, now - team->began);
  int64_t left = team->parts - first, is_alone = account->alone > 0;
  *team = (pj_team){team->parts, team->threads, .size = is_alone ? 1 : left < team->threads ? left : team->threads,
                    .first = first, .began = now, .deadline = is_alone ? now + account->alone : 0};
  return left > 0;
}

/* A thread begins with the part of its own number, whose data its cache may still hold. */
static inline int64_t pj_first_part(pj_team *team) {
  __atomic_fetch_sub(&team->busy, pj_nanoseconds() - team->began, __ATOMIC_RELAXED);
  return team->first + pj_member();
}

/* The rest go to the quickest. This gives `team->parts` when the thread has finished. */
static __attribute__((noinline, unused)) int64_t pj_next_part(pj_team *team) {
  int64_t part = team->first + pj_members() + __atomic_fetch_add(&team->taken, 1, __ATOMIC_RELAXED);
  if (part < team->parts && !(team->deadline && pj_nanoseconds() >= team->deadline))
    return part;
  __atomic_fetch_add(&team->busy, pj_nanoseconds() - team->began, __ATOMIC_RELAXED);
  __atomic_fetch_add(&team->finished, 1, __ATOMIC_RELAXED);
  return team->parts;
}

#endif
