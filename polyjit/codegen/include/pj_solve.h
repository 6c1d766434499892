/* `scipy.linalg.solve` and `inv`, as a pure routine in the sense of pj_routines.h.

   SciPy picks a factorisation by the structure that it finds in the matrix, and each rounds differently. So this picks
   the same one, and runs it in SciPy's LAPACK. All matrices are in Fortran's order. */
#ifndef PJ_SOLVE_H
#define PJ_SOLVE_H

#include "pj_fortran.h"

enum {
  PJ_STRUCTURE_UNKNOWN = 0,
  PJ_STRUCTURE_GENERAL = 1,
  PJ_STRUCTURE_DIAGONAL = 2,
  PJ_STRUCTURE_TRIDIAGONAL = 3,
  PJ_STRUCTURE_UPPER = 4,
  PJ_STRUCTURE_LOWER = 5,
  PJ_STRUCTURE_DEFINITE = 6,
  PJ_STRUCTURE_SYMMETRIC = 7,
  PJ_STRUCTURE_HERMITIAN = 8,
};

/* The scratch is a matrix of so many columns. The first are the work array, which lets LAPACK take blocks as large as
   it likes, and the rest hold the pivots, a second work array and the norm. */
enum { PJ_SOLVE_WORK = 64, PJ_SOLVE_SCRATCH = 72 };

/* The addresses of LAPACK's routines for one structure, where it has them. */
typedef struct {
  int64_t factor, condition, solve, invert;
} pj_method;

/* The operands are the matrix and, unless it `inverts`, the right sides. The result is the scratch, the factors, the
   solution, and a real number: an underestimate of the reciprocal condition number, or -1 for a singular matrix. */
typedef struct {
  int64_t work, items, n, sides, inverts, structure, lower, transposed, real_bytes, bytes;
  pj_method general, tridiagonal, triangular, definite, symmetric, hermitian;
} pj_solve_call;

typedef struct {
  const pj_solve_call *call;
  int n, sides, *pivots;
  char *work, *spare, *a, *x, *rcond, *norm;
} pj_system;

#define PJ_LAPACK(address, ...) pj_lapack(address, (void *[PJ_FORTRAN_ARGUMENTS]){__VA_ARGS__})
static PJ_NOINLINE void pj_lapack(int64_t address, void **pointers) { PJ_FORTRAN(void, address, pointers); }

static inline char *pj_entry_at(const pj_system *s, char *matrix, int64_t i, int64_t j) {
  return matrix + (i + j * s->n) * s->call->bytes;
}

static inline double pj_real_at(const pj_system *s, const char *at) {
  return s->call->real_bytes == sizeof(float) ? *(const float *)at : *(const double *)at;
}

static inline double pj_imag_at(const pj_system *s, const char *at) {
  return s->call->bytes > s->call->real_bytes ? pj_real_at(s, at + s->call->real_bytes) : 0;
}

static inline double pj_size_at(const pj_system *s, const char *at) {
  return __builtin_fabs(pj_real_at(s, at)) + __builtin_fabs(pj_imag_at(s, at));
}

static inline void pj_set_real(const pj_system *s, char *at, double value) {
  if (s->call->real_bytes == sizeof(float))
    __builtin_memcpy(at, &(float){value}, sizeof(float));
  else
    __builtin_memcpy(at, &value, sizeof value);
}

/* Whether each element is the one across the diagonal, with its imaginary part times `sign`. */
static bool pj_is_mirrored(const pj_system *s, double sign) {
  for (int j = 0; j < s->n; j++)
    for (int i = 0; i <= j; i++) {
      char *here = pj_entry_at(s, s->a, i, j), *across = pj_entry_at(s, s->a, j, i);
      if (pj_real_at(s, here) != pj_real_at(s, across) || pj_imag_at(s, here) != sign * pj_imag_at(s, across))
        return false;
    }
  return true;
}

/* Finds the structure, and a bound on the norm that holds whichever triangles are read. */
static int pj_survey(pj_system *s) {
  double *sums = __builtin_memset(s->work, 0, s->n * sizeof(double)), norm = 0;
  int below = 0, above = 0;
  for (int j = 0; j < s->n; j++) {
    double column = 0;
    for (int i = 0; i < s->n; i++) {
      double size = pj_size_at(s, pj_entry_at(s, s->a, i, j));
      sums[i] += size, column += size;
      if (size != 0)
        below = pj_imax(below, i - j), above = pj_imax(above, j - i);
    }
    sums[j] += column;
  }
  for (int i = 0; i < s->n; i++)
    norm = sums[i] > norm || sums[i] != sums[i] ? sums[i] : norm;
  pj_set_real(s, s->norm, norm);

  if (s->call->structure != PJ_STRUCTURE_UNKNOWN && (s->n > 1 || s->call->inverts))
    return s->call->structure;
  if (!below || !above)
    return below ? PJ_STRUCTURE_LOWER : above ? PJ_STRUCTURE_UPPER : PJ_STRUCTURE_DIAGONAL;
  if (below == 1 && above == 1 && s->n > 3 && !s->call->inverts)
    return PJ_STRUCTURE_TRIDIAGONAL;
  if (pj_is_mirrored(s, -1))
    return PJ_STRUCTURE_DEFINITE; /* until its factorisation fails */
  return pj_is_mirrored(s, 1) ? PJ_STRUCTURE_SYMMETRIC : PJ_STRUCTURE_GENERAL;
}

