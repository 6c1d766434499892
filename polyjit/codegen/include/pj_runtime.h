/* What generated programs need besides arithmetic: index helpers, sharing out loops, and the arena. */
#ifndef PJ_RUNTIME_H
#define PJ_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pj_team.h"

/* Declared here, because each system header costs compile time. */
void *aligned_alloc(size_t alignment, size_t bytes);
void *realloc(void *memory, size_t bytes);
void free(void *memory);

#define PJ_NOINLINE __attribute__((noinline, unused))

/* For long code that runs once in a call, and would take seconds to optimise. */
#ifdef __clang__
#define PJ_ONCE __attribute__((optnone, noinline))
#else
#define PJ_ONCE __attribute__((optimize("O0", "wrapv", "no-strict-aliasing", "fp-contract=off")))
#endif

/* For a function that works out sizes, and leaves its hot loops to others. More effort would gain nothing. Without
   the last option GCC would not clear the upper halves of the vector registers. */
#ifdef __clang__
#define PJ_LIGHT
#else
#define PJ_LIGHT                                                                                    \
  __attribute__((optimize("O1", "wrapv", "no-strict-aliasing", "fp-contract=off", "no-math-errno", \
                          "no-tree-sink", "no-delete-null-pointer-checks", "caller-saves",         \
                          "align-loops", "expensive-optimizations")))
#endif

#define PJ_BITCAST(TO, FROM, value) (((union { FROM from; TO to; }){value}).to)

/* A program returns one of these, or the number of the check that failed, from 1. */
enum { PJ_OK = 0, PJ_MISMATCH = -1, PJ_NO_MEMORY = -2, PJ_RAISED = 1 << 30 };

/* Indices and sizes, rounding down as Python does. Only an empty array divides by zero. */

