/* The distributions of RandomState and of Python's `random`, which no library exports.

   Their results are frozen, so each expression here rounds just as theirs does, and uses the C library's functions. */
#ifndef PJ_RANDOM_LEGACY_H
#define PJ_RANDOM_LEGACY_H

#include "pj_random.h"

#define PJ_LOG __builtin_log
#define PJ_EXP __builtin_exp
#define PJ_POW __builtin_pow
#define PJ_SQRT __builtin_sqrt

PJ_INLINE double pj_take_spare(pj_paired *state) {
  double spare = state->spare;
  return state->has_spare = 0, state->spare = 0, spare;
}

/* Marsaglia's polar method turns a point in the unit disc into two normals. Each step runs on a batch of points, so that
   all but the logarithms are vectorised. A batch has no more points than pairs are missing, so none is drawn in vain. */
enum { PJ_POINTS = 128 };

static PJ_NOINLINE int64_t pj_polar_batch(int64_t points, const double *restrict uniform, double *restrict out) {
  double x[PJ_POINTS], y[PJ_POINTS], square[PJ_POINTS], logarithm[PJ_POINTS];
  int64_t inside = 0;
  for (int64_t k = 0; k < points; k++) {
    double a = 2 * uniform[2 * k] - 1, b = 2 * uniform[2 * k + 1] - 1, r = a * a + b * b;
    x[inside] = a, y[inside] = b, square[inside] = r;
    inside += PJ_BITCAST(uint64_t, double, r) - 1 < PJ_BITCAST(uint64_t, double, 1.0) - 1; /* 0 < r < 1 */
  }
  for (int64_t k = 0; k < inside; k++)
    logarithm[k] = PJ_LOG(square[k]);
#pragma omp simd
  for (int64_t k = 0; k < inside; k++) {
    double scale = PJ_SQRT(-2 * logarithm[k] / square[k]);
    out[2 * k] = scale * y[k], out[2 * k + 1] = scale * x[k];
  }
  return 2 * inside;
}

PJ_INLINE double pj_polar(int kind, pj_paired *state) {
  if (state->has_spare)
    return pj_take_spare(state);
  pj_cursor at = pj_begin(kind, (intptr_t)state->bits);
  double x, y, square;
  do {
    x = 2 * pj_next_double(&at) - 1;
    y = 2 * pj_next_double(&at) - 1;
    square = x * x + y * y;
  } while (square >= 1 || square == 0);
  pj_end(&at);
  double scale = PJ_SQRT(-2 * PJ_LOG(square) / square);
  return state->has_spare = 1, state->spare = scale * x, scale * y;
}

static inline void pj_draw_polar(int kind, intptr_t address, int64_t count, double *restrict out) {
  pj_paired *state = (pj_paired *)address;
  for (int64_t k = 0; k < count;) {
    if (state->has_spare || count - k < 8) {
      out[k++] = pj_polar(kind, state);
      continue;
    }
    double uniform[2 * PJ_POINTS];
    int64_t points = pj_imin((count - k) / 2, PJ_POINTS);
    pj_draw_doubles(kind, (intptr_t)state->bits, 2 * points, uniform);
    k += pj_polar_batch(points, uniform, out + k);
  }
}

/* The exponential, by inversion. */
PJ_INLINE void pj_draw_inverted(int kind, intptr_t bits, int64_t count, double *restrict out) {
  pj_draw_doubles(kind, bits, count, out);
  for (int64_t k = 0; k < count; k++)
    out[k] = -PJ_LOG(1 - out[k]);
}

/* RandomState's others, for pj_draw_each. */

static inline double pj_legacy_uniform(const pj_paired *state) {
  const pj_bitgen *bits = state->bits;
  return bits->next_double(bits->state);
}

static inline double pj_legacy_normal(pj_paired *state) { return pj_polar(PJ_ANY_BITS, state); }
static inline double pj_legacy_exponential(pj_paired *state) { return -PJ_LOG(1 - pj_legacy_uniform(state)); }

static inline double pj_legacy_lognormal(void *state, double mean, double sigma) {
  return PJ_EXP(mean + sigma * pj_legacy_normal(state));
}

