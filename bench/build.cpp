#include "build.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "cpu/program_pool.hpp"
#include "shared_library.hpp"

namespace bench {

Build::Build(const std::string& path, bmm_stream* twin) {
    try {
        // Given a bare name, the loader would answer with the library that it already has.
        const SharedLibrary library(std::filesystem::absolute(path));
#define BENCH_LOAD(name) name = library.get<decltype(bmm_##name)>("bmm_" #name);
        BENCH_LIBBMM_FUNCTIONS(BENCH_LOAD)
#undef BENCH_LOAD
#define BENCH_FIND(name) name = library.find<decltype(bmm_##name)>("bmm_" #name);
        BENCH_LATER_FUNCTIONS(BENCH_FIND)
#undef BENCH_FIND
    } catch (const Refusal& refusal) {
        throw std::invalid_argument(
            fmt::format("--beside is '{}', but must be the file of a libbmm: {}", path, refusal.what()));
    }

    const bmm_context* model = bmm_stream_context(twin);
    bmm_context_options options{};
    options.struct_size = sizeof options;
    options.threads = bmm_context_threads(model);
    bmm_context* context = nullptr;
    check(context_create(bmm_context_device(model), &options, &context));
    own_context_.reset(context, context_release);
    stream_ = context_default_stream(context);
    if (void* cuda_stream = bmm_stream_native_handle(twin)) {
        check(stream_wrap_cuda(context, cuda_stream, &stream_));
        own_stream_.reset(stream_, stream_release);
    }
}

Build Build::with_callers_loop(bmm_stream* twin) {
    const bmm_context* model = bmm_stream_context(twin);
    if (!is_cpu(model))
        throw std::invalid_argument(
            fmt::format("--device is {}, but must be cpu for --callers-loop", bmm_context_device(model)));
    bmm_context_options options{};
    options.struct_size = sizeof options;
    options.threads = bmm_context_threads(model);
    const auto pool = std::make_shared<ProgramPool>(options.threads);
    options.parallel_for = ProgramPool::parallel_for;
    options.parallel_user = pool.get();
    bmm_context* context = nullptr;
    bench::check(bmm_context_create("cpu", &options, &context));
    Build build(bmm_context_default_stream(context));
    build.own_context_.reset(context, [pool](bmm_context* own) { bmm_context_release(own); });
    return build;
}

std::string Build::version_text() const {
    const uint32_t number = version();
    return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

std::shared_ptr<bmm_tensor> Build::wrap(const bmm_tensor* tensor) const {
    if (tensor == nullptr) return nullptr;
    bmm_tensor* wrapped = nullptr;
    check(tensor_wrap(stream_context(stream_), bmm_tensor_data(tensor), bmm_tensor_dtype(tensor),
                      bmm_tensor_rank(tensor), bmm_tensor_shape(tensor), bmm_tensor_strides(tensor),
                      &wrapped));
    return {wrapped, tensor_release};
}

}  // namespace bench
