/* Exponentials and activations, within a few units in the last place. NaN passes through them all. */
#pragma once

#include "vectors.h"

/* Adding this to a small float rounds it to an integer. */
#define ROUNDER 0x1.8p23f

INLINE vec horner(vec x, int count, const float *highest_first) {
    vec sum = splat(highest_first[0]);
    UNROLLED for (int term = 1; term < count; term++) sum = multiply_add(sum, x, splat(highest_first[term]));
    return sum;
}

#define POLYNOMIAL(x, ...) horner(x, sizeof((float[]){__VA_ARGS__}) / sizeof(float), (const float[]){__VA_ARGS__})

/* For x from -104 to 89: exp(x) = 2^n exp(r), with r = x - n log 2 small enough for Taylor's series. */
INLINE vec bounded_exponential(vec x) {
    vec n = multiply_add(x, splat(1.44269504f), splat(ROUNDER)) - ROUNDER;
    vec r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    return times_power_of_two(POLYNOMIAL(r, 1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1, 1), n);
}

INLINE vec exponential(vec x) { return bounded_exponential(clamp(x, -104, 89)); }

/* Subnormal results are slow, and make no difference to a sum that holds a 1. */
INLINE vec one_plus_exponential(vec x) { return 1 + bounded_exponential(clamp(x, -80, 89)); }
INLINE vec normal_exponential(vec x) { return choose(x < -87, splat(0), bounded_exponential(clamp(x, -87, 89))); }

INLINE vec sigmoid(vec x) { return 1 / one_plus_exponential(-x); }
INLINE vec silu(vec x) { return x / one_plus_exponential(-x); }

INLINE vec hyperbolic_tangent(vec x) {
    vec near_zero = x * POLYNOMIAL(x * x, 62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3, 1);
    return choose(absolute(x) < 0.3f, near_zero, 1 - 2 / one_plus_exponential(x + x));
}

/* erf(x) = tanh(erf_argument(x)), with the polynomial of the reference kernel. */
INLINE vec erf_argument(vec x) {
    return x * POLYNOMIAL(at_most(x * x, splat(4.2f * 4.2f)), 1.41852898e-07f, -5.66848773e-06f, 8.76374037e-05f,
                          -6.19784868e-04f, -1.91830551e-04f, 0.102769056f, 1.12837927f);
}

INLINE vec error_function(vec x) { return hyperbolic_tangent(erf_argument(x)); }
INLINE vec gelu(vec x) { return x / one_plus_exponential(-2 * erf_argument(x * 0.707106781f)); }

INLINE vec approximate_gelu(vec x) {
    return x / one_plus_exponential(x * POLYNOMIAL(x * x, -1.59576912f * 0.044715f, -1.59576912f));
}

INLINE vec relu(vec x) { return at_least(x, splat(0)); }
INLINE vec prelu(vec x, vec slope) { return choose(x < 0, x * slope, x); }
INLINE vec hard_sigmoid(vec x, float alpha, float beta) { return clamp(x * alpha + beta, 0, 1); }
INLINE vec hard_swish(vec x) { return x * hard_sigmoid(x, 1.f / 6, 0.5f); }
INLINE vec square(vec x) { return x * x; }

/* exp(x) - 1 = 2t / (1 - t) with t = tanh(x / 2), which stays accurate near zero. */
INLINE vec elu(vec x, float alpha) {
    vec t = hyperbolic_tangent(at_most(x, splat(0)) * 0.5f);
    return (t + t) / (1 - t) * alpha + relu(x);
}

/* log(1 + e) = 2 atanh(e / (2 + e)), whose series is short for e up to 1. */
INLINE vec softplus(vec x) {
    vec e = exponential(-absolute(x)), s = e / (2 + e);
    return s * POLYNOMIAL(s * s, 2.f / 13, 2.f / 11, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2) + relu(x);
}
