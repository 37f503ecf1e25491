// Devices and versions.
#include <cstdio>

#include "runtime/streams.hpp"

using namespace sim;

namespace {

cudaDeviceProp properties_of(int device) {
    require_device(device);
    const Gpu& gpu = settings().gpu;
    cudaDeviceProp p{};
    std::snprintf(p.name, sizeof p.name, "%s", gpu.name);
    p.uuid.bytes[0] = static_cast<char>(device + 1);
    p.pciBusID = device + 1;
    p.major = gpu.arch / 10;
    p.minor = gpu.arch % 10;
    p.multiProcessorCount = gpu.sm_count;
    p.totalGlobalMem = gpu.memory_bytes();
    p.memoryBusWidth = gpu.bus_bits;
    p.l2CacheSize = gpu.l2_bytes;
    p.sharedMemPerBlock = kDefaultSharedLimit;
    p.sharedMemPerBlockOptin = gpu.shared_per_block;
    p.sharedMemPerMultiprocessor = gpu.shared_per_sm;
    p.reservedSharedMemPerBlock = gpu.reserved_shared();
    p.maxThreadsPerMultiProcessor = gpu.threads_per_sm;
    p.maxBlocksPerMultiProcessor = gpu.blocks_per_sm;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = kMaxBlockThreads;
    p.maxThreadsDim[2] = 64;
    p.maxGridSize[0] = INT32_MAX;
    p.maxGridSize[1] = p.maxGridSize[2] = 65535;
    p.regsPerBlock = p.regsPerMultiprocessor = 65536;
    p.warpSize = 32;
    p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = p.memoryPoolsSupported = 1;
    p.clusterLaunch = gpu.arch >= 90 ? 1 : 0;
    return p;
}

size_t attribute_of(cudaDeviceAttr attribute, int device) {
    const cudaDeviceProp p = properties_of(device);
    switch (attribute) {
        case cudaDevAttrComputeCapabilityMajor: return p.major;
        case cudaDevAttrComputeCapabilityMinor: return p.minor;
        case cudaDevAttrMultiProcessorCount: return p.multiProcessorCount;
        case cudaDevAttrClockRate: return settings().gpu.clock_khz;
        case cudaDevAttrMemoryClockRate: return settings().gpu.memory_clock_khz;
        case cudaDevAttrGlobalMemoryBusWidth: return p.memoryBusWidth;
        case cudaDevAttrL2CacheSize: return p.l2CacheSize;
        case cudaDevAttrMaxSharedMemoryPerBlock: return p.sharedMemPerBlock;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return p.sharedMemPerBlockOptin;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return p.sharedMemPerMultiprocessor;
        case cudaDevAttrReservedSharedMemoryPerBlock: return p.reservedSharedMemPerBlock;
        case cudaDevAttrMaxThreadsPerMultiProcessor: return p.maxThreadsPerMultiProcessor;
        case cudaDevAttrMaxBlocksPerMultiprocessor: return p.maxBlocksPerMultiProcessor;
        case cudaDevAttrMaxThreadsPerBlock: return p.maxThreadsPerBlock;
        case cudaDevAttrMaxGridDimX: return p.maxGridSize[0];
        case cudaDevAttrMaxGridDimY: return p.maxGridSize[1];
        case cudaDevAttrMaxGridDimZ: return p.maxGridSize[2];
        case cudaDevAttrMaxRegistersPerBlock: return p.regsPerBlock;
        case cudaDevAttrMaxRegistersPerMultiprocessor: return p.regsPerMultiprocessor;
        case cudaDevAttrWarpSize: return p.warpSize;
        case cudaDevAttrPciBusId: return p.pciBusID;
        case cudaDevAttrUnifiedAddressing: return p.unifiedAddressing;
        case cudaDevAttrManagedMemory: return p.managedMemory;
        case cudaDevAttrConcurrentManagedAccess: return p.concurrentManagedAccess;
        case cudaDevAttrPageableMemoryAccess: return p.pageableMemoryAccess;
        case cudaDevAttrMemoryPoolsSupported: return p.memoryPoolsSupported;
        case cudaDevAttrClusterLaunch: return p.clusterLaunch;
        case cudaDevAttrIntegrated: return p.integrated;
        case cudaDevAttrComputeMode: return cudaComputeModeDefault;
        default:
            report(format("cudaDeviceGetAttribute: attribute %d is not modelled", attribute));
            refuse(cudaErrorInvalidValue);
    }
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* version) {
    *version = settings().driver_version;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    return api(__func__, kQuery, [&] { *count = settings().devices; });
}

cudaError_t cudaGetDevice(int* device) {
    return api(__func__, kQuery, [&] { *device = this_thread().contexts.empty() ? 0 : current_device(); });
}

cudaError_t cudaSetDevice(int device) {
    return api(__func__, kQuery, [&] {
        require_device(device);
        set_current_context(&runtime().contexts[device]);
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    return api(__func__, kQuery, [&] { *properties = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    return api(__func__, kQuery, [&] { *value = static_cast<int>(attribute_of(attribute, device)); });
}

cudaError_t cudaDeviceSynchronize() {
    return api(__func__, kOrdinary, [] {
        for (const auto& stream : all_streams()) {
            if (stream->device == current_device()) forbid_capture(*stream);
        }
        synchronise_device(current_device());
    });
}
