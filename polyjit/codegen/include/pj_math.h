/* The functions of Python's `math` that C's library lacks, or computes in another way. Each is a pure routine in the
   sense of pj_routines.h, on one element. The caller has checked the signs of integers. */
#ifndef PJ_MATH_H
#define PJ_MATH_H

#include <math.h>

#include "pj_runtime.h"

/* Counts, which are -1 if an int64_t cannot hold them. */

static inline int64_t pj_permutations(int64_t n, int64_t k) {
  int64_t count = k <= n;
  for (int64_t j = 0; j < k && count; j++)
    if (__builtin_mul_overflow(count, n - j, &count))
      return -1;
  return count;
}

static inline int64_t pj_combinations(int64_t n, int64_t k) {
  __int128 count = k <= n;
  for (int64_t j = 0; j < pj_imin(k, n - k); j++)
    if ((count = count * (n - j) / (j + 1)) > INT64_MAX)
      return -1;
  return (int64_t)count;
}

static inline int64_t pj_integer_root(int64_t n, int64_t unused) {
  uint64_t root = (uint64_t)sqrt((double)n); /* which may be one too large */
  return (void)unused, (int64_t)(root - (root * root > (uint64_t)n));
}

static inline int pj_of_integers(int64_t function(int64_t, int64_t), const int64_t *numbers, void *const *arrays) {
  *(int64_t *)arrays[2] = function(*(int64_t *)arrays[0], *(int64_t *)arrays[1]);
  return (void)numbers, 0;
}

/* Python computes the gamma function by Lanczos's approximation with 13 terms. C's library is more accurate, and near
   the zeros of the logarithm the two differ by far more than the last place. So these follow Python. A pole is NaN. */

#define PJ_LANCZOS_G 6.024680040776729583740234375
#define PJ_MATH_PI 3.141592653589793

static inline double pj_lanczos_sum(double x) {
  static const double above[] = {
      23531376880.410759688, 42919803642.649098768, 35711959237.355668049, 17921034426.037209699, 6039542586.3520280050,
      1439720407.3117216736, 248874557.86205415651, 31426415.585400194380, 2876370.6289353724412, 186056.26539522349504,
      8071.6720023658162106, 210.82427775157934587, 2.5066282746310002701};
  static const double below[] = { /* x (x + 1) ... (x + 11) */
      0, 39916800, 120543840, 150917976, 105258076, 45995730, 13339535, 2637558, 357423, 32670, 1925, 66, 1};
  double numerator = 0, denominator = 0;
  for (int k = 0; k < 13; k++) { /* in powers of 1 / x where those of x could overflow */
    numerator = x < 5 ? numerator * x + above[12 - k] : numerator / x + above[k];
    denominator = x < 5 ? denominator * x + below[12 - k] : denominator / x + below[k];
  }
  return numerator / denominator;
}

/* sin(pi x), reduced to the nearest multiple of a half so that it is accurate near integers. */
static inline double pj_sin_pi(double x) {
  double turn = fmod(fabs(x), 2), halves = round(2 * turn), rest = PJ_MATH_PI * (turn - halves / 2);
  double size = halves == 1 || halves == 3 ? cos(rest) : sin(rest);
  return copysign(1, x) * (halves == 2 || halves == 3 ? -size : size);
}

static PJ_NOINLINE double pj_log_gamma(double x, double unused) {
  double size = fabs(x);
  if ((void)unused, !isfinite(x))
    return size;
  if (x == floor(x) && x <= 2)
    return x > 0 ? 0 : NAN;
  if (size < 1e-20)
    return -log(size);
  double value = log(pj_lanczos_sum(size)) - PJ_LANCZOS_G + (size - 0.5) * (log(size + PJ_LANCZOS_G - 0.5) - 1);
  return x > 0 ? value : log(PJ_MATH_PI) - log(fabs(pj_sin_pi(size))) - log(size) - value;
}

static PJ_NOINLINE double pj_gamma(double x, double unused) {
  double size = fabs(x), shift = PJ_LANCZOS_G - 0.5, base = size + shift, value = 1;
  if ((void)unused, x != x || (x == floor(x) && x <= 0))
    return NAN;
  if (x == floor(x) && x <= 23) { /* exactly */
    for (double factor = 2; factor < x; factor++)
      value *= factor;
    return value;
  }
  if (size < 1e-20 || size > 200)
    return size < 1 ? 1 / x : x < 0 ? 0 / pj_sin_pi(x) : INFINITY;
  /* The power magnifies the rounding of its base, which is corrected to first order. */
  double error = (size > shift ? base - size - shift : base - shift - size) * PJ_LANCZOS_G / base;
  double sum = pj_lanczos_sum(size);
  value = x < 0 ? -PJ_MATH_PI / pj_sin_pi(size) / size * exp(base) / sum : sum / exp(base);
  value += x < 0 ? -(error * value) : error * value;
  int steps = size < 140 ? 1 : 2; /* the whole power may overflow where the result does not */
  double power = pow(base, steps == 1 ? size - 0.5 : size / 2 - 0.25);
  while (steps--)
    value = x < 0 ? value / power : value * power;
  return value;
}

static inline int pj_of_reals(double function(double, double), const int64_t *numbers, void *const *arrays) {
  *(double *)arrays[2] = function(*(double *)arrays[0], *(double *)arrays[1]);
  return (void)numbers, 0;
}

#endif
