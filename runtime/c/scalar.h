/* What the generated loops compute with. Every function is defined for all its arguments. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels.h"

/* These end the run, with `where` as the place in the model. */
#define TRY(call)                    \
    do {                             \
        Status status_ = (call);     \
        if (status_) return status_; \
    } while (0)
#define REQUIRE(condition, where, problem) \
    if (!(condition)) return irc_fail(c, IRC_BAD_SIZE, where, problem)
#define REQUIRE_SIZE(size, where) \
    REQUIRE((size) >= 0 && (size) <= IRC_MAX_SIZE, where, "a size is negative or too large")
#define WRAP_INDEX(index, size, where)  \
    if ((index) < 0) (index) += (size); \
    if ((index) < 0 || (index) >= (size)) return irc_fail(c, IRC_BAD_INDEX, where, irc_describe(IRC_BAD_INDEX))

/* Runs a kernel on a record of its operands. */
#define CALL(kernel, ...)                            \
    do c->kernels->kernel(&c->caller, &__VA_ARGS__); \
    while (0)

/* The weights are one blob or, in a Python package, a table of addresses. */
#define WEIGHT_AT(number) (((const void *const *)c->weights)[number])
#define WEIGHT(offset) ((const void *)((const char *)c->weights + (offset)))
#define COUNT(...) element_count(sizeof((isize[]){__VA_ARGS__}) / sizeof(isize), (isize[]){__VA_ARGS__})

#define HELPER static inline __attribute__((unused))

HELPER int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
HELPER int64_t wrapping_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
HELPER int64_t wrapping_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
HELPER int64_t min_int(int64_t a, int64_t b) { return a < b ? a : b; }
HELPER int64_t max_int(int64_t a, int64_t b) { return a > b ? a : b; }
HELPER uint64_t min_uint(uint64_t a, uint64_t b) { return a < b ? a : b; }
HELPER uint64_t max_uint(uint64_t a, uint64_t b) { return a > b ? a : b; }
HELPER int64_t abs_int(int64_t x) { return x < 0 ? wrapping_sub(0, x) : x; }
HELPER int64_t sign_int(int64_t x) { return (x > 0) - (x < 0); }
HELPER int64_t broadcast(int64_t a, int64_t b) { return a == 1 ? b : a; }

/* Division by zero gives zero. */
HELPER int64_t trunc_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? wrapping_sub(0, a) : a / b; }
HELPER int64_t trunc_mod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
HELPER bool rounds_up(int64_t a, int64_t b) { return trunc_mod(a, b) != 0 && (a < 0) != (b < 0); }
HELPER int64_t floor_div(int64_t a, int64_t b) { return trunc_div(a, b) - rounds_up(a, b); }
HELPER int64_t floor_mod(int64_t a, int64_t b) { return trunc_mod(a, b) + (rounds_up(a, b) ? b : 0); }
HELPER uint64_t div_uint(uint64_t a, uint64_t b) { return b ? a / b : 0; }
HELPER uint64_t mod_uint(uint64_t a, uint64_t b) { return b ? a % b : 0; }

HELPER uint64_t pow_uint(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

HELPER int64_t pow_int(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)pow_uint((uint64_t)base, (uint64_t)(exponent < 0 ? exponent & 1 : exponent));
}

HELPER uint64_t shift_left(uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }
HELPER uint64_t shift_right_uint(uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; }
HELPER int64_t shift_right_int(int64_t a, int64_t b) { return a >> ((uint64_t)b < 64 ? b : 63); }

/* A float that no integer holds gives the lowest one, as on x86. */
HELPER int32_t to_int32(double x) { return x > -0x1p31 - 1 && x < 0x1p31 ? (int32_t)x : INT32_MIN; }
HELPER int64_t to_int64(double x) { return x >= -0x1p63 && x < 0x1p63 ? (int64_t)x : INT64_MIN; }
HELPER uint64_t to_uint64(double x) { return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)to_int64(x); }

