/* Arrays:
     x    float32 (n, m)    input
     w1   float32 (m, m2)   input
     b1   float32 (m2)      input
     w2   float32 (m2, m3)  input
     b2   float32 (m3)      input
     out  float32 (n, m3)   output
     sum  float64 (m3)      temporary, slot 0 */

/* Computes out from b1, b2, w1, w2 and x (workloads.py). */
static void mlp_k0(const float *restrict x, const float *restrict w1, const float *restrict b1,
    const float *restrict w2, const float *restrict b2, float *restrict out, uint8_t *scratch,
    int64_t n, int64_t m, int64_t m2, int64_t m3, int64_t x_s0, int64_t w1_s0, int64_t w2_s0) {
  for (int64_t i = 0; i < n; i++) {
    double *sum = (double *)scratch;
    for (int64_t j = 0; j < m3; j++)
      sum[j] = 0.0;
    for (int64_t j = 0; j < m2; j++) {
      double sum2 = 0.0;
      for (int64_t k = 0; k < m; k++)
        sum2 += x[i * x_s0 + k] * w1[k * w1_s0 + j];  /* workloads.py */
      float larger = pj_max((float)sum2 + b1[j], 0.0f);
      for (int64_t k = 0; k < m3; k++)
        sum[k] += larger * w2[j * w2_s0 + k];
    }
    for (int64_t j = 0; j < m3; j++)
      out[i * m3 + j] = (float)sum[j] + b2[j];
  }
}