/* Fills the triangle opposite to `kept`: with zeros for a `sign` of 0, and else so that the matrix is mirrored.
   SciPy mirrors the diagonal of a lower triangle too, which shows in the sign of its zero imaginary parts. */
static void pj_complete(const pj_system *s, char kept, double sign) {
  for (int j = 0; j < s->n; j++)
    for (int i = 0; i < j + (kept == 'L' && sign); i++) {
      char *upper = pj_entry_at(s, s->a, i, j), *lower = pj_entry_at(s, s->a, j, i);
      char *from = kept == 'U' ? upper : lower, *to = kept == 'U' ? lower : upper;
      pj_set_real(s, to, sign ? pj_real_at(s, from) : 0);
      if (s->call->bytes > s->call->real_bytes)
        pj_set_real(s, to + s->call->real_bytes, sign ? sign * pj_imag_at(s, from) : 0);
    }
}

/* Each of these gives false for a singular matrix. The complex forms of some `condition` routines have no `spare`
   array, and take that for their `info`. */

static bool pj_solve_general(pj_system *s) {
  const pj_method *m = &s->call->general;
  int info, *n = &s->n, length = PJ_SOLVE_WORK * s->n;
  PJ_LAPACK(m->factor, n, n, s->a, n, s->pivots, &info);
  if (info)
    return false;
  PJ_LAPACK(m->condition, "1", n, s->a, n, s->norm, s->rcond, s->work, s->spare, &info);
  if (s->call->inverts)
    PJ_LAPACK(m->invert, n, s->a, n, s->pivots, s->work, &length, &info);
  else
    PJ_LAPACK(m->solve, s->call->transposed ? "T" : "N", n, &s->sides, s->a, n, s->pivots, s->x, n, &info);
  return true;
}

static bool pj_solve_tridiagonal(pj_system *s) {
  const pj_method *m = &s->call->tridiagonal;
  int info, *n = &s->n;
  char *bands[5]; /* the three diagonals, the one that pivoting fills, and the rest of the work array */
  for (int k = 0; k < 5; k++)
    bands[k] = pj_entry_at(s, s->work, 0, k);
  for (int k = 0; k < 3; k++)
    for (int i = 0; i < s->n - (k != 1); i++)
      __builtin_memcpy(pj_entry_at(s, bands[k], i, 0), pj_entry_at(s, s->a, i + (k == 0), i + (k == 2)),
                       s->call->bytes);
  PJ_LAPACK(m->factor, n, bands[0], bands[1], bands[2], bands[3], s->pivots, &info);
  if (info)
    return false;
  PJ_LAPACK(m->condition, "1", n, bands[0], bands[1], bands[2], bands[3], s->pivots, s->norm, s->rcond, bands[4],
            s->spare, &info);
  PJ_LAPACK(m->solve, s->call->transposed ? "T" : "N", n, &s->sides, bands[0], bands[1], bands[2], bands[3], s->pivots,
            s->x, n, &info);
  return true;
}

/* Each row is a triangular system of its own. For real numbers LAPACK would round otherwise than SciPy, which divides
   by a single number, and else multiplies by reciprocals. */
static bool pj_solve_diagonal(pj_system *s) {
  const pj_method *m = &s->call->triangular;
  double least = __builtin_inf();
  for (int i = 0, one = 1, info; i < s->n; i++) {
    char *pivot = pj_entry_at(s, s->a, i, i);
    double size = pj_size_at(s, pivot), divisor = pj_real_at(s, pivot);
    double reciprocal = s->call->bytes == sizeof(float) ? (float)(1 / divisor) : 1 / divisor;
    if (size == 0)
      return false;
    least = size < least ? size : least;
    if (s->call->inverts)
      PJ_LAPACK(m->invert, "U", "N", &one, pivot, &one, &info);
    else if (s->call->bytes > s->call->real_bytes)
      PJ_LAPACK(m->solve, "U", "N", "N", &one, &s->sides, pivot, &one, pj_entry_at(s, s->x, i, 0), &s->n, &info);
    else
      for (int j = 0; j < s->sides; j++) {
        char *at = pj_entry_at(s, s->x, i, j);
        pj_set_real(s, at, s->n == 1 ? pj_real_at(s, at) / divisor : pj_real_at(s, at) * reciprocal);
      }
  }
  pj_set_real(s, s->rcond, least / pj_real_at(s, s->norm));
  return true;
}

