/* What all kernels build on the operations of an instruction set. */
#pragma once

/* The address of a row of a view of rank 4. */
#define PIXEL(view, image, row, column) \
    ((view).data + (image) * (view).strides[0] + (row) * (view).strides[1] + (column) * (view).strides[2])

/* These two touch at most `count` floats, where `count` is positive. The other lanes load as zero. */
INLINE vec load_first(const float *from, isize count) {
    return __builtin_expect(count >= LANES, 1) ? load(from) : load_some(from, count);
}

INLINE void store_first(float *to, vec x, isize count) {
    if (__builtin_expect(count >= LANES, 1)) store(to, x);
    else store_some(to, x, count);
}

INLINE vec load_padded(const float *from, isize count, float padding) {
    return count >= LANES ? load(from) : choose(first_lanes(count), load_some(from, count), splat(padding));
}

/* NaN wins. */
INLINE vec maximum(vec a, vec b) { return choose(b != b, b, at_least(a, b)); }
INLINE vec minimum(vec a, vec b) { return choose(b != b, b, at_most(a, b)); }
INLINE float maximum_of_lanes(vec x) { return any_lane(x != x) ? NAN : peak_of_lanes(x); }
INLINE vec clamp(vec x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }

INLINE isize count_pixels(const isize *shape) { return shape[0] * shape[1] * shape[2]; }
