/* Greedy decoding with a compiled language model. It takes the numbers of the prompt's tokens, and prints those that
   follow. The record's sizes are named as in a model from ONNX Runtime's builder; decoder.h shows yours.

       irc compile model.onnx --state auto --target c -o decoder_c && make -C decoder_c
       cc -Idecoder_c examples/generate/generate.c decoder_c/build/libdecoder.a -lm -pthread -o generate
       ./generate decoder_c/weights.bin 6403 1980 253 655
*/
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "decoder.h"

enum { STEPS = 20, MAX_TOKENS = 256 };

static int64_t likeliest(const float *logits, int64_t count) {
    int64_t best = 0;
    for (int64_t token = 1; token < count; token++)
        if (logits[token] > logits[best]) best = token;
    return best;
}

int main(int count, char **arguments) {
    if (count < 3 || count - 2 + STEPS > MAX_TOKENS) return fputs("usage: generate WEIGHTS TOKEN ...\n", stderr), 1;
    int64_t tokens[MAX_TOKENS], mask[MAX_TOKENS], total = 0, seen = 0;
    for (int at = 2; at < count; at++) tokens[total++] = atoll(arguments[at]);
    for (int at = 0; at < MAX_TOKENS; at++) mask[at] = 1;

    decoder_weights weights;
    decoder_model *model = NULL;
    decoder_status status = decoder_load_weights(&weights, arguments[1]);
    if (!status) status = decoder_create(&model, &weights, 2);
    for (int step = 0; !status && step < STEPS; step++) {
        /* The instance holds the keys and values of what it has seen, so it gets only the new tokens. */
        decoder_inputs in = {.batch_size = 1, .sequence_length = total - seen, .total_sequence_length = total};
        in.input_ids = tokens + seen, in.attention_mask = mask;
        decoder_outputs out;
        if ((status = decoder_run(model, &in, &out))) break;
        int64_t vocabulary = out.logits.shape[2];
        seen = total;
        tokens[total++] = likeliest(out.logits.data + (out.logits.shape[1] - 1) * vocabulary, vocabulary);
        printf("%" PRId64 "\n", tokens[seen]);
    }
    if (status) fprintf(stderr, "%s %s\n", decoder_status_text(status), decoder_message(model));
    decoder_destroy(model);
    decoder_unload_weights(&weights);
    return status != DECODER_OK;
}