static bool pj_solve_triangular(pj_system *s, char side) {
  const pj_method *m = &s->call->triangular;
  int info, *n = &s->n;
  PJ_LAPACK(m->condition, "1", &side, "N", n, s->a, n, s->rcond, s->work, s->spare, &info);
  if (s->call->inverts) {
    PJ_LAPACK(m->invert, &side, "N", n, s->a, n, &info);
    pj_complete(s, side, 0);
  } else
    PJ_LAPACK(m->solve, &side, s->call->transposed ? "T" : "N", "N", n, &s->sides, s->a, n, s->x, n, &info);
  return !info;
}

static bool pj_solve_definite(pj_system *s, char side) {
  const pj_method *m = &s->call->definite;
  int info, *n = &s->n;
  PJ_LAPACK(m->factor, &side, n, s->a, n, &info);
  if (info)
    return false;
  PJ_LAPACK(m->condition, &side, n, s->a, n, s->norm, s->rcond, s->work, s->spare, &info);
  if (s->call->inverts) {
    PJ_LAPACK(m->invert, &side, n, s->a, n, &info);
    pj_complete(s, side, -1);
  } else
    PJ_LAPACK(m->solve, &side, n, &s->sides, s->a, n, s->x, n, &info);
  return true;
}

static bool pj_solve_indefinite(pj_system *s, char side, bool is_hermitian) {
  const pj_method *m = is_hermitian ? &s->call->hermitian : &s->call->symmetric;
  int info, *n = &s->n, length = PJ_SOLVE_WORK * s->n;
  PJ_LAPACK(m->factor, &side, n, s->a, n, s->pivots, s->work, &length, &info);
  if (info)
    return false;
  PJ_LAPACK(m->condition, &side, n, s->a, n, s->pivots, s->norm, s->rcond, s->work, s->spare, &info);
  if (s->call->inverts) {
    PJ_LAPACK(m->invert, &side, n, s->a, n, s->pivots, s->work, &info);
    pj_complete(s, side, is_hermitian ? -1 : 1);
  } else
    PJ_LAPACK(m->solve, &side, n, &s->sides, s->a, n, s->pivots, s->x, n, &info);
  return true;
}

static bool pj_solve_system(pj_system *s, const void *matrix) {
  int64_t bytes = s->call->n * s->call->n * s->call->bytes;
  char side = s->call->lower ? 'L' : 'U';
  __builtin_memcpy(s->a, matrix, bytes);
  int structure = pj_survey(s);
  switch (structure) {
  case PJ_STRUCTURE_GENERAL:
    return pj_solve_general(s);
  case PJ_STRUCTURE_DIAGONAL:
    return pj_solve_diagonal(s);
  case PJ_STRUCTURE_TRIDIAGONAL:
    return pj_solve_tridiagonal(s);
  case PJ_STRUCTURE_SYMMETRIC:
  case PJ_STRUCTURE_HERMITIAN:
    return pj_solve_indefinite(s, side, structure == PJ_STRUCTURE_HERMITIAN);
  case PJ_STRUCTURE_DEFINITE:
    if (pj_solve_definite(s, side))
      return true;
    __builtin_memcpy(s->a, matrix, bytes);
    return s->call->structure == PJ_STRUCTURE_UNKNOWN && pj_solve_indefinite(s, side, true);
  default:
    return pj_solve_triangular(s, structure == PJ_STRUCTURE_LOWER ? 'L' : 'U');
  }
}

static PJ_NOINLINE int pj_solve(const int64_t *numbers, void *const *arrays) {
  const pj_solve_call *call = (const void *)numbers;
  pj_system s = {call, call->n, call->sides, .work = arrays[call->inverts ? 1 : 2]};
  s.pivots = (int *)pj_entry_at(&s, s.work, 0, PJ_SOLVE_WORK);
  s.spare = pj_entry_at(&s, s.work, 0, PJ_SOLVE_WORK + 1);
  s.norm = pj_entry_at(&s, s.work, 0, PJ_SOLVE_SCRATCH - 1);
  s.a = pj_entry_at(&s, s.work, 0, PJ_SOLVE_SCRATCH);
  s.x = pj_entry_at(&s, s.a, 0, s.n);
  s.rcond = pj_entry_at(&s, s.x, 0, s.sides);
  bool is_empty = !s.n || (!call->inverts && !s.sides);
  pj_set_real(&s, s.rcond, is_empty);
  if (!call->inverts)
    __builtin_memcpy(s.x, arrays[1], s.rcond - s.x);
  if (!is_empty && !pj_solve_system(&s, arrays[0]))
    pj_set_real(&s, s.rcond, -1);
  return 0;
}

#endif
