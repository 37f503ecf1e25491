// A build of libbmm whose products are timed: the one that bmm-bench is linked to, or another beside it. Both
// are called through this table, so that neither has the shorter path.
#pragma once

#include <memory>
#include <string>

#include "library.hpp"

namespace bench {

// clang-format off
#define BENCH_LIBBMM_FUNCTIONS(EACH) \
    EACH(version) EACH(last_error) EACH(last_kernel) \
    EACH(context_create) EACH(context_release) EACH(context_default_stream) \
    EACH(stream_wrap_cuda) EACH(stream_release) EACH(stream_context) EACH(tensor_wrap) EACH(tensor_release) \
    EACH(tensor_copy) \
    EACH(matmul) EACH(matmul_ragged) EACH(matmul_tune) EACH(gemm_batched_ex) EACH(gemm_grouped_ex) \
    EACH(sgemm) EACH(sgemm_strided_batched) EACH(sgemm_batched) \
    EACH(dgemm) EACH(dgemm_strided_batched) EACH(dgemm_batched)
// Release 1.0 lacks these, so in another build they may be null.
#define BENCH_LATER_FUNCTIONS(EACH) EACH(plan_create) EACH(plan_run) EACH(plan_release) EACH(tensor_pack)
// clang-format on

class Build {
public:
    // The linked library, working on `stream`.
    explicit Build(bmm_stream* stream) : stream_(stream) {}
    // The library at `path`, with a context like that of `twin`, and on a GPU the same CUDA stream. Throws
    // std::invalid_argument if it is not a libbmm.
    Build(const std::string& path, bmm_stream* twin);
    // The linked library, with a context like that of `twin` whose threads are a ProgramPool's. Throws
    // std::invalid_argument if that is not the CPU.
    static Build with_callers_loop(bmm_stream* twin);

    bmm_stream* stream() const { return stream_; }
    std::string version_text() const;
    void check(bmm_status status) const { bench::check(status, last_error); }
    // This build's handle to the elements of one of the linked library's tensors. Null gives null.
    std::shared_ptr<bmm_tensor> wrap(const bmm_tensor* tensor) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name`
#define BENCH_DECLARE(name) decltype(&bmm_##name) name = bmm_##name;
    BENCH_LIBBMM_FUNCTIONS(BENCH_DECLARE)
    BENCH_LATER_FUNCTIONS(BENCH_DECLARE)
#undef BENCH_DECLARE

private:
    std::shared_ptr<bmm_context> own_context_;
    std::shared_ptr<bmm_stream> own_stream_;
    bmm_stream* stream_ = nullptr;
};

}  // namespace bench