static inline int64_t pj_imin(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t pj_imax(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t pj_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return a * b;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t pj_mod(int64_t a, int64_t b) { return b ? a - pj_div(a, b) * b : 0; }

/* Where the whole steps of a loop end, and its remainder begins. */
static inline int64_t pj_rest(int64_t start, int64_t stop, int64_t step) {
  return start + pj_imax(stop - start, 0) / step * step;
}

/* Asks for the start of a row. The processor follows a longer one by itself. */
static inline void pj_prefetch(const void *row, int64_t bytes) {
  for (int64_t offset = 0; offset < pj_imin(bytes, 1024); offset += 64)
    __builtin_prefetch((const void *)((uintptr_t)row + offset));
}

/* The same in a loop that makes a call anyway. Each inlined copy would take as long to compile as a small kernel. */
static PJ_NOINLINE void pj_prefetch_apart(const void *row, int64_t bytes) {
  __asm__ volatile(""); /* or GCC finds that it has no effect, and drops the call */
  pj_prefetch(row, bytes);
}

#define pj_rarely(condition) __builtin_expect(condition, 0)

/* Sharing out loops. */

/* These run once for each loop or part, and every inlined copy would cost more to compile than it saves. */
#define PJ_PLANNER static __attribute__((noinline, const, unused))

static inline int64_t pj_parts(int64_t worthwhile, int64_t most) {
  return pj_imax(pj_imin(worthwhile, most), 1);
}

/* A power of two, which the usual numbers of threads share evenly. */
static inline int64_t pj_reduction_parts(int64_t worthwhile, int64_t most) {
  return (int64_t)1 << (63 - __builtin_clzll(pj_parts(worthwhile, most)));
}

/* How many of `parts` a loop takes: all if it is long, else as many as divide it evenly. */
PJ_PLANNER int64_t pj_even_parts(int64_t trips, int64_t parts) {
  if (parts == 1 || trips >= 8 * parts || trips < 1)
    return parts;
  while (trips) {
    int64_t rest = parts % trips;
    parts = trips;
    trips = rest;
  }
  return parts;
}

/* Where a part of a loop begins: at a multiple of `grain`, unless that is the end. */
PJ_PLANNER int64_t pj_boundary(int64_t trips, int64_t part, int64_t parts, int64_t grain) {
  if (part == 0 || trips < 0)
    return 0;
  if (part == parts)
    return trips;
  return (trips / parts * part + trips % parts * part / parts) / grain * grain;
}

/* Blocks of at most `longest` elements, in a number that `ways` threads share evenly. */
PJ_PLANNER int64_t pj_blocks(int64_t length, int64_t longest, int64_t ways) {
  return pj_imin((length + longest * ways - 1) / (longest * ways) * ways, length);
}

/* The same, but what fits one block is not divided. */
static inline int64_t pj_strips(int64_t length, int64_t longest, int64_t ways) {
  return length <= longest ? length > 0 : pj_blocks(length, longest, ways);
}

/* How many ways are left to share an inner loop, once `trips` iterations around it have been shared. */
static inline int64_t pj_ways_left(int64_t trips, int64_t threads) { return threads / pj_even_parts(trips, threads); }

/* Into how many blocks a contraction's columns are cut, the rows being cut for the ways that are left. Each block of
   columns packs all the rows and each block of rows all the columns, and this packs the least. */
PJ_PLANNER int64_t pj_column_blocks(int64_t rows, int64_t most_rows, int64_t columns, int64_t most_columns,
                                    int64_t ways) {
  int64_t best = 0, least = INT64_MAX;
  if (ways == 1)
    return pj_blocks(columns, most_columns, 1);
  for (int64_t share = 1; share <= ways; share++) {
    int64_t blocks = pj_blocks(columns, most_columns, share);
    int64_t packed = blocks * rows + pj_blocks(rows, most_rows, pj_ways_left(blocks, ways)) * columns;
    if (packed < least)
      best = blocks, least = packed;
  }
  return best;
}

/* Which part updates this row of a scatter's target. Neighbours go together, as they may share cache lines. */
static inline int64_t pj_owner(int64_t row, int64_t parts) {
  return (int64_t)((uint64_t)(uint32_t)((uint64_t)row / 4 * 2654435761u) * (uint64_t)parts >> 32);
}

/* The least multiple of `step` with which that many strips cover `length`. */
PJ_PLANNER int64_t pj_strip_width(int64_t length, int64_t strips, int64_t step) {
  return strips > 0 ? (length + strips * step - 1) / (strips * step) * step : 0;
}

/* The arena. Python reads its layout and these constants from here, through ir/abi.py. */

enum {
  PJ_ALIGNMENT = 64,
  PJ_MAX_VALUES = 12, /* integers that a failing check can report */
  PJ_POLL = -1,       /* in the place of a routine's number: run Python's signal handlers */
  PJ_NOT_BEGUN = -1,
  PJ_LARGE = 1 << 22, /* bytes that an arena gives back... */
  PJ_PATIENCE = 64,   /* ...after this many calls that needed under a quarter of them */
};
#define PJ_TOO_LARGE ((int64_t)1 << 52)

typedef struct {
  char *memory;
  int64_t bytes;
} pj_block;

typedef struct pj_arena {
  int64_t failed;    /* set by the first check that fails in a call */
  int64_t values[PJ_MAX_VALUES]; /* for its exception */
  int64_t bytes;     /* in all blocks */
  int64_t wanted;    /* by the last call; PJ_NOT_BEGUN if that could not have block 0 */
  int64_t idle;      /* calls in a row that left most of it unused */
  pj_block scratch;  /* block 0, for the temporaries whose size is known on entry */
  pj_block *blocks;  /* by number, from 1: one for each array whose size comes from data */
  int64_t count;     /* of entries in that table */
  /* Runs a library routine, or PJ_POLL. Nonzero if that raised. May be NULL. resident.c explains `layout`. */
  int (*python)(struct pj_arena *arena, int routine, void **arrays, const int64_t *layout);
  int64_t next_poll; /* in milliseconds */
  int64_t part;      /* in which the check failed */
  int64_t locked;    /* while a failure is recorded */
} pj_arena;

/* A product of sizes that stops where no allocation could succeed, and so cannot wrap. */
static inline int64_t pj_times(int64_t a, int64_t b) {
  int64_t product;
  if (a <= 0 || b <= 0)
    return 0;
  return __builtin_mul_overflow(a, b, &product) ? PJ_TOO_LARGE : pj_imin(product, PJ_TOO_LARGE);
}

/* The next aligned offset after `bytes` at `start`. */
static inline int64_t pj_after(int64_t start, int64_t bytes) {
  return pj_imin(start + (bytes + PJ_ALIGNMENT - 1) / PJ_ALIGNMENT * PJ_ALIGNMENT, PJ_TOO_LARGE);
}

/* Under AddressSanitizer: opens a temporary, and closes the padding after it. */
void __asan_poison_memory_region(const volatile void *start, size_t bytes);
void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);
static inline void pj_fence(void *start, int64_t bytes) {
  __asan_unpoison_memory_region(start, bytes);
  __asan_poison_memory_region((char *)start + bytes, pj_after(0, bytes) - bytes);
}

static inline void pj_release(pj_arena *arena, pj_block *block) {
  free(block->memory);
  arena->bytes -= block->bytes;
  *block = (pj_block){0};
}

static PJ_NOINLINE void pj_release_all(pj_arena *arena) {
  pj_release(arena, &arena->scratch);
  while (arena->count)
    pj_release(arena, &arena->blocks[--arena->count]);
  free(arena->blocks);
  arena->blocks = NULL;
}

static PJ_NOINLINE bool pj_add_blocks(pj_arena *arena, int64_t count) {
  pj_block *table = realloc(arena->blocks, count * sizeof *table);
  if (!table)
    return false;
  for (arena->blocks = table; arena->count < count; arena->count++)
    table[arena->count] = (pj_block){0};
  return true;
}

static PJ_NOINLINE void pj_replace(pj_arena *arena, pj_block *block, int64_t bytes) {
  if (block != &arena->scratch) /* a size that creeps up in a loop then costs few allocations */
    bytes = pj_imax(bytes, pj_after(0, block->bytes + block->bytes / 4));
  pj_release(arena, block);
  if (bytes < PJ_TOO_LARGE && (block->memory = aligned_alloc(PJ_ALIGNMENT, bytes)))
    arena->bytes += block->bytes = bytes;
}

/* A block with at least this many bytes of undefined contents, or NULL. */
static inline void *pj_reserve(pj_arena *arena, int number, int64_t bytes) {
  if (number && number >= arena->count && !pj_add_blocks(arena, 2 * number))
    return NULL;
  pj_block *block = number ? &arena->blocks[number] : &arena->scratch;
  bytes = pj_after(0, pj_imax(bytes, 1));
  if (bytes > block->bytes)
    pj_replace(arena, block, bytes);
  arena->wanted = number || block->memory ? pj_imax(arena->wanted, bytes) : PJ_NOT_BEGUN;
  return block->memory;
}

/* Asks for huge pages behind a large block, as NumPy does. The advice covers every page that the block touches, since
   a part would split its mapping, which `realloc` could then no longer move without a copy. */
static inline void *pj_with_huge_pages(char *memory, int64_t bytes) {
#ifdef __linux__
  extern int madvise(void *start, size_t bytes, int advice), getpagesize(void);
  enum { HUGE_PAGES = 14 }; /* MADV_HUGEPAGE */
  if (memory && bytes >= PJ_LARGE) {
    uintptr_t before = (uintptr_t)memory % getpagesize();
    madvise((void *)((uintptr_t)memory - before), bytes + before, HUGE_PAGES);
  }
#endif
  return memory;
}

/* `pj_reserve` for a result. A large one is handed to the caller with its block, so each call touches new pages. */
static PJ_NOINLINE void *pj_reserve_result(pj_arena *arena, int number, int64_t bytes) {
  return pj_with_huge_pages(pj_reserve(arena, number, bytes), bytes);
}

/* The capacity of a growable buffer that needs more rows than it has. */
static inline int64_t pj_doubled(int64_t capacity, int64_t rows) { return pj_imax(rows, 2 * capacity); }

/* A block that was reserved, with its contents and at least this many bytes. On NULL the arena still owns it. */
static PJ_NOINLINE void *pj_enlarge(pj_arena *arena, int number, int64_t bytes) {
  pj_block *block = &arena->blocks[number];
  bytes = pj_after(0, bytes);
  if (bytes > block->bytes) {
    char *moved = bytes < PJ_TOO_LARGE ? realloc(block->memory, bytes) : NULL;
    if (!moved)
      return NULL;
    arena->bytes += bytes - block->bytes;
    *block = (pj_block){pj_with_huge_pages(moved, bytes), bytes}; /* containers are read at random */
  }
  arena->wanted = pj_imax(arena->wanted, bytes);
  return block->memory;
}

static PJ_NOINLINE void pj_trim(pj_arena *arena) {
  arena->idle = arena->wanted < arena->bytes / 4 ? arena->idle + 1 : 0;
  if (arena->idle >= PJ_PATIENCE)
    pj_release_all(arena);
}

/* Starts a call. */
static inline void pj_open(pj_arena *arena) {
  if (arena->bytes > PJ_LARGE)
    pj_trim(arena);
  arena->failed = arena->wanted = arena->next_poll = 0;
}

/* Which part of a threaded loop this thread is running. Of two parts that fail, NumPy would reach only the first.
   It is weak so that the files of a program that is built in pieces share it. */
_Thread_local __attribute__((weak, visibility("hidden"))) int64_t pj_part;

/* Whether this part still matters. */
static inline bool pj_begin_part(pj_arena *arena, int64_t part) {
  pj_part = part;
  return !__atomic_load_n(&arena->failed, __ATOMIC_ACQUIRE) || part < __atomic_load_n(&arena->part, __ATOMIC_RELAXED);
}

/* Records a failed check, or PJ_RAISED, which comes before any part. */
static PJ_NOINLINE __attribute__((cold)) int pj_fail_with(pj_arena *arena, int check, int count, const int64_t *values) {
  int64_t part = check == PJ_RAISED ? -1 : pj_part;
  while (__atomic_exchange_n(&arena->locked, 1, __ATOMIC_ACQUIRE))
    ;
  if (!arena->failed || part < arena->part) {
    for (int k = 0; k < count; k++)
      arena->values[k] = values[k];
    __atomic_store_n(&arena->part, part, __ATOMIC_RELAXED);
    __atomic_store_n(&arena->failed, check, __ATOMIC_RELEASE);
  }
  __atomic_store_n(&arena->locked, 0, __ATOMIC_RELEASE);
  return check;
}

/* The usual case, in which the caller needs no array. */
static PJ_NOINLINE __attribute__((cold)) int pj_fail(pj_arena *arena, int check, int64_t a, int64_t b) {
  int64_t values[] = {a, b};
  return pj_fail_with(arena, check, 2, values);
}

#endif
