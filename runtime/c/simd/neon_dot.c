/* The kernels, compiled for NEON with the dot product of ARMv8.2. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "../kernels.h"

#if IRC_HAS_NEON_DOT
#include <arm_neon.h>

/* Set here rather than by flags, so that any build system can compile every file alike. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#else
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

#define ISA neon_dot
#define HAS_DOT_PRODUCT 1
#include "neon.h"
#include "../kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
