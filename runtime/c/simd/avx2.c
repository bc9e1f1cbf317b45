/* The kernels, compiled for AVX2. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "../kernels.h"

#if IRC_HAS_AVX2
#include <immintrin.h>

/* Set here rather than by flags, so that any build system can compile every file alike. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define ISA avx2
#include "avx2.h"
#include "../kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
