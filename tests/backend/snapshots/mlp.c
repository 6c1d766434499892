/* Arrays:
     x    float32 (n, m3)   input
     w1   float32 (m3, m2)  input
     b1   float32 (m2)      input
     w2   float32 (m2, m)   input
     b2   float32 (m)       input
     out  float32 (n, m)    output
     sum  float64 (m)       temporary, slot 0 */

static void mlp_k0(const float *restrict x, const float *restrict w1, const float *restrict b1,
    const float *restrict w2, const float *restrict b2, uint8_t *scratch, float *restrict out,
    int64_t n, int64_t m, int64_t m2, int64_t m3, int64_t x_s0, int64_t w1_s0, int64_t w2_s0) {
  for (int64_t i = 0; i < n; i++) {
    double *sum = (double *)scratch;
    for (int64_t j = 0; j < m; j++)
      sum[j] = 0.0;
    for (int64_t j = 0; j < m2; j++) {
      double sum2 = 0.0;
      for (int64_t k = 0; k < m3; k++)
        sum2 += x[i * x_s0 + k] * w1[k * w1_s0 + j];  /* workloads.py */
      float t = (float)sum2;
      float t2 = pj_max(t + b1[j], 0.0f);
      for (int64_t k = 0; k < m; k++)
        sum[k] += t2 * w2[j * w2_s0 + k];
    }
    for (int64_t j = 0; j < m; j++) {
      float t = (float)sum[j];
      out[i * m + j] = t + b2[j];
    }
  }
}