/* Each of these exists as `name` for doubles and as `namef` for floats, like those of math.h. NaN wins. */
#define FLOAT_FUNCTIONS(T, f)                                                                                    \
    HELPER T lesser##f(T a, T b) { return a < b || a != a ? a : b; }                                             \
    HELPER T greater##f(T a, T b) { return a > b || a != a ? a : b; }                                            \
    HELPER T clip##f(T x, T low, T high) { return x < low ? low : x > high ? high : x; }                         \
    HELPER T sign##f(T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }                                    \
    HELPER T leaky##f(T x, T slope) { return x < 0 ? x * slope : x; }                                            \
    HELPER T elu##f(T x, T alpha) { return x < 0 ? alpha * expm1##f(x) : x; }                                    \
    HELPER T sigmoid##f(T x) { return 1 / (1 + exp##f(-x)); }                                                    \
    HELPER T silu##f(T x) { return x / (1 + exp##f(-x)); }                                                       \
    HELPER T hard_swish##f(T x) { return x * clip##f(x / 6 + (T)0.5, 0, 1); }                                    \
    HELPER T softplus##f(T x) { return greater##f(x, 0) + log1p##f(exp##f(-fabs##f(x))); }                       \
    HELPER T gelu##f(T x) { return x * (T)0.5 * erfc##f(x * (T) - 0.70710678118654752); }                        \
    HELPER T gelu_tanh##f(T x) { return x * sigmoid##f((T)1.5957691216057308 * (x + (T)0.044715 * x * x * x)); } \
    HELPER T modulo##f(T a, T b) {                                                                               \
        T rest = fmod##f(a, b);                                                                                  \
        return rest == 0 ? copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                          \
    }

FLOAT_FUNCTIONS(float, f)
FLOAT_FUNCTIONS(double, )

#define BIT_CASTS(name, Float, Bits)           \
    HELPER Bits name##_bits(Float x) {         \
        Bits bits;                             \
        memcpy(&bits, &x, sizeof x);           \
        return bits;                           \
    }                                          \
    HELPER Float name##_from_bits(Bits bits) { \
        Float x;                               \
        memcpy(&x, &bits, sizeof x);           \
        return x;                              \
    }

BIT_CASTS(float, float, uint32_t)
BIT_CASTS(double, double, uint64_t)

/* The nearest value, ties to even, of a format with these fraction bits, lowest normal exponent and highest value. */
HELPER float round_to_format(double x, int fraction_bits, int lowest_exponent, double highest, float beyond) {
    /* Adding a power of two whose last place is the format's spacing at `x` rounds to that. */
    int exponent = (int)(double_bits(x) >> 52 & 0x7ff) - 1023;
    exponent = exponent < lowest_exponent ? lowest_exponent : exponent > 128 ? 128 : exponent;
    double rounder = double_from_bits((uint64_t)(exponent - fraction_bits + 52 + 1023) << 52);
    double sum = fabs(x) + rounder, rounded = sum - rounder;
    return (float)copysign(rounded > highest ? beyond : rounded, x);
}

HELPER float positive_or_nan(float x) { return x > 0 ? x : NAN; }
HELPER float nan_to_zero(float x) { return x != x ? 0 : x; }
HELPER int64_t within_or_zero(double x, int low, int count) { return x > low - 1 && x < low + count ? (int)x : 0; }

/* float16 is stored as its bits, and computed as a float that is rounded after each operation. */
HELPER float round_to_half(double x) { return round_to_format(x, 10, -14, 65504, INFINITY); }

HELPER float half_from_bits(uint16_t bits) {
    uint32_t magnitude = (uint32_t)(bits & 0x7fff) << 13, sign_bit = (uint32_t)(bits & 0x8000) << 16;
    if (magnitude >= 0x7c00u << 13) return float_from_bits(sign_bit | 0x7f800000u | magnitude);
    return float_from_bits(sign_bit | magnitude) * 0x1p112f;
}

/* For a float that float16 holds exactly. */
HELPER uint16_t half_bits(float x) {
    uint32_t sign_bit = float_bits(x) >> 16 & 0x8000;
    if (!isfinite(x)) return (uint16_t)(sign_bit | 0x7c00 | (x != x ? (float_bits(x) >> 13 & 0x3ff) | 0x200 : 0));
    return (uint16_t)(sign_bit | float_bits(fabsf(x) * 0x1p-112f) >> 13);
}
