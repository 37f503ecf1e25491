/* A transformer layer with int8 weights: grouped-query attention, and then a mixture of experts.
 * libbmm does every product, with dequantisation, the causal mask, SiLU and the residual sums fused in.
 * Softmax and sorting tokens by expert are not products, so the host does them here. */
#include <string.h>

#include "example.h"

enum {
    kTokens = 64,
    kGroups = 2, /* each has one head of keys and one of values */
    kGroupHeads = 4,
    kHeadSize = 32,
    kWidth = kGroups * kGroupHeads * kHeadSize,
    kKeysAt = kWidth, /* in a token's row of queries, keys and values */
    kValuesAt = kKeysAt + kGroups * kHeadSize,
    kPacked = kValuesAt + kGroups * kHeadSize,
    kExperts = 4,
    kHidden = 512
};

/* `count` int8 matrices, with a scale for each column. */
typedef struct Weights {
    int rows, columns;
    bmm_tensor *values, *scales;
    int8_t* host_values;
    float* host_scales;
} Weights;

typedef struct Layer {
    Weights project, merge, route, up, down;
} Layer;

static Weights new_weights(bmm_stream* stream, int count, int rows, int columns, uint64_t seed) {
    const int skip = count == 1 ? 1 : 0;
    Weights weights = {.rows = rows, .columns = columns};
    weights.values = new_tensor(stream, BMM_I8, 3 - skip, DIMS(count, rows, columns) + skip);
    weights.scales = new_tensor(stream, BMM_F32, 3 - skip, DIMS(count, 1, columns) + skip);
    const double unit = 1 / (73 * sqrt(rows)); /* keeps the activations near 1 */
    check(bmm_tensor_fill_uniform(stream, weights.values, -127, 128, seed));
    check(bmm_tensor_fill_uniform(stream, weights.scales, 0.5 * unit, 1.5 * unit, seed + 100));
    weights.host_values = download(stream, weights.values);
    weights.host_scales = download(stream, weights.scales);
    return weights;
}

static void release_weights(Weights* weights) {
    bmm_tensor_release(weights->values);
    bmm_tensor_release(weights->scales);
    free(weights->host_values);
    free(weights->host_scales);
}

static void softmax(float* row, int length) {
    float largest = row[0], sum = 0;
    for (int i = 0; i < length; ++i) largest = fmaxf(largest, row[i]);
    for (int i = 0; i < length; ++i) sum += row[i] = expf(row[i] - largest);
    for (int i = 0; i < length; ++i) row[i] /= sum;
}

static int best_expert(const float* logits) {
    int best = 0;
    for (int expert = 1; expert < kExperts; ++expert) best = logits[expert] > logits[best] ? expert : best;
    return best;
}

/* ---- The layer, on the device ---- */

/* output = activation(input @ weights + residual), with each token's own expert if there are `offsets`. */
static bmm_tensor* linear(bmm_stream* stream, const char* name, const bmm_tensor* input,
                          const Weights* weights, const bmm_tensor* offsets, const bmm_tensor* residual,
                          bmm_activation activation) {
    bmm_tensor* output = new_tensor(stream, BMM_F32, 2, DIMS(kTokens, weights->columns));
    const bmm_matmul_options options = {.struct_size = sizeof options,
                                        .activation = activation,
                                        .addend = residual,
                                        .scale_b = weights->scales};
    const double beta = residual != NULL ? 1 : 0;
    check(offsets != NULL
              ? bmm_matmul_ragged(stream, 1, input, weights->values, beta, output, offsets, &options)
              : bmm_matmul(stream, 1, input, weights->values, beta, output, &options));
    printf("  %-12s kernel %s\n", name, bmm_last_kernel());
    return output;
}

static bmm_tensor* new_causal_mask(bmm_stream* stream) {
    float mask[kTokens][kTokens];
    for (int token = 0; token < kTokens; ++token) {
        for (int key = 0; key < kTokens; ++key) mask[token][key] = key <= token ? 0 : -INFINITY;
    }
    bmm_tensor* tensor = new_tensor(stream, BMM_F32, 2, DIMS(kTokens, kTokens));
    check(bmm_tensor_upload(stream, tensor, mask, sizeof mask));
    return tensor;
}

