#include "device.hpp"

namespace bench {

Context open_context(const std::string& device, int64_t threads, const std::string& tuning_file) {
    bmm_context_options options{};
    options.struct_size = sizeof options;
    options.threads = threads;
    options.tuning_file = tuning_file.empty() ? nullptr : tuning_file.c_str();
    return make<Context>(bmm_context_create, device.c_str(), &options);
}

std::unique_ptr<Platform> open_platform(const Context& context, const Arguments& arguments) {
    const bool with_peers =
        !arguments.no_peers && !arguments.explain && !arguments.layers && arguments.cliffs.calls == 0;
    if (is_cpu(context.get())) return make_cpu_platform(context.get(), with_peers, arguments.peer_prefix);
#if BMM_BENCH_CUDA
    GpuMode mode = arguments.sweeps() ? GpuMode::kSweep : GpuMode::kEager;
    if (arguments.measure.graph) mode = GpuMode::kGraph;
    if (arguments.measure.profile) mode = GpuMode::kProfile;
    return make_gpu_platform(context.get(), with_peers, arguments.cache_bytes, mode);
#else
    throw std::runtime_error("this bmm-bench was built without CUDA");
#endif
}

}  // namespace bench
