// Streams that really defer work. A task runs when something waits for it or, failing that, after a delay; a
// wait runs only what it depends on, so a missing dependency shows as a wrong result.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <thread>

#include "runtime/runtime.hpp"

namespace sim {

using Stream = CUstream_st;

struct Work {
    enum Kind : uint8_t {
        kDevice,       // skipped after a fault
        kBookkeeping,  // always runs
        kHost,         // runs on a thread of its own, without the lock
    };

    std::function<double()> run;  // returns its modelled duration in milliseconds; may throw a Fault
    Kind kind = kDevice;
    const char* name = "";  // for reports
};

// The point at which a stream has finished its first `count` tasks.
struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t count = 0;

    bool reached() const;
};

// The nodes of a graph are in the order of their capture, which respects every dependency.
struct Graph {
    std::vector<Work> nodes;
    bool owns_memory = false;
};

struct Capture {
    Graph graph;
    Stream* origin = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread;
    bool invalidated = false, ended = false;
};

}  // namespace sim

struct CUstream_st : std::enable_shared_from_this<CUstream_st> {
    struct Task {
        sim::Work work;
        std::vector<sim::Mark> after;
    };

    int device = 0;
    bool blocking = true, legacy = false, destroyed = false;
    std::deque<Task> tasks;
    uint64_t finished = 0;
    bool in_host_task = false, timer_waits = false;
    double clock_ms = 0;

    std::shared_ptr<sim::Capture> capture;
    std::set<size_t> captured_before;  // the nodes that this stream's next one would follow

    sim::Mark tail() { return {shared_from_this(), finished + tasks.size()}; }
};

namespace sim {

Stream& create_stream(int device, bool blocking);
bool is_default_stream(cudaStream_t handle);
Stream& find_stream(cudaStream_t handle);
// Also applies the rule that the legacy stream is unusable while a blocking stream captures.
Stream& use_stream(cudaStream_t handle);
const std::vector<std::shared_ptr<Stream>>& all_streams();

// Queues the work, or adds it to the stream's capture.
void enqueue(Stream& stream, Work work, std::vector<Mark> after = {});
// What a wait for the stream must cover.
Mark end_of(Stream& stream);
// These throw the sticky error, if there is one afterwards.
void synchronise(const Mark& mark);
void synchronise_device(int device);
// Throws cudaErrorNotReady unless the mark is reached, and then has the timer start at once.
void query(const Mark& mark);

[[noreturn]] void invalidate_capture(Stream& stream, cudaError_t error);
void forbid_capture(Stream& stream);
// For calls such as cudaMalloc, which a capture in this thread or, in global mode, in any other forbids.
void forbid_during_capture();

}  // namespace sim
