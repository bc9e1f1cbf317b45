/* Reads digits that are drawn in text, with the example model as a C library. In this folder:

       irc compile model.pb --target c --out digits_c
       make -j -C digits_c static
       cc classify.c -Idigits_c digits_c/build/libdigits.a -lm -pthread -o classify
       ./classify digits_c/weights.bin
*/
#include <stdio.h>

#include "digits.h"

enum { SIDE = 16, CLASSES = 10, COUNT = 3 };

static const char *const DRAWINGS[SIDE] = {
    "                " "                " "                ",
    "                " "       ##       " "                ",
    "    ########    " "      ####      " "         ##     ",
    "    ########    " "     ##  ##     " "        ###     ",
    "          ##    " "    ##    ##    " "       ####     ",
    "         ##     " "          ##    " "      ## ##     ",
    "         ##     " "         ##     " "     ##  ##     ",
    "        ##      " "        ##      " "     ##  ##     ",
    "        ##      " "       ##       " "    ########    ",
    "        ##      " "       ##       " "    ########    ",
    "       ##       " "      ##        " "         ##     ",
    "       ##       " "     ##         " "         ##     ",
    "      ##        " "    ########    " "         ##     ",
    "      ##        " "    ########    " "         ##     ",
    "                " "                " "                ",
    "                " "                " "                ",
};

int main(int count, char **arguments) {
    static float images[COUNT][SIDE][SIDE];
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < COUNT * SIDE; column++)
            images[column / SIDE][row][column % SIDE] = DRAWINGS[row][column] == '#';

    digits_weights weights;
    digits_model *model = NULL;
    digits_outputs outputs;
    digits_status status = digits_load_weights(&weights, count > 1 ? arguments[1] : "weights.bin");
    if (!status) status = digits_create(&model, &weights, 1);
    if (!status) status = digits_run(model, &(digits_inputs){.batch = COUNT, .image = &images[0][0][0]}, &outputs);
    if (status) fprintf(stderr, "error: %s. %s\n", digits_status_text(status), digits_message(model));

    for (int image = 0; !status && image < COUNT; image++) {
        const float *probabilities = outputs.probabilities.data + image * CLASSES;
        int best = 0;
        for (int digit = 1; digit < CLASSES; digit++)
            if (probabilities[digit] > probabilities[best]) best = digit;
        printf("%d (%.0f%%)\n", best, 100 * probabilities[best]);
    }
    digits_destroy(model);
    digits_unload_weights(&weights);
    return status != DIGITS_OK;
}
