// Kernel attributes, occupancy, launch limits and launches.
#include <algorithm>

#include "runtime/kernels.hpp"
#include "runtime/streams.hpp"

using namespace sim;

namespace {

Extent extent_of(dim3 sides) {
    return {sides.x, sides.y, sides.z};
}

Kernel::Attributes& attributes_of(Kernel& kernel) {
    return kernel.attributes[current_device()];
}

int dynamic_shared_limit(Kernel& kernel) {
    const int raised = attributes_of(kernel).dynamic_shared_limit;
    return raised >= 0 ? raised : kDefaultSharedLimit - static_cast<int>(kernel.program->static_shared_bytes);
}

int thread_limit(const Function& entry) {
    const uint64_t stated = std::max(volume(entry.max_threads), volume(entry.required_threads));
    return stated != 0 ? static_cast<int>(stated) : kMaxBlockThreads;
}

// Registers are left out: only ptxas knows how many a kernel takes.
int blocks_per_sm(const Program& program, uint64_t threads, size_t dynamic_shared) {
    const Gpu& gpu = settings().gpu;
    const size_t shared = program.static_shared_bytes + dynamic_shared + gpu.reserved_shared();
    const size_t by_threads = gpu.threads_per_sm / ((threads + kLanes - 1) / kLanes * kLanes);
    return static_cast<int>(
        std::min({size_t(gpu.blocks_per_sm), by_threads, gpu.shared_per_sm / std::max<size_t>(shared, 1)}));
}

Extent cluster_of(const cudaLaunchConfig_t& config, Kernel& kernel) {
    const Extent required = kernel.program->entry->required_cluster;
    Extent cluster = volume(required) != 0 ? required : Extent{1, 1, 1};
    const char* name = kernel.name().c_str();
    for (unsigned index = 0; index < config.numAttrs; ++index) {
        const cudaLaunchAttribute& attribute = config.attrs[index];
        if (attribute.id == cudaLaunchAttributeClusterDimension) {
            cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
        } else {
            require(attribute.id == cudaLaunchAttributeIgnore ||
                        attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization,
                    cudaErrorInvalidValue, name, "this launch attribute is not modelled");
        }
    }
    const auto rule = [name](bool holds, const char* text) {
        require(holds, cudaErrorInvalidClusterSize, name, text);
    };
    rule(volume(required) == 0 || cluster == required, "the cluster differs from the kernel's own");
    rule(volume(cluster) == 1 || settings().gpu.arch >= 90, "clusters need compute capability 9.0");
    rule(volume(cluster) >= 1 && volume(cluster) <= (attributes_of(kernel).large_clusters ? 16 : 8),
         "a cluster has 1 to 8 blocks, or 16 if the kernel opts in");
    for (int axis = 0; axis < 3; ++axis)
        rule(extent_of(config.gridDim)[axis] % cluster[axis] == 0, "the grid must be whole clusters");
    return cluster;
}

Launch check_launch(const cudaLaunchConfig_t& config, Kernel& kernel) {
    const Program& program = *kernel.program;
    const char* name = kernel.name().c_str();
    Launch launch;
    launch.program = &program;
    launch.grid = extent_of(config.gridDim);
    launch.block = extent_of(config.blockDim);
    launch.dynamic_shared_bytes = config.dynamicSmemBytes;
    launch.device = current_device();
    launch.sm_count = settings().gpu.sm_count;

    const uint64_t threads = volume(launch.block);
    require(launch.grid[0] <= INT32_MAX && std::max(launch.grid[1], launch.grid[2]) <= 65535 &&
                volume(launch.grid) != 0,
            cudaErrorInvalidConfiguration, name,
            "a grid is 1 to 2^31 - 1 blocks in x, and 1 to 65535 in y and z");
    require(threads >= 1 && threads <= kMaxBlockThreads && launch.block[2] <= 64,
            cudaErrorInvalidConfiguration, name, "a block has 1 to 1024 threads, and at most 64 in z");
    const Extent required = program.entry->required_threads;
    require(static_cast<int>(threads) <= thread_limit(*program.entry) &&
                (volume(required) == 0 || required == launch.block),
            cudaErrorInvalidValue, name, "the block breaks the kernel's launch bounds");
    require(config.dynamicSmemBytes <= static_cast<size_t>(dynamic_shared_limit(kernel)),
            cudaErrorInvalidValue, name,
            "more dynamic shared memory than cudaFuncSetAttribute has allowed on this device");
    launch.cluster = cluster_of(config, kernel);
    launch.starts_early =
        std::any_of(config.attrs, config.attrs + config.numAttrs, [](const cudaLaunchAttribute& attribute) {
            return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
                   attribute.val.programmaticStreamSerializationAllowed != 0;
        });
    require(!launch.starts_early || !kernel.has_constant_loads, cudaErrorInvalidValue, name,
            "ld.global.nc is not ordered by griddepcontrol.wait, so this kernel must not start early");
    const size_t resident_blocks = launch.sm_count * blocks_per_sm(program, threads, config.dynamicSmemBytes);
    launch.resident_clusters = std::max<size_t>(1, resident_blocks / volume(launch.cluster));
    return launch;
}

// The modelled time is a launch overhead plus one instruction a cycle on each SM that has a block.
double execute(Kernel& kernel, const Launch& launch) {
    LastLaunch& last = last_launch();
    last.kernel = nullptr;
    const uint64_t seed = settings().seed << 32 | runtime().usage.launches++;
    try {
        run_grid(launch, seed, last.counters);
    } catch (const Fault& fault) {
        report_fault(fault,
                     format("kernel %.400s\n  BMM_SIM_SEED=%lu", kernel.name().c_str(), settings().seed));
        return 0;
    }
    kernel.has_run = true;
    last.kernel = &kernel;
    std::ranges::copy(launch.grid, last.summary.grid);
    std::ranges::copy(launch.block, last.summary.block);
    std::ranges::copy(launch.cluster, last.summary.cluster);
    last.summary.starts_early = launch.starts_early ? 1 : 0;
    last.summary.shared_bytes = launch.program->static_shared_bytes + launch.dynamic_shared_bytes;
    if (settings().trace) trace_last_launch();
    const auto busy_sms = static_cast<double>(std::min<uint64_t>(launch.sm_count, volume(launch.grid)));
    return 0.002 + static_cast<double>(last.counters.steps) / (busy_sms * settings().gpu.clock_khz);
}

cudaError_t launch_kernel(const char* name, const cudaLaunchConfig_t& config, const void* function,
                          void** arguments) {
    return api(name, kOrdinary, [&] {
        Kernel& kernel = load_kernel(function);
        Stream& stream = use_stream(config.stream);
        require(stream.device == current_device(), cudaErrorInvalidResourceHandle, kernel.name().c_str(),
                "the stream is not of the current device");
        Launch launch = check_launch(config, kernel);
        launch.parameters.resize(kernel.program->parameter_bytes);
        for (const auto [offset, bytes] : kernel.program->parameters)
            std::memcpy(&launch.parameters[offset], *arguments++, bytes);
        enqueue(stream, {[&kernel, launch = std::move(launch)] { return execute(kernel, launch); }});
    });
}

// What <<<>>> has stated and the kernel's stub has yet to take. Arguments may themselves launch kernels.
constexpr int kMaxNesting = 8;
thread_local cudaLaunchConfig_t pushed_configs[kMaxNesting];
thread_local int pushed_count = 0;

}  // namespace

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
    return launch_kernel(__func__, {grid, block, shared, stream, nullptr, 0}, function, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
    return launch_kernel(__func__, *config, function, arguments);
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
    return api(__func__, kOrdinary, [&] {
        Kernel& kernel = load_kernel(function);
        if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
            require(value >= 0 && value <= settings().gpu.shared_per_block -
                                               static_cast<int>(kernel.program->static_shared_bytes));
            attributes_of(kernel).dynamic_shared_limit = value;
        } else if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
            attributes_of(kernel).large_clusters = value != 0;
        } else {
            require(attribute == cudaFuncAttributePreferredSharedMemoryCarveout && value >= -1 &&
                    value <= 100);
        }
    });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
    return api(__func__, kOrdinary, [&] {
        Kernel& kernel = load_kernel(function);
        *attributes = {};
        attributes->ptxVersion = kernel.program->target;
        attributes->binaryVersion = kernel.binary_arch;
        attributes->sharedSizeBytes = kernel.program->static_shared_bytes;
        attributes->maxDynamicSharedSizeBytes = dynamic_shared_limit(kernel);
        attributes->maxThreadsPerBlock = thread_limit(*kernel.program->entry);
    });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function,
                                                                   int threads, size_t shared, unsigned) {
    return api(__func__, kOrdinary, [&] {
        Kernel& kernel = load_kernel(function);
        require(threads > 0);
        const bool fits = shared <= static_cast<size_t>(dynamic_shared_limit(kernel));
        *blocks = fits ? blocks_per_sm(*kernel.program, threads, shared) : 0;
    });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                          size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
    return api(__func__, kOrdinary, [&] {
        *clusters = static_cast<int>(check_launch(*config, load_kernel(function)).resident_clusters);
    });
}

// NOLINTBEGIN(bugprone-reserved-identifier): these are the names that nvcc's generated code calls.
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    if (pushed_count == kMaxNesting) return 1;
    pushed_configs[pushed_count++] = {grid, block, shared, stream, nullptr, 0};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    if (pushed_count == 0) return cudaErrorMissingConfiguration;
    const cudaLaunchConfig_t& config = pushed_configs[--pushed_count];
    *grid = config.gridDim;
    *block = config.blockDim;
    *shared = config.dynamicSmemBytes;
    *static_cast<cudaStream_t*>(stream) = config.stream;
    return cudaSuccess;
}

// A kernel's handle is its host function.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
    *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
