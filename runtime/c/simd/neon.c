/* The kernels, compiled for NEON. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "../kernels.h"

#if IRC_HAS_NEON
#include <arm_neon.h>

#define ISA neon
#define HAS_DOT_PRODUCT IRC_ASSUMES_DOT_PRODUCT
#include "neon.h"
#include "../kernels/all.h"
#endif
