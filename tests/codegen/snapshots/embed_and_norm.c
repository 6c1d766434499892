/* Arrays:
     tokens     int64 (n, m)        input
     table      float32 (n2, m2)    input
     positions  float32 (n3, m2)    input
     out        float32 (n, m, m2)  output */

/* Computes out from positions, table and tokens (workloads.py). */
static void embed_and_norm_k0(const int64_t *restrict tokens, const float *restrict table,
    const float *restrict positions, float *restrict out, int64_t n, int64_t m, int64_t n2,
    int64_t m2, int64_t tokens_s0, int64_t table_s0, int64_t positions_s0) {
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < m; j++) {
      double sum = 0.0;
      int64_t tokens_value = tokens[i * tokens_s0 + j];
      int64_t row = pj_where(tokens_value < 0, tokens_value + n2, tokens_value);
      for (int64_t k = 0; k < m2; k++) {
        float x = table[row * table_s0 + k] + positions[j * positions_s0 + k];  /* workloads.py */
        sum += x * x;  /* workloads.py */
      }
      float root = pj_sqrt((float)sum / (float)m2 + 1e-06f);
      int64_t tokens_value2 = tokens[i * tokens_s0 + j];
      int64_t row2 = pj_where(tokens_value2 < 0, tokens_value2 + n2, tokens_value2);
      for (int64_t k = 0; k < m2; k++) {
        float x = table[row2 * table_s0 + k] + positions[j * positions_s0 + k];  /* workloads.py */
        out[(i * m + j) * m2 + k] = x / root;  /* workloads.py */
      }
    }
}