/* The batch is [group, head in the group]. Keys and values have extent 1 on the second, so they broadcast. */
static bmm_tensor* attend(bmm_stream* stream, const bmm_tensor* packed) {
    const int64_t heads[] = {kGroups, kGroupHeads, kTokens, kHeadSize};
    bmm_tensor* queries = new_view(packed, 0, 4, heads, DIMS(kGroupHeads * kHeadSize, kHeadSize, kPacked, 1));
    bmm_tensor* keys =
        new_view(packed, kKeysAt, 4, DIMS(kGroups, 1, kHeadSize, kTokens), DIMS(kHeadSize, 0, 1, kPacked));
    bmm_tensor* values =
        new_view(packed, kValuesAt, 4, DIMS(kGroups, 1, kTokens, kHeadSize), DIMS(kHeadSize, 0, kPacked, 1));
    bmm_tensor* mask = new_causal_mask(stream);
    bmm_tensor* scores = new_tensor(stream, BMM_F32, 4, DIMS(kGroups, kGroupHeads, kTokens, kTokens));
    const bmm_matmul_options masked = {.struct_size = sizeof masked, .bias = mask};
    check(bmm_matmul(stream, 1 / sqrt(kHeadSize), queries, keys, 0, scores, &masked));
    printf("  %-12s kernel %s\n", "scores", bmm_last_kernel());

    float* rows = download(stream, scores);
    for (int row = 0; row < kGroups * kGroupHeads * kTokens; ++row) softmax(rows + row * kTokens, kTokens);
    check(bmm_tensor_upload(stream, scores, rows, bytes_of(scores)));
    free(rows);

    bmm_tensor* attended = new_tensor(stream, BMM_F32, 2, DIMS(kTokens, kWidth));
    bmm_tensor* by_head =
        new_view(attended, 0, 4, heads, DIMS(kGroupHeads * kHeadSize, kHeadSize, kWidth, 1));
    check(bmm_matmul(stream, 1, scores, values, 0, by_head, NULL));
    printf("  %-12s kernel %s\n", "values", bmm_last_kernel());

    bmm_tensor* finished[] = {queries, keys, values, mask, scores, by_head};
    for (size_t i = 0; i < sizeof finished / sizeof finished[0]; ++i) bmm_tensor_release(finished[i]);
    return attended;
}

/* Sorts the rows of `hidden` by expert, notes where each token went, and returns the experts' offsets. */
static bmm_tensor* sort_by_expert(bmm_stream* stream, const bmm_tensor* logits, bmm_tensor* hidden,
                                  int* place) {
    static float sorted[kTokens][kWidth];
    float* host_logits = download(stream, logits);
    float* rows = download(stream, hidden);
    int32_t ends[kExperts + 1] = {0};
    for (int expert = 0, next = 0; expert < kExperts; ends[++expert] = next) {
        for (int token = 0; token < kTokens; ++token) {
            if (best_expert(host_logits + token * kExperts) != expert) continue;
            place[token] = next;
            memcpy(sorted[next++], rows + token * kWidth, sizeof sorted[0]);
        }
    }
    free(host_logits);
    free(rows);
    bmm_tensor* offsets = new_tensor(stream, BMM_I32, 1, DIMS(kExperts + 1));
    check(bmm_tensor_upload(stream, offsets, ends, sizeof ends));
    check(bmm_tensor_upload(stream, hidden, sorted, sizeof sorted));
    return offsets;
}

/* Token t's output is row place[t] of the result. */
static bmm_tensor* forward(bmm_stream* stream, const Layer* layer, const bmm_tensor* input, int* place) {
    bmm_tensor* packed =
        linear(stream, "q, k and v", input, &layer->project, NULL, NULL, BMM_ACTIVATION_NONE);
    bmm_tensor* attended = attend(stream, packed);
    bmm_tensor* hidden = linear(stream, "merge", attended, &layer->merge, NULL, input, BMM_ACTIVATION_NONE);
    bmm_tensor* logits = linear(stream, "router", hidden, &layer->route, NULL, NULL, BMM_ACTIVATION_NONE);
    bmm_tensor* offsets = sort_by_expert(stream, logits, hidden, place);
    bmm_tensor* wide = linear(stream, "experts up", hidden, &layer->up, offsets, NULL, BMM_ACTIVATION_SILU);
    bmm_tensor* output =
        linear(stream, "experts down", wide, &layer->down, offsets, hidden, BMM_ACTIVATION_NONE);

    bmm_tensor* finished[] = {packed, attended, hidden, logits, offsets, wide};
    for (size_t i = 0; i < sizeof finished / sizeof finished[0]; ++i) bmm_tensor_release(finished[i]);
    return output;
}

