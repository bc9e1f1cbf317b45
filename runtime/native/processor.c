/* Built without the vector flags, so that it can run on a processor that the kernels would crash on.
   The build defines REQUIRED_FEATURES as `HAS("avx2") && ...`, or as 1. */
#define HAS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))

__attribute__((visibility("default"))) int suits_processor(void) { return REQUIRED_FEATURES; }
