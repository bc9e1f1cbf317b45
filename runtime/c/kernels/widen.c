/* Turns packed weights into float32 during a run, for the steps that cannot read them as they lie. */
#include "formats.h"

enum { WIDEN_CHUNK = 16 }; /* rows at a time, so that nine taps of them stay in the first-level cache */

#define PANEL_OF(record, encoding, index) \
    (Panel) { encoding, (record)->weights.data, (index) * (record)->weights.strides[1], (index) * PANEL }

static void widen_panels(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Widen *w = record;
    const Floats2 out = w->out;
    Encoding encoding = ENCODING(w, 0);
    _Alignas(IRC_ALIGNMENT) float wide[WIDEN_CHUNK * PANEL];
    for (isize first = 0; first < out.shape[0]; first += WIDEN_CHUNK) {
        for (isize panel = begin; panel < end; panel++) {
            isize rows = least(WIDEN_CHUNK, out.shape[0] - first), columns = least(PANEL, out.shape[1] - panel * PANEL);
            widen_rows(PANEL_OF(w, &encoding, panel), first, rows, wide);
            float *to = out.data + first * out.strides[0] + panel * PANEL;
            for (isize row = 0; row < rows; row++, to += out.strides[0])
                for (isize at = 0; at < columns; at += LANES)
                    store_first(to + at, load(wide + row * PANEL + at), columns - at);
        }
    }
}

/* The whole matrix. */
static void widen(Worker *worker, const Widen *w) {
    irc_parallel(worker, widen_panels, w, w->weights.shape[1], 2 * w->weights.shape[1] * w->out.shape[0]);
}

static void take_some_columns(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const TakeColumns *t = record;
    isize depth = t->out.shape[1];
    Encoding encoding = ENCODING(t, 0);
    _Alignas(IRC_ALIGNMENT) float wide[WIDEN_CHUNK * PANEL];
    for (isize item = begin; item < end; item++) {
        isize column = t->columns.data[item];
        float *to = t->out.data + item * t->out.strides[0];
        for (isize first = 0; first < depth; first += WIDEN_CHUNK) {
            isize rows = least(WIDEN_CHUNK, depth - first);
            widen_rows(PANEL_OF(t, &encoding, column / PANEL), first, rows, wide);
            for (isize row = 0; row < rows; row++) to[first + row] = wide[row * PANEL + column % PANEL];
        }
    }
}

/* Each of the columns as a row: the lookup in an embedding that a product shares. */
static void take_columns(Worker *worker, const TakeColumns *t) {
    irc_parallel(worker, take_some_columns, t, t->out.shape[0], 8 * t->out.shape[0] * t->out.shape[1]);
}

/* Along one axis, by the matrices of the NumPy kernel. */
INLINE void filter_spectrum(int side, vec a, vec b, vec c, vec *s) {
    s[0] = a, s[side - 1] = c;
    if (side == 4) {
        s[1] = (a + c + b) * 0.5f, s[2] = (a + c - b) * 0.5f;
        return;
    }
    s[1] = (a + c + b) * (1.f / 3), s[2] = (b - (a + c)) * (1.f / 3);
    s[3] = (4 * a + 2 * b + c) * (-4.f / 15), s[4] = (a - 2 * b + 4 * c) * (1.f / 15);
}

INLINE void transform_chunk(int side, const float *taps, isize count, float *to, isize place_stride) {
    for (isize at = 0; at < count; at += LANES) {
        vec half[3][6], spectrum[6];
        UNROLLED for (int i = 0; i < 3; i++) {
            const float *row = taps + 3 * i * WIDEN_CHUNK * PANEL + at;
            filter_spectrum(side, load(row), load(row + WIDEN_CHUNK * PANEL), load(row + 2 * WIDEN_CHUNK * PANEL),
                            half[i]);
        }
        UNROLLED for (int j = 0; j < side; j++) {
            filter_spectrum(side, half[0][j], half[1][j], half[2][j], spectrum);
            UNROLLED for (int i = 0; i < side; i++) store(to + (i * side + j) * place_stride + at, spectrum[i]);
        }
    }
}

static void transform_panels(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const TransformFilters *t = record;
    isize inputs = t->out.shape[2];
    Encoding encoding = ENCODING(t, 0);
    _Alignas(IRC_ALIGNMENT) float taps[9 * WIDEN_CHUNK * PANEL];
    for (isize panel = begin; panel < end; panel++) {
        for (isize first = 0; first < inputs; first += WIDEN_CHUNK) {
            isize rows = least(WIDEN_CHUNK, inputs - first);
            for (int tap = 0; tap < 9; tap++)
                widen_rows(PANEL_OF(t, &encoding, panel), tap * inputs + first, rows, taps + tap * WIDEN_CHUNK * PANEL);
            float *to = PIXEL(t->out, 0, panel, first);
            if (t->out.shape[0] == 16) transform_chunk(4, taps, rows * PANEL, to, t->out.strides[0]);
            else transform_chunk(6, taps, rows * PANEL, to, t->out.strides[0]);
        }
    }
}

/* 3x3 filters as the spectra that the kernel `winograd` takes. */
static void transform_filters(Worker *worker, const TransformFilters *t) {
    irc_parallel(worker, transform_panels, t, t->out.shape[1], 3 * count_pixels(t->out.shape));
}
