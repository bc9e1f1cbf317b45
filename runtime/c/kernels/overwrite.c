/* Writes new entries into a cache, from each row's own start. Entries before `length` go into the journal first. */
#include "vectors.h"

static void overwrite(Worker *worker, const Overwrite *o) {
    isize count = o->update.shape[2], width = o->update.shape[3];
    for (isize row = 0; row < o->update.shape[0]; row++) {
        isize start = o->starts.data[row * o->starts.strides[0]];
        for (isize run = 0; run < o->update.shape[1]; run++) {
            float *to = o->out.data + row * o->out.strides[0] + run * o->out.strides[1] + start * o->out.strides[2];
            const float *from = o->update.data + row * o->update.strides[0] + run * o->update.strides[1];
            for (isize entry = 0; entry < count; entry++, to += o->out.strides[2], from += o->update.strides[2]) {
                if (start + entry < o->length && !irc_remember(worker->context, to, sizeof *to * (size_t)width)) return;
                memcpy(to, from, sizeof *to * (size_t)width);
            }
        }
    }
}
