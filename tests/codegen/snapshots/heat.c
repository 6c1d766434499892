/* Arrays:
     u  float32 (n, m)  input, updated
     w  float32 (n, m)  input, updated */

/* Updates u and w (workloads.py). */
static int heat_k0(pj_arena *arena, float *restrict w, float *restrict u, int64_t steps, int64_t n,
    int64_t m, int64_t w_s0, int64_t u_s0) {
  int64_t fuel = PJ_FUEL;
  for (int64_t step = 0; step < steps; step++) {
    if (pj_poll(arena, &fuel, pj_imax(28 * m * n, 1)))
      return arena->failed;
    for (int64_t i = 0; i < n - 2; i++)
      for (int64_t j = 0; j < m - 2; j++)
        w[(i + 1) * w_s0 + j + 1] = 0.25f *
            (u[i * u_s0 + j + 1] + u[(i + 2) * u_s0 + j + 1] + u[(i + 1) * u_s0 + j] + u[(i + 1) * u_s0 + j + 2]);  /* workloads.py */
    for (int64_t i = 0; i < n - 2; i++)
      for (int64_t j = 0; j < m - 2; j++)
        u[(i + 1) * u_s0 + j + 1] = 0.25f *
            (w[i * w_s0 + j + 1] + w[(i + 2) * w_s0 + j + 1] + w[(i + 1) * w_s0 + j] + w[(i + 1) * w_s0 + j + 2]);  /* workloads.py */
  }
  return PJ_OK;
}
