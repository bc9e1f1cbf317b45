/* The kernels, compiled for any processor. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "../kernels.h"

#if IRC_HAS_GENERIC
#define ISA generic
#include "generic.h"
#include "../kernels/all.h"
#endif
