/* Picks the kernels for the processor at hand. */
#include "kernels.h"

#if IRC_HAS_AVX2 || IRC_HAS_AVX512
#include <cpuid.h>

typedef struct {
    bool avx2, avx512, vnni, bfloat16;
} Features;

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The system must also save the wide registers, which XCR0 tells. */
static Features processor_features(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, HAS_AVX512_BF16 = 1 << 5 };
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return (Features){0};
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    bool bfloat16 = __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, HAS_AVX512_BF16);
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return (Features){0};
    return (Features){
        .avx2 = has_all(saved, SAVES_YMM) && has_all(b, bit_AVX2),
        .avx512 = has_all(saved, SAVES_ZMM) && has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL),
        .vnni = has_all(c, bit_AVX512VNNI),
        .bfloat16 = bfloat16,
    };
}
#endif

#if IRC_HAS_NEON_DOT
#include <sys/auxv.h>

/* HWCAP_ASIMDDP, which older C libraries do not define. */
static bool has_dot_product(void) { return getauxval(AT_HWCAP) & 1 << 20; }
#endif

Abilities irc_abilities(void) {
#if IRC_HAS_AVX2 || IRC_HAS_AVX512
    unsigned a, b, c, d;
    bool is_amd = __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
    return (Abilities){.has_bfloat16 = processor_features().bfloat16, .widens_freely = is_amd};
#else
    return (Abilities){0};
#endif
}

const Kernels *irc_choose_kernels(void) {
#if IRC_HAS_AVX2 || IRC_HAS_AVX512
    Features has = processor_features();
#endif
#if IRC_HAS_AVX512
    if (has.avx512 && (has.vnni || !IRC_MULTIPLIES_BYTES)) return &IRC_NAME(avx512);
#endif
#if IRC_HAS_AVX2
    if (has.avx2) return &IRC_NAME(avx2);
#endif
#if IRC_HAS_NEON_DOT
    if (has_dot_product()) return &IRC_NAME(neon_dot);
#endif
#if IRC_HAS_NEON
    return &IRC_NAME(neon);
#elif IRC_HAS_GENERIC
    return &IRC_NAME(generic);
#else
    return NULL;
#endif
}
