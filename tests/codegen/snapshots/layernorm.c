/* Arrays:
     x     float32 (n, m)  input
     gain  float32 (m)     input
     bias  float32 (m)     input
     out   float32 (n, m)  output */

/* Computes out from bias, gain and x (workloads.py). */
static void layernorm_k0(const float *restrict x, const float *restrict gain, const float *restrict bias,
    float *restrict out, int64_t n, int64_t m, int64_t x_s0) {
  for (int64_t i = 0; i < n; i++) {
    double sum = 0.0;
    for (int64_t j = 0; j < m; j++)
      sum += x[i * x_s0 + j];  /* workloads.py */
    float mean = (float)sum / (float)m;
    double sum2 = 0.0;
    for (int64_t j = 0; j < m; j++) {
      float difference = x[i * x_s0 + j] - mean;
      sum2 += difference * difference;  /* workloads.py */
    }
    float variance = (float)sum2 / (float)m;
    float root = pj_sqrt(variance + 1e-05f);  /* workloads.py */
    for (int64_t j = 0; j < m; j++)
      out[i * m + j] = gain[j] * (x[i * x_s0 + j] - mean) / root + bias[j];
  }
}