/* For a shape below 1: a power of a uniform, accepted against an exponential. */
static inline double pj_small_gamma(pj_paired *state, double shape) {
  for (;;) {
    double u = pj_legacy_uniform(state), bound = pj_legacy_exponential(state);
    if (u > 1 - shape) {
      double tail = -PJ_LOG((1 - u) / shape);
      u = 1 - shape + shape * tail, bound += tail;
    }
    double x = PJ_POW(u, 1 / shape);
    if (x <= bound)
      return x;
  }
}

/* For a shape above 1, Marsaglia and Tsang's method. */
static inline double pj_legacy_standard_gamma(void *state, double shape) {
  if (shape <= 1)
    return shape == 1 ? pj_legacy_exponential(state) : shape == 0 ? 0 : pj_small_gamma(state, shape);
  double d = shape - 1.0 / 3, c = 1 / PJ_SQRT(9 * d);
  for (;;) {
    double x = pj_legacy_normal(state), v = 1 + c * x;
    if (v <= 0)
      continue;
    double cube = v * v * v, u = pj_legacy_uniform(state);
    if (u < 1 - 0.0331 * (x * x) * (x * x) || PJ_LOG(u) < 0.5 * x * x + d * (1 - cube + PJ_LOG(cube)))
      return d * cube;
  }
}

static inline double pj_legacy_chisquare(void *state, double df) { return 2 * pj_legacy_standard_gamma(state, df / 2); }

static inline double pj_legacy_standard_t(void *state, double df) {
  double normal = pj_legacy_normal(state), gamma = pj_legacy_standard_gamma(state, df / 2);
  return PJ_SQRT(df / 2) * normal / PJ_SQRT(gamma);
}

/* Two gammas, or for small parameters Jöhnk's method, in logarithms if both of its powers underflow. */
static inline double pj_legacy_beta(void *state, double a, double b) {
  if (!(a <= 1 && b <= 1)) {
    double x = pj_legacy_standard_gamma(state, a), y = pj_legacy_standard_gamma(state, b);
    return x / (x + y);
  }
  for (;;) {
    double u = pj_legacy_uniform(state), v = pj_legacy_uniform(state), x = PJ_POW(u, 1 / a), y = PJ_POW(v, 1 / b);
    if (x + y > 1)
      continue;
    if (x + y > 0)
      return x / (x + y);
    x = PJ_LOG(u) / a, y = PJ_LOG(v) / b;
    double most = x > y ? x : y;
    return PJ_EXP(x - most - PJ_LOG(PJ_EXP(x - most) + PJ_EXP(y - most)));
  }
}

typedef struct {
  int64_t n, bound; /* which is above 0 once it has been set up */
  double p, of_none, of_one;
} pj_inversion;

/* For a mean of up to 30: subtracts the probabilities in turn, and starts again far out in the tail. */
static inline int64_t pj_binomial_inversion(pj_paired *state, int64_t n, double p, pj_inversion *last) {
  double q = 1 - p;
  if (last->n != n || last->p != p || !last->bound) {
    double far = n * p + 10 * PJ_SQRT(n * p * q + 1), of_none = PJ_EXP(n * PJ_LOG(q));
    *last = (pj_inversion){n, n < far ? n : (int64_t)far, p, of_none, n * p * of_none / q};
  }
  for (;;) {
    double u = pj_legacy_uniform(state), chance = last->of_one;
    if (!(u - last->of_none > chance)) /* so that a coin toss is no branch */
      return u > last->of_none;
    u -= last->of_none;
    for (int64_t k = 1; k <= last->bound; k++) {
      if (!(u > chance))
        return k;
      u -= chance, chance = (n - k) * p * chance / ((k + 1) * q);
    }
  }
}

static inline double pj_stirling_error(double x) {
  double s = x * x;
  return (13680 - (462 - (132 - (99 - 140 / s) / s) / s) / s) / x / 166320;
}

