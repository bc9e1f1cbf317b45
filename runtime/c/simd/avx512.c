/* The kernels, compiled for AVX-512. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "../kernels.h"

#if IRC_HAS_AVX512
#include <immintrin.h>

/* Set here rather than by flags, so that any build system can compile every file alike. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"))), \
                             apply_to = function)
#else
#pragma GCC target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#endif

#define ISA avx512
#include "avx512.h"
#include "../kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
