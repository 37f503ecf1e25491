/* A linear layer with 4-bit weights and an f16 scale for each 32 of them. It is packed once, and then run
 * with its inputs as they are, and again with permission to round them to 8 bits. */
#include "example.h"

enum { kTokens = 4, kInputs = 512, kOutputs = 256, kBlock = 32, kBlocks = kInputs / kBlock };

/* Two codes share a byte, the low nibble first. */
static double weight(const uint8_t* row_codes, const float* row_scales, int input) {
    const int code = row_codes[input / 2] >> (input % 2 * 4) & 15;
    return row_scales[input / kBlock] * (double)(code - 8);
}

/* `rounding` is how far each input may move, as a share of the largest input. */
static void check_outputs(const float* y, const float* x, const uint8_t* codes, const float* scales,
                          double rounding) {
    double largest = 0;
    for (int i = 0; i < kTokens * kInputs; ++i) largest = fmax(largest, fabsf(x[i]));
    for (int64_t token = 0; token < kTokens; ++token) {
        for (int64_t output = 0; output < kOutputs; ++output) {
            double sum = 0, magnitudes = 0;
            for (int input = 0; input < kInputs; ++input) {
                const double w = weight(codes + output * kInputs / 2, scales + output * kBlocks, input);
                sum += x[token * kInputs + input] * w;
                magnitudes += fabs(w);
            }
            expect_near("an output", y[token * kOutputs + output], sum,
                        (rounding + 1e-6) * largest * magnitudes);
        }
    }
}

int main(void) {
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* x = new_normal(stream, BMM_F32, 2, DIMS(kTokens, kInputs), 1);
    bmm_tensor* y = new_tensor(stream, BMM_F32, 2, DIMS(kTokens, kOutputs));

    /* What a checkpoint would hold: one row for each output. */
    bmm_tensor* codes = new_tensor(stream, BMM_U8, 2, DIMS(kOutputs, kInputs / 2));
    bmm_tensor* scales = new_tensor(stream, BMM_F16, 2, DIMS(kOutputs, kBlocks));
    check(bmm_tensor_fill_uniform(stream, codes, 0, 256, 2));
    check(bmm_tensor_fill_uniform(stream, scales, 0.01, 0.02, 3));

    bmm_tensor* wide_scales = new_tensor(stream, BMM_F32, 2, DIMS(kOutputs, kBlocks));
    check(bmm_tensor_copy(stream, wide_scales, scales));
    float *host_x = download(stream, x), *host_scales = download(stream, wide_scales);
    uint8_t* host_codes = download(stream, codes);

    const bmm_pack_options packing = {
        .struct_size = sizeof packing, .format = BMM_WEIGHTS_U4, .block = {1, kBlock}, .scale = scales};
    bmm_tensor* weights;
    check(bmm_tensor_pack(stream, codes, &packing, &weights));
    bmm_tensor_release(codes);
    bmm_tensor_release(scales);

    check(bmm_matmul(stream, 1, x, weights, 0, y, NULL));
    float* unrounded = download(stream, y);
    check_outputs(unrounded, host_x, host_codes, host_scales, 0);

    const bmm_matmul_options options = {.struct_size = sizeof options, .precision = BMM_PRECISION_INT8};
    check(bmm_matmul(stream, 1, x, weights, 0, y, &options));
    float* rounded = download(stream, y);
    check_outputs(rounded, host_x, host_codes, host_scales, 1.0 / 254);

    printf("%d tokens through %d x %d 4-bit weights: checked in full and at INT8\n  %s, kernel %s\n", kTokens,
           kInputs, kOutputs, bmm_context_device(context), bmm_last_kernel());

    void* arrays[] = {host_x, host_scales, host_codes, unrounded, rounded};
    for (size_t i = 0; i < sizeof arrays / sizeof arrays[0]; ++i) free(arrays[i]);
    bmm_tensor* tensors[] = {x, y, wide_scales, weights};
    for (size_t i = 0; i < sizeof tensors / sizeof tensors[0]; ++i) bmm_tensor_release(tensors[i]);
    bmm_context_release(context);
    return 0;
}
