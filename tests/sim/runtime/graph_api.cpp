// Stream capture and the replay of graphs.
#include <utility>

#include "runtime/streams.hpp"

using namespace sim;

struct CUgraph_st {
    std::shared_ptr<Graph> graph;
};

struct CUgraphExec_st {
    std::shared_ptr<Graph> graph;
    Mark last_launch;
};

namespace {

cudaError_t instantiate(const char* name, cudaGraphExec_t* executable, cudaGraph_t graph) {
    return api(name, kOrdinary, [&] {
        require(graph != nullptr);
        require(!graph->graph->owns_memory || graph->graph.use_count() == 1, cudaErrorNotSupported, name,
                "a graph with allocation nodes can have only one instantiation at a time");
        *executable = new CUgraphExec_st{graph->graph, {}};
    });
}

}  // namespace

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    return api(__func__, kQuery | kReleases, [&] { std::swap(*mode, this_thread().capture_mode); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
    return api(__func__, kOrdinary, [&] {
        const Stream& stream = find_stream(handle);
        for (const auto& other : all_streams()) {
            require(!stream.legacy || !other->capture || !other->blocking || other->device != stream.device,
                    cudaErrorStreamCaptureImplicit);
        }
        *status = !stream.capture               ? cudaStreamCaptureStatusNone
                  : stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                                : cudaStreamCaptureStatusActive;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
    return api(__func__, kOrdinary, [&] {
        Stream& stream = find_stream(handle);
        require(!stream.legacy, cudaErrorStreamCaptureUnsupported);
        require(!stream.capture, cudaErrorIllegalState);
        stream.capture = std::make_shared<Capture>(Capture{{}, &stream, mode, std::this_thread::get_id()});
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
    return api(__func__, kQuery | kReleases, [&] {
        *graph = nullptr;
        Stream& stream = find_stream(handle);
        const std::shared_ptr<Capture> capture = stream.capture;
        require(capture != nullptr, cudaErrorIllegalState);
        require(capture->origin == &stream, cudaErrorStreamCaptureUnmatched);
        require(
            capture->mode == cudaStreamCaptureModeRelaxed || capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);

        const bool joined = stream.captured_before.size() == capture->graph.nodes.size();
        auto captured = std::make_shared<Graph>(std::move(capture->graph));
        capture->ended = true;
        for (const auto& member : all_streams()) {
            if (member->capture != capture) continue;
            member->capture = nullptr;
            member->captured_before.clear();
        }
        require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
        require(joined, cudaErrorStreamCaptureUnjoined);
        *graph = new CUgraph_st{std::move(captured)};
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
    return instantiate(__func__, executable, graph);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
    return instantiate(__func__, executable, graph);
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
    return api(__func__, kOrdinary, [&] {
        require(graph != nullptr);
        require(!graph->graph->owns_memory, cudaErrorNotSupported);
        *clone = new CUgraph_st{std::make_shared<Graph>(*graph->graph)};
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
    return api(__func__, kOrdinary, [&] {
        require(executable != nullptr);
        Stream& stream = use_stream(handle);
        forbid_capture(stream);
        // Launches of one executable never overlap.
        if (!executable->last_launch.reached()) enqueue(stream, {}, {executable->last_launch});
        for (const Work& node : executable->graph->nodes) enqueue(stream, node);
        executable->last_launch = stream.tail();
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return api(__func__, kQuery | kReleases, [&] {
        require(graph != nullptr);
        delete graph;
    });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return api(__func__, kQuery | kReleases, [&] {
        require(executable != nullptr);
        delete executable;
    });
}
