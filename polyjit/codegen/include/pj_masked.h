/* Stores that touch no byte of the elements that they skip.

   Where no instruction does that quickly, each element is stored either in its place or in a spare variable. The
   address is chosen without a branch, because one on data would be mispredicted. */
#ifndef PJ_MASKED_H
#define PJ_MASKED_H

#include "pj_scalar.h"

#if defined(__AVX512BW__) && defined(__AVX512VL__)
#define PJ_MASK_REGISTERS 1
#elif defined(__AVX__) && !defined(__SSE4A__) /* AMD, which alone has SSE4a, runs these from microcode */
#define PJ_MASK_MOVES 1
#endif

typedef char pj_bytes16 __attribute__((vector_size(16)));
typedef char pj_bytes32 __attribute__((vector_size(32)));
typedef char pj_bytes64 __attribute__((vector_size(64)));

/* Declares `name` as a `type` that holds the `bytes` at `source`, and zeros after them. */
#define PJ_PADDED(type, name, source, bytes) \
  type name = {0};                           \
  __builtin_memcpy(&name, source, (unsigned)(bytes) < sizeof name ? (unsigned)(bytes) : sizeof name)

/* The empty assembly hides the two addresses and the use of the result, so that no compiler makes a branch of it. */
PJ_INLINE char *pj_place_or_spare(bool is_chosen, char *place, char *spare) {
  __asm__("" : "+r"(place), "+r"(spare));
  place = is_chosen ? place : spare;
  __asm__("" : "+r"(place));
  return place;
}

/* This one uses arithmetic. A second selection on its condition would else be merged with it, into a branch. Without
   the assembly, GCC takes the sum for an address inside the spare, and reuses what it has loaded from the place. */
PJ_INLINE char *pj_place_by_arithmetic(bool is_chosen, char *place, char *spare) {
  __asm__("" : "+r"(place), "+r"(spare));
  place = (char *)((uintptr_t)spare + (((uintptr_t)place - (uintptr_t)spare) & -(uintptr_t)is_chosen));
  __asm__("" : "+r"(place));
  return place;
}

#define pj_store_if(T, condition, place, value)                                                                  \
  ({                                                                                                             \
    T pj_value = (value), pj_spare;                                                                              \
    __builtin_memcpy(pj_place_by_arithmetic(condition, (char *)(place), (char *)&pj_spare), &pj_value, sizeof(T)); \
  })

/* GCC would take a wide `memcpy` through the stack, in halves. */
PJ_INLINE void pj_store_all(void *p, const void *v, int bytes) {
  typedef pj_bytes32 medium __attribute__((aligned(1), may_alias));
  typedef pj_bytes64 large __attribute__((aligned(1), may_alias));
  if (bytes == 64) *(large *)p = *(const large *)v;
  else if (bytes == 32) *(medium *)p = *(const medium *)v;
  else __builtin_memcpy(p, v, bytes);
}

PJ_INLINE uint64_t pj_low_bits(int64_t count) { return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX; }

/* A bit for each byte of a mask. */
PJ_INLINE uint64_t pj_mask_bits(const void *mask, int bytes) {
#ifdef PJ_MASK_REGISTERS
  if (bytes == 64) {
    PJ_PADDED(pj_bytes64, whole, mask, bytes);
    return __builtin_ia32_cvtb2mask512(whole);
  }
#endif
#ifdef __AVX2__
  if (bytes == 32) {
    PJ_PADDED(pj_bytes32, whole, mask, bytes);
    return (uint32_t)__builtin_ia32_pmovmskb256(whole);
  }
#endif
#ifdef __SSE2__
  if (bytes == 16) {
    PJ_PADDED(pj_bytes16, whole, mask, bytes);
    return (uint32_t)__builtin_ia32_pmovmskb128(whole);
  }
#endif
  uint64_t bits = 0;
#pragma GCC unroll 8
  for (int done = 0; done < bytes; done += 8) {
    PJ_PADDED(uint64_t, eight, (const char *)mask + done, bytes);
    bits |= (eight & 0x8080808080808080) * 0x0002040810204081 >> 56 << done; /* gathers the sign bits */
  }
  return bits;
}

