/* Fills the padding around an image of uint8 values. */
static void fill_quantized_border(Worker *worker, const FillQuantizedBorder *b) {
    (void)worker;
    isize height = b->out.shape[1], width = b->out.shape[2], channels = b->out.shape[3];
    for (isize image = 0; width && channels && image < b->out.shape[0]; image++) {
        for (isize line = 0; line < height; line++) {
            uint8_t *row = b->out.data + (image * height + line) * width * channels;
            bool is_padding = line < b->top || line >= height - b->bottom;
            memset(row, (int)b->value, (size_t)((is_padding ? width - b->right : b->left) * channels));
            memset(row + (width - b->right) * channels, (int)b->value, (size_t)(b->right * channels));
        }
    }
}