/* ---- The same layer in plain loops, a token at a time ---- */

static void plain_linear(const float* input, const Weights* weights, int expert, float* output) {
    const int8_t* matrix = weights->host_values + expert * weights->rows * weights->columns;
    for (int column = 0; column < weights->columns; ++column) {
        double sum = 0;
        for (int row = 0; row < weights->rows; ++row)
            sum += (double)input[row] * matrix[row * weights->columns + column];
        output[column] = (float)(sum * weights->host_scales[expert * weights->columns + column]);
    }
}

/* `cache` holds the earlier tokens' keys and values, and gains this one's. */
static void plain_forward(const Layer* layer, const float* input, int token, float* cache, float* output) {
    float attended[kWidth], hidden[kWidth], logits[kExperts], wide[kHidden], weights[kTokens];
    plain_linear(input, &layer->project, 0, cache + token * kPacked);
    for (int head = 0; head < kGroups * kGroupHeads; ++head) {
        const float* query = cache + token * kPacked + head * kHeadSize;
        const float* group = cache + head / kGroupHeads * kHeadSize;
        for (int key = 0; key <= token; ++key) {
            weights[key] =
                (float)(dot(query, 1, group + key * kPacked + kKeysAt, 1, kHeadSize) / sqrt(kHeadSize));
        }
        softmax(weights, token + 1);
        for (int i = 0; i < kHeadSize; ++i) {
            attended[head * kHeadSize + i] =
                (float)dot(weights, 1, group + kValuesAt + i, kPacked, token + 1);
        }
    }
    plain_linear(attended, &layer->merge, 0, hidden);
    for (int i = 0; i < kWidth; ++i) hidden[i] += input[i];
    plain_linear(hidden, &layer->route, 0, logits);
    plain_linear(hidden, &layer->up, best_expert(logits), wide);
    for (int i = 0; i < kHidden; ++i) wide[i] /= 1 + expf(-wide[i]);
    plain_linear(wide, &layer->down, best_expert(logits), output);
    for (int i = 0; i < kWidth; ++i) output[i] += hidden[i];
}

int main(void) {
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    Layer layer = {new_weights(stream, 1, kWidth, kPacked, 1), new_weights(stream, 1, kWidth, kWidth, 2),
                   new_weights(stream, 1, kWidth, kExperts, 3),
                   new_weights(stream, kExperts, kWidth, kHidden, 4),
                   new_weights(stream, kExperts, kHidden, kWidth, 5)};
    bmm_tensor* input = new_normal(stream, BMM_F32, 2, DIMS(kTokens, kWidth), 6);

    printf("an int8 transformer layer on %s: %d tokens, %d heads in %d groups, %d experts\n",
           bmm_context_device(context), kTokens, kGroups * kGroupHeads, kGroups, kExperts);
    int place[kTokens];
    bmm_tensor* output = forward(stream, &layer, input, place);

    static float cache[kTokens * kPacked];
    float* host_input = download(stream, input);
    float* found = download(stream, output);
    for (int token = 0; token < kTokens; ++token) {
        float expected[kWidth];
        plain_forward(&layer, host_input + token * kWidth, token, cache, expected);
        for (int i = 0; i < kWidth; ++i)
            expect_near("an output", found[place[token] * kWidth + i], expected[i], 1e-4);
    }
    printf("  all %d outputs agree with plain loops to 1e-4\n", kTokens * kWidth);

    free(host_input);
    free(found);
    Weights* all[] = {&layer.project, &layer.merge, &layer.route, &layer.up, &layer.down};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; ++i) release_weights(all[i]);
    bmm_tensor_release(input);
    bmm_tensor_release(output);
    bmm_context_release(context);
    return 0;
}