/* Stores neighbouring lanes by one instruction, and says whether there is one. */
PJ_INLINE bool pj_store_at_once(void *p, const void *v, const void *mask, uint64_t bits, int bytes, int size,
                                bool is_whole) {
#if defined(PJ_MASK_REGISTERS)
  PJ_PADDED(pj_bytes64, large, v, bytes);
  PJ_PADDED(pj_bytes32, medium, v, bytes);
  PJ_PADDED(pj_bytes16, small, v, bytes);
  if (bytes == 64) __builtin_ia32_storedquqi512_mask(p, large, bits);
  else if (bytes == 32) __builtin_ia32_storedquqi256_mask(p, medium, bits);
  else __builtin_ia32_storedquqi128_mask(p, small, bits);
  return (void)mask, (void)size, (void)is_whole, true;
#elif defined(PJ_MASK_MOVES)
  typedef float floats __attribute__((vector_size(32)));
  typedef int ints __attribute__((vector_size(32)));
  if (size < 4 || bytes > 32 || !is_whole) return (void)bits, false;
  PJ_PADDED(floats, lanes, v, bytes);
  PJ_PADDED(ints, chosen, mask, bytes);
  __builtin_ia32_maskstoreps256(p, chosen, lanes);
  return true;
#else
  return (void)p, (void)v, (void)mask, (void)bits, (void)bytes, (void)size, (void)is_whole, false;
#endif
}

/* Stores those of the first `count` lanes that the mask selects, `step` bytes apart.

   Real masks come in runs, and a vector of which all lanes or none are selected takes a plain store or nothing. That
   test pays only while it is predictable, so `mixed` keeps a bit for each recent vector that failed it. */
PJ_INLINE void pj_store_lanes(void *p, int64_t step, const void *v, const void *mask, int lanes, int size,
                              int64_t count, uint16_t *mixed) {
  int bytes = lanes * size;
  bool is_dense = __builtin_constant_p(step) && step == size;
  uint64_t bits = pj_mask_bits(mask, bytes) & pj_low_bits(count * size);
  if (!(bits | *mixed)) return;
  *mixed = *mixed << 1 | (is_dense ? bits - 1 < pj_low_bits(bytes) - 1 : bits != 0);
  if (!*mixed) {
    if (bits) pj_store_all(p, v, bytes);
    return;
  }
  if (is_dense && pj_store_at_once(p, v, mask, bits, bytes, size, count == lanes)) return;
  if (lanes <= 8) {
    uint64_t spare[8];
#pragma GCC unroll 8
    for (int k = 0; k < lanes; k++) {
      char *base = pj_place_or_spare(bits >> k * size & 1, (char *)p + k * (step - size), (char *)spare);
      __builtin_memcpy(base + k * size, (const char *)v + k * size, size);
    }
  } else if (is_dense && bits == pj_low_bits(bytes)) {
    pj_store_all(p, v, bytes);
  } else { /* among many lanes, one mispredicted end of a loop costs less than a store for each */
    for (bits &= UINT64_MAX / pj_low_bits(size); bits; bits &= bits - 1) {
      uint64_t at = __builtin_ctzll(bits);
      __builtin_memcpy((char *)p + (is_dense ? (int64_t)at : (int64_t)at / size * step), (const char *)v + at, size);
    }
  }
}

/* The mask has lanes as wide as the vector's. The function that uses this declares `pj_mixed`. */
#define pj_store_masked(mask, p, step, v, count)                                                  \
  ({                                                                                              \
    __auto_type pj_lanes = (v);                                                                   \
    __auto_type pj_mask = (mask);                                                                 \
    enum { PJ_SIZE = sizeof pj_lanes[0] };                                                        \
    pj_store_lanes(p, step, &pj_lanes, &pj_mask, sizeof pj_lanes / PJ_SIZE, PJ_SIZE, count, &pj_mixed); \
  })

#endif
