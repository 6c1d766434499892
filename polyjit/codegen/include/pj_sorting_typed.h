/* Template: the parts of pj_sorting.h that compare elements. Takes T, SIGNED (as wide) and FN, and undefines them. */

#define LANES ((sizeof(T) < 4 ? 16 : PJ_VECTOR_BYTES) / (int)sizeof(T))

#define IS_NAN(x) ((x) != (x)) /* which compilers do not warn of for integers, in a macro */

/* For each element of a short row, how many are less. It takes no branch on the data. False if the row is too long. */
static inline bool FN(pj_count_less)(const T *row, int64_t length, SIGNED *less) {
  typedef T values __attribute__((vector_size(LANES * sizeof(T)), aligned(1)));
  typedef SIGNED counts __attribute__((vector_size(LANES * sizeof(T)), aligned(1)));
  if (length > pj_imin(16 * LANES, PJ_COUNTED - 1))
    return false;
  T padded[2 * LANES] = {0};
  const T *source = row;
  if (length < 2 * LANES) {
    for (int k = 0; k < length; k++)
      padded[k] = row[k];
    source = padded;
  }
  for (int64_t step = 0; step < length; step += 2 * LANES) {
    int64_t at = pj_imax(pj_imin(step, length - 2 * LANES), 0); /* the last step moves back to end with the row */
    values low = *(const values *)(source + at), high = *(const values *)(source + at + LANES);
    counts low_less = {0}, high_less = {0};
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < length; k++) {
      low_less -= (counts)(row[k] < low), high_less -= (counts)(row[k] < high);
    }
    *(counts *)(less + at) = low_less, *(counts *)(less + at + LANES) = high_less;
  }
  return true;
}

/* Those counts are the ranks, unless the row has ties or NaN. Then fewer than all pairs are ordered, and it fails. */
static inline bool FN(pj_argsort_by_counting)(const T *row, int64_t length, int64_t *order) {
  SIGNED ranks[PJ_COUNTED];
  if (!length || !FN(pj_count_less)(row, length, ranks))
    return false;
  int64_t pairs = 0;
  for (int64_t k = 0; k < length; k++)
    order[ranks[k]] = k, pairs += ranks[k];
  return 2 * pairs == length * (length - 1);
}

PJ_DEFINE_ARGSORT(FN(), FN(pj_argsort_by_counting)(row, length, order))

enum { FN(PJ_FEW) = 4 * LANES < 32 ? 4 * LANES : 32 };

/* A stable sort of a few numbers. */
static inline void FN(pj_sort_few)(T *row, int64_t length) {
  SIGNED less[PJ_COUNTED];
  T unsorted[FN(PJ_FEW)];
  uint8_t placed[FN(PJ_FEW)] = {0}; /* of the equal elements that start at each rank */
  FN(pj_count_less)(row, length, less);
  for (int64_t k = 0; k < length; k++)
    unsorted[k] = row[k];
  for (int64_t k = 0; k < length; k++)
    row[less[k] + placed[less[k]]++] = unsorted[k];
}

/* Any sort gives the same bits, unless there is a NaN or a negative zero. NumPy's is quicker for more than a few. */
static inline int FN(pj_sort_rows)(const int64_t *numbers, void *const *arrays, int64_t first, int64_t count) {
  int64_t length = numbers[PJ_ROW_LENGTH];
  if (length > (sizeof(T) < 4 ? FN(PJ_FEW) : 12))
    return pj_sort_rows(numbers, arrays, first, count);
  for (int64_t r = first; r < first + count; r++) {
    T *row = (T *)arrays[0] + r * length;
    bool is_unique = true;
    for (int64_t k = 0; k < length; k++)
      is_unique &= row[k] == 0 ? !PJ_BITCAST(SIGNED, T, row[k]) : !IS_NAN(row[k]);
    if (is_unique)
      FN(pj_sort_few)(row, length);
    else if (pj_sort_rows(numbers, arrays, r, 1))
      return PJ_OUT_OF_MEMORY;
  }
  return 0;
}

static inline int FN(pj_sort)(const int64_t *numbers, void *const *arrays) {
  return pj_batch(FN(pj_sort_rows), numbers, arrays);
}

/* Moves the elements that are less than the pivot, or with `or_equal` no greater, to the front, and counts them. */
static inline __attribute__((always_inline)) int64_t FN(pj_partition)(T *row, int64_t length, T pivot, bool or_equal) {
  int64_t front = 0;
  _Pragma("GCC unroll 2") for (int64_t k = 0; k < length; k++) {
    T element = row[k];
    row[k] = row[front], row[front] = element;
    front += or_equal ? element <= pivot : element < pivot;
  }
  return front;
}

static inline void FN(pj_quickselect)(T *, int64_t, int64_t, int64_t *, int64_t, uint64_t);

