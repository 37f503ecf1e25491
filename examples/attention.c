/* Views and broadcasting: attention scores for heads that are interleaved in each token's row, against keys
 * that all the sequences share. Nothing is transposed, gathered or repeated in memory. */
#include "example.h"

enum { kSequences = 4, kTokens = 128, kKeys = 192, kHeads = 8, kHeadSize = 64, kWidth = kHeads * kHeadSize };

int main(void) {
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* queries = new_normal(stream, BMM_F32, 3, DIMS(kSequences, kTokens, kWidth), 1);
    bmm_tensor* keys = new_normal(stream, BMM_F32, 2, DIMS(kKeys, kWidth), 2);
    bmm_tensor* scores = new_tensor(stream, BMM_F32, 4, DIMS(kSequences, kHeads, kTokens, kKeys));

    /* [sequence, head, token, feature] @ [head, feature, key]: the keys broadcast over the sequences. */
    bmm_tensor* by_head = new_view(queries, 0, 4, DIMS(kSequences, kHeads, kTokens, kHeadSize),
                                   DIMS(kTokens * kWidth, kHeadSize, kWidth, 1));
    bmm_tensor* transposed = new_view(keys, 0, 3, DIMS(kHeads, kHeadSize, kKeys), DIMS(kHeadSize, 1, kWidth));
    const double scale = 1 / sqrt(kHeadSize);
    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) check(bmm_matmul(stream, scale, by_head, transposed, 0, scores, NULL));

    float* host_queries = download(stream, queries);
    float* host_keys = download(stream, keys);
    float* found = download(stream, scores);
    for (int row = 0; row < kSequences * kHeads * kTokens; ++row) {
        const int sequence = row / (kHeads * kTokens), head = row / kTokens % kHeads, token = row % kTokens;
        const float* query = host_queries + (sequence * kTokens + token) * kWidth + head * kHeadSize;
        for (int key = 0; key < kKeys; ++key) {
            const double product = dot(query, 1, host_keys + key * kWidth + head * kHeadSize, 1, kHeadSize);
            expect_near("a score", found[row * kKeys + key], scale * product, 1e-4);
        }
    }
    printf(
        "attention scores, %d sequences x %d interleaved heads against %d shared keys: the first is %.4f\n",
        kSequences, kHeads, kKeys, found[0]);
    print_speed(&watch, 2.0 * kSequences * kHeads * kTokens * kKeys * kHeadSize);

    free(host_queries);
    free(host_keys);
    free(found);
    bmm_tensor* tensors[] = {queries, keys, scores, by_head, transposed};
    for (size_t i = 0; i < sizeof tensors / sizeof tensors[0]; ++i) bmm_tensor_release(tensors[i]);
    bmm_context_release(context);
    return 0;
}