/* Whether BTPE accepts `y`, which is so if `v` is at most its probability over that of the mode `m`. */
static inline bool pj_binomial_accepts(int64_t n, double p, int64_t m, int64_t y, double v) {
  double q = 1 - p, variance = n * p * q;
  int64_t k = y > m ? y - m : m - y;
  if (k <= 20 || !(k < variance / 2 - 1)) {
    double odds = p / q, a = odds * (n + 1), ratio = 1;
    for (int64_t i = pj_imin(m, y) + 1; i <= pj_imax(m, y); i++)
      ratio = m < y ? ratio * (a / i - odds) : ratio / (a / i - odds);
    return !(v > ratio);
  }
  double margin = k / variance * ((k * (k / 3.0 + 0.625) + 1.0 / 6) / variance + 0.5);
  double normal = -k * k / (2 * variance), level = PJ_LOG(v);
  if (level < normal - margin || level > normal + margin)
    return level < normal - margin;
  double x = y + 1, f = m + 1, z = n + 1 - m, w = n - y + 1;
  double exact = (m + 0.5) * PJ_LOG(f / x) + (n - m + 0.5) * PJ_LOG(z / w) + (y - m) * PJ_LOG(w * p / (x * q));
  return !(level > exact + pj_stirling_error(f) + pj_stirling_error(z) + pj_stirling_error(x) + pj_stirling_error(w));
}

/* Kachitvichyanukul and Schmeiser's BTPE: a triangle, two parallelograms and two exponential tails cover the density. */
static inline int64_t pj_binomial_btpe(pj_paired *state, int64_t n, double p) {
  double q = 1 - p, peak = n * p + p, half = __builtin_floor(2.195 * PJ_SQRT(n * p * q) - 4.6 * q) + 0.5;
  int64_t m = (int64_t)peak;
  double middle = m + 0.5, left = middle - half, right = middle + half, c = 0.134 + 20.5 / (15.3 + m);
  double a = (peak - left) / (peak - left * p), b = (right - peak) / (right * q);
  double left_rate = a * (1 + a / 2), right_rate = b * (1 + b / 2);
  double body = half * (1 + 2 * c), with_left = body + c / left_rate, whole = with_left + c / right_rate;
  for (;;) {
    double u = pj_legacy_uniform(state) * whole, v = pj_legacy_uniform(state), x;
    if (u <= half)
      return (int64_t)__builtin_floor(middle - half * v + u);
    if (u <= body) {
      x = left + (u - half) / c;
      if ((v = v * c + 1 - __builtin_fabs(m - x + 0.5) / half) > 1)
        continue;
    } else {
      x = u <= with_left ? left + PJ_LOG(v) / left_rate : right - PJ_LOG(v) / right_rate;
      if (x < 0 || __builtin_floor(x) > n)
        continue;
      v = u <= with_left ? v * (u - body) * left_rate : v * (u - with_left) * right_rate;
    }
    if (pj_binomial_accepts(n, p, m, (int64_t)__builtin_floor(x), v))
      return (int64_t)__builtin_floor(x);
  }
}

static inline int64_t pj_legacy_binomial(void *state, double p, int64_t n, void *setup) {
  pj_inversion *last = (pj_inversion *)((double *)setup + 32);
  double rarer = p <= 0.5 ? p : 1 - p;
  int64_t count = rarer * n <= 30 ? pj_binomial_inversion(state, n, rarer, last) : pj_binomial_btpe(state, n, rarer);
  return p <= 0.5 ? count : n - count;
}

/* Python's, likewise. */

static inline double pj_python_uniform(void *state) {
  double value;
  return pj_draw_doubles(PJ_PYTHON_MT, (intptr_t)state, 1, &value), value;
}

/* Box and Muller's method. */
static inline double pj_python_gauss(void *address) {
  pj_paired *state = address;
  if (state->has_spare)
    return pj_take_spare(state);
  volatile double angle = pj_python_uniform(state) * 6.283185307179586; /* or the compiler would call `sincos` */
  double radius = PJ_SQRT(-2 * PJ_LOG(1 - pj_python_uniform(state)));
  return state->has_spare = 1, state->spare = __builtin_sin(angle) * radius, __builtin_cos(angle) * radius;
}

/* Kinderman and Monahan's ratio of uniforms. `scale` is 4 / sqrt(2 e), as Python has rounded it. */
static inline double pj_python_normal(void *state, double scale) {
  for (;;) {
    double u = pj_python_uniform(state), v = 1 - pj_python_uniform(state), z = scale * (u - 0.5) / v;
    if (z * z / 4 <= -PJ_LOG(v))
      return z;
  }
}

static inline double pj_python_lognormal(void *state, double mu, double sigma, double scale) {
  return PJ_EXP(mu + pj_python_normal(state, scale) * sigma);
}

#endif
