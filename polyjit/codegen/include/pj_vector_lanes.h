/* Template: the vector types of L lanes, and the helpers of those that the program asked for. */

typedef float VEC(f32) __attribute__((vector_size(L * 4)));
typedef double VEC(f64) __attribute__((vector_size(L * 8)));
typedef int8_t VEC(i8) __attribute__((vector_size(L * 1)));
typedef int16_t VEC(i16) __attribute__((vector_size(L * 2)));
typedef int32_t VEC(i32) __attribute__((vector_size(L * 4)));
typedef int64_t VEC(i64) __attribute__((vector_size(L * 8)));
typedef uint8_t VEC(u8) __attribute__((vector_size(L * 1)));
typedef uint16_t VEC(u16) __attribute__((vector_size(L * 2)));
typedef uint32_t VEC(u32) __attribute__((vector_size(L * 4)));
typedef uint64_t VEC(u64) __attribute__((vector_size(L * 8)));

/* `defined` cannot take a pasted name. This is 0 - - 1 if the macro is defined as nothing, and
   0 - 0 - 1 if it is undefined. */
#define USED(element) (0 - PJ_PASTE(PJ_USE_##element, x, L) - 1 != -1)

#if USED(f32)
#define ELEMENT f32
#define T float
#define BITS 32
#include "pj_vector_float.h"
#endif

#if USED(f64)
#define ELEMENT f64
#define T double
#define BITS 64
#include "pj_vector_float.h"
#endif

#if USED(i8)
#define ELEMENT i8
#define T int8_t
#define BITS 8
#define SIGNED 1
#include "pj_vector_integer.h"
#endif

#if USED(i16)
#define ELEMENT i16
#define T int16_t
#define BITS 16
#define SIGNED 1
#include "pj_vector_integer.h"
#endif

#if USED(i32)
#define ELEMENT i32
#define T int32_t
#define BITS 32
#define SIGNED 1
#include "pj_vector_integer.h"
#endif

#if USED(i64)
#define ELEMENT i64
#define T int64_t
#define BITS 64
#define SIGNED 1
#include "pj_vector_integer.h"
#endif

#if USED(u8)
#define ELEMENT u8
#define T uint8_t
#define BITS 8
#define SIGNED 0
#include "pj_vector_integer.h"
#endif

#if USED(u16)
#define ELEMENT u16
#define T uint16_t
#define BITS 16
#define SIGNED 0
#include "pj_vector_integer.h"
#endif

#if USED(u32)
#define ELEMENT u32
#define T uint32_t
#define BITS 32
#define SIGNED 0
#include "pj_vector_integer.h"
#endif

#if USED(u64)
#define ELEMENT u64
#define T uint64_t
#define BITS 64
#define SIGNED 0
#include "pj_vector_integer.h"
#endif

#undef USED
#undef L
