/* What the examples share: stopping at an error, making tensors, checking values and timing. */
#ifndef BMM_EXAMPLE_H
#define BMM_EXAMPLE_H

#include <bmm/bmm.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Extents or strides, written in place. */
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})

static inline void check(bmm_status status) {
    if (status == BMM_OK) return;
    fprintf(stderr, "%s: %s\n", bmm_status_name(status), bmm_last_error());
    exit(EXIT_FAILURE);
}

static inline void expect_near(const char* what, double found, double expected, double tolerance) {
    if (fabs(found - expected) <= tolerance) return;
    fprintf(stderr, "%s is %.9g, but should be %.9g to within %g\n", what, found, expected, tolerance);
    exit(EXIT_FAILURE);
}

/* BMM_DEVICE if it is set, else the first GPU, else the CPU. */
static inline bmm_context* open_device(void) {
    bmm_context* context;
    check(bmm_context_create("auto", NULL, &context));
    return context;
}

static inline bmm_tensor* new_tensor(bmm_stream* stream, bmm_dtype dtype, int32_t rank,
                                     const int64_t* shape) {
    bmm_tensor* tensor;
    check(bmm_tensor_create(stream, dtype, rank, shape, &tensor));
    return tensor;
}

static inline bmm_tensor* new_normal(bmm_stream* stream, bmm_dtype dtype, int32_t rank, const int64_t* shape,
                                     uint64_t seed) {
    bmm_tensor* tensor = new_tensor(stream, dtype, rank, shape);
    check(bmm_tensor_fill_normal(stream, tensor, 0, 1, seed));
    return tensor;
}

static inline bmm_tensor* new_view(const bmm_tensor* base, int64_t offset, int32_t rank, const int64_t* shape,
                                   const int64_t* strides) {
    bmm_tensor* view;
    check(bmm_tensor_view(base, offset, rank, shape, strides, &view));
    return view;
}

static inline size_t bytes_of(const bmm_tensor* tensor) {
    size_t bytes = bmm_dtype_size(bmm_tensor_dtype(tensor));
    for (int32_t axis = 0; axis < bmm_tensor_rank(tensor); ++axis) bytes *= bmm_tensor_shape(tensor)[axis];
    return bytes;
}

/* The elements in row-major order, which the caller frees. */
static inline void* download(bmm_stream* stream, const bmm_tensor* tensor) {
    void* host = malloc(bytes_of(tensor));
    check(bmm_tensor_download(stream, tensor, host, bytes_of(tensor)));
    return host;
}

static inline double dot(const float* x, int64_t x_step, const float* y, int64_t y_step, int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += (double)x[i * x_step] * y[i * y_step];
    return sum;
}

/* Repeats a loop's body on a stream, and keeps its best time:
 *     Stopwatch watch = new_stopwatch(stream);
 *     while (another_lap(&watch)) check(bmm_matmul(...));
 *     print_speed(&watch, flops); */
typedef struct Stopwatch {
    bmm_stream* stream;
    bmm_event *start, *end;
    int laps;
    double best_ms;
} Stopwatch;

enum { kLaps = 5 };

static inline Stopwatch new_stopwatch(bmm_stream* stream) {
    Stopwatch watch = {stream, NULL, NULL, 0, INFINITY};
    check(bmm_event_create(bmm_stream_context(stream), &watch.start));
    check(bmm_event_create(bmm_stream_context(stream), &watch.end));
    return watch;
}

/* Releases the events after the last lap. */
static inline int another_lap(Stopwatch* watch) {
    if (watch->laps > 0) {
        double milliseconds;
        check(bmm_event_record(watch->end, watch->stream));
        check(bmm_event_elapsed_ms(watch->start, watch->end, &milliseconds));
        watch->best_ms = fmin(watch->best_ms, milliseconds);
    }
    if (watch->laps++ < kLaps) {
        check(bmm_event_record(watch->start, watch->stream));
        return 1;
    }
    bmm_event_release(watch->start);
    bmm_event_release(watch->end);
    return 0;
}

static inline void print_speed(const Stopwatch* watch, double flops) {
    printf("  %s, kernel %s: %.1f us, %.3g GFLOP/s (best of %d)\n",
           bmm_context_device(bmm_stream_context(watch->stream)), bmm_last_kernel(), watch->best_ms * 1e3,
           flops / watch->best_ms * 1e-6, kLaps);
}

#endif
