/* Arrays:
     x    float32 (n, m)  input
     out  float32 (n, m)  output, also holds e */

/* Computes out from x (workloads.py). */
static void softmax_k0(const float *restrict x, float *restrict out, int64_t n, int64_t m, int64_t x_s0) {
  for (int64_t i = 0; i < n; i++) {
    float max = -INFINITY;
    for (int64_t j = 0; j < m; j++)
      max = pj_max(max, x[i * x_s0 + j]);  /* workloads.py */
    double sum = 0.0;
    for (int64_t j = 0; j < m; j++) {
      float e = pj_exp(x[i * x_s0 + j] - max);
      out[i * m + j] = e;
      sum += e;  /* workloads.py */
    }
    for (int64_t j = 0; j < m; j++)
      out[i * m + j] /= (float)sum;
  }
}