/* An element whose rank is likely just past `rank`, as seen from the nearer end, so that most of the row is dropped. */
static inline T FN(pj_pivot)(const T *row, int64_t length, int64_t rank, uint64_t *seed) {
  T sample[PJ_SAMPLE];
  int count = length < PJ_SAMPLED ? 3 : PJ_SAMPLE;
  for (int k = 0; k < count; k++) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    sample[k] = row[(unsigned __int128)*seed * length >> 64];
  }
  if (count == 3) {
    T low = sample[0] < sample[1] ? sample[0] : sample[1], high = sample[0] > sample[1] ? sample[0] : sample[1];
    high = high < sample[2] ? high : sample[2];
    return low > high ? low : high;
  }
  int64_t middle = PJ_SAMPLE / 2, place = (double)rank / length * PJ_SAMPLE;
  place = place < middle ? pj_imin(place + 4, middle) : pj_imax(place - 4, middle);
  int64_t wanted = place;
  FN(pj_quickselect)(sample, 0, PJ_SAMPLE, &wanted, 1, *seed);
  return sample[place];
}

/* Puts the elements of these ranks, all from `start` and below `stop`, where a sort would. It shuffles the ranks. */
static inline void FN(pj_quickselect)(T *row, int64_t start, int64_t stop, int64_t *ranks, int64_t count,
                                      uint64_t seed) {
  while (count && stop - start > 1) {
    int64_t length = stop - start;
    if (length <= FN(PJ_FEW)) {
      FN(pj_sort_few)(row + start, length);
      return;
    }
    T pivot = FN(pj_pivot)(row + start, length, count > 2 ? length / 2 : ranks[0] - start, &seed);
    int64_t cut = start + FN(pj_partition)(row + start, length, pivot, false), before = 0;
    bool is_least = cut == start; /* its equals are then in place, however many there are */
    if (is_least)
      cut += FN(pj_partition)(row + start, length, pivot, true);
    for (int64_t k = 0; k < count; k++) {
      int64_t rank = ranks[k];
      ranks[k] = ranks[before], ranks[before] = rank;
      before += rank < cut;
    }
    if (is_least || 2 * before < count) { /* the side with fewer ranks recurs, which bounds the depth */
      if (before && !is_least)
        FN(pj_quickselect)(row, start, cut, ranks, before, seed);
      start = cut, ranks += before, count -= before;
    } else {
      if (before < count)
        FN(pj_quickselect)(row, cut, stop, ranks + before, count - before, seed);
      stop = cut, count = before;
    }
  }
}

/* The arrays are the rows, the ranks that are wanted of each, and the elements of those ranks among its numbers.
   A rank past those gives a NaN of the row, or else zero. Unless NaNs are skipped, a row with one has no numbers. */
static inline int FN(pj_ranked_rows)(const int64_t *numbers, void *const *arrays, int64_t first, int64_t count) {
  int64_t length = numbers[PJ_ROW_LENGTH], wanted = numbers[PJ_ROW_RANKS], small[PJ_ON_STACK];
  int64_t *ranks = length + wanted <= PJ_ON_STACK ? small : malloc(wanted * sizeof *ranks + length * sizeof(T));
  if (!ranks)
    return PJ_OUT_OF_MEMORY;
  T *copy = (T *)(ranks + wanted);
  for (int64_t r = first; r < first + count; r++) {
    const T *row = (const T *)arrays[0] + r * length;
    const int64_t *given = (const int64_t *)arrays[1] + r * wanted;
    int64_t kept = length, valid = 0;
    SIGNED has_nan = 0;
    T missing = 0;
#pragma omp simd reduction(| : has_nan)
    for (int64_t k = 0; k < length; k++)
      copy[k] = row[k], has_nan |= IS_NAN(copy[k]);
    if (has_nan) {
      kept = 0;
      for (int64_t k = 0; k < length; k++) {
        T element = copy[kept] = copy[k];
        kept += !IS_NAN(element), missing = IS_NAN(element) ? element : missing;
      }
      kept = numbers[PJ_ROW_SKIPS_NAN] ? kept : 0;
    }
    for (int64_t k = 0; k < wanted; k++)
      ranks[valid] = given[k], valid += (uint64_t)given[k] < (uint64_t)kept;
    FN(pj_quickselect)(copy, 0, kept, ranks, valid, 0);
    for (int64_t k = 0; k < wanted; k++)
      ((T *)arrays[2])[r * wanted + k] = (uint64_t)given[k] < (uint64_t)kept ? copy[given[k]] : missing;
  }
  if (ranks != small)
    free(ranks);
  return 0;
}

static inline int FN(pj_ranked)(const int64_t *numbers, void *const *arrays) {
  return pj_batch(FN(pj_ranked_rows), numbers, arrays);
}

#undef IS_NAN
#undef LANES
#undef T
#undef SIGNED
#undef FN
