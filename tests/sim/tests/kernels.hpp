// Kernels for the simulator's own tests. All take the same arguments, and run as 128 threads a block.
#pragma once

#include <cstdint>

namespace test {

constexpr int kThreads = 128;

struct Arguments {
    const float* in;
    float* out;
    int n;
    int fault;  // 0 for the correct kernel, or which fault to plant
};

enum class Kernel : uint8_t {
    // out = in reversed, for one block, each by another road.
    kReverseWithBarrier,   // 1: no barrier before reading; 2: none before reusing the tile
    kReverseWithAsync,     // 1: no wait for cp.async; 2: no barrier after it
    kReverseWithBulk,      // the fault is added to the bytes that the mbarrier expects
    kReverseAndBulkStore,  // 1: no proxy fence; 2: the source is reused early; 3: no wait
    kReverseWithCopyArrival,
    kSwapInWarp,     // out[i] = in[i ^ 1]; 1: no __syncwarp
    kCopy,           // n elements; 1: the tail runs one over
    kCopyVectors,    // n float4s; the fault offsets the source by that many floats
    kNamedBarriers,  // out = in; 1: two halves of the block wait at different barriers
    kWgmma,          // out = 16; 1: no wait; 2: no proxy fence; 3: an operand is overwritten in flight
    kSwapBlocks,     // a cluster of two exchanges halves; 1: a block exits while the other may read it
    kTurnstile,      // each block waits for the one before; out[0], zero at first, counts them
    kStrided,        // reads global and shared memory n floats apart
};

const void* kernel(Kernel which);

// Ordinary C++ that gives kMathResults values for each input, the same on the host as on the device.
constexpr int kMathResults = 36;
void math_on_host(const double* inputs, int count, double* results);
void math_on_device(const double* inputs, int count, double* results);

}  // namespace test
