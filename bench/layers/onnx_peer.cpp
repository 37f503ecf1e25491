// ONNX Runtime, with a session for each copy of the weights. The sessions share one pool of threads.
#include <array>

#include "layers/onnx_model.hpp"
#include "layers/peer.hpp"
#include "shapes/element.hpp"
#include "shared_library.hpp"

namespace bench::layers {
namespace {

// Places in the table OrtApi, which only ever grows.
enum Function {
    kGetErrorMessage = 2,
    kDisableTelemetryEvents = 6,
    kCreateSessionFromArray = 8,
    kRun = 9,
    kCreateSessionOptions = 10,
    kCreateTensorWithDataAsOrtValue = 49,
    kCreateCpuMemoryInfo = 69,
    kCreateEnvWithGlobalThreadPools = 119,
    kDisablePerSessionThreads = 120,
    kCreateThreadingOptions = 121,
    kSetGlobalIntraOpNumThreads = 147,
    kSetGlobalInterOpNumThreads = 148
};
constexpr uint32_t kApiVersion = 17;
constexpr int kLogOnlyFatal = 4, kDeviceAllocator = 0, kDefaultMemory = 0;

struct ApiBase {
    void* const* (*table)(uint32_t version);
    const char* (*version)();
};

const ApiBase& load(const std::string& library) {
    return *SharedLibrary::with_own_runtime(library).call<const ApiBase*>("OrtGetApiBase");
}

class OnnxRunner : public Runner {
public:
    OnnxRunner(const Task& task, OnnxOperator op)
        : table_(load(task.library).table(kApiVersion)), stack_(task.stack) {
        if (table_ == nullptr) throw std::runtime_error("it is older than 1.17");
        void* const threading = create(kCreateThreadingOptions);
        call(kSetGlobalIntraOpNumThreads, threading, static_cast<int>(task.threads));
        call(kSetGlobalInterOpNumThreads, threading, 1);
        void* const environment =
            create(kCreateEnvWithGlobalThreadPools, kLogOnlyFatal, "bmm-bench", threading);
        call(kDisableTelemetryEvents, environment);
        void* const options = create(kCreateSessionOptions);
        call(kDisablePerSessionThreads, options);
        const std::string model = onnx_model(stack_, op);
        while (std::ssize(sessions_) < task.copies)
            sessions_.push_back(
                create(kCreateSessionFromArray, environment, model.data(), model.size(), options));
        for (size_t i = 0; i < stack_.weights().size(); ++i)
            names_.push_back({"a" + std::to_string(i), "c" + std::to_string(i)});
    }

    void prepare(int64_t rows, const Outputs& outputs) override {
        inputs_ = outputs_ = {};
        for (size_t i = 0; i < outputs.size(); ++i) {
            const Layer& layer = stack_.weights()[i].layer;
            add(inputs_, names_[i][0], stack_.kind().input, {layer.rows(rows), layer.k}, stack_.input());
            add(outputs_, names_[i][1], stack_.kind().output, {layer.rows(rows), layer.n}, outputs[i]);
        }
        // A session allocates when it meets a shape, and the race may give each only one turn.
        for (int64_t copy = 1; copy < std::ssize(sessions_); ++copy) run(copy);
    }

    void run(int64_t copy) override {
        call(kRun, sessions_[copy], nullptr, inputs_.names.data(), inputs_.values.data(),
             inputs_.values.size(), outputs_.names.data(), outputs_.values.size(), outputs_.values.data());
    }

private:
    struct Bindings {
        std::vector<const char*> names;
        std::vector<void*> values;
    };

    void call(Function function, auto... arguments) const {
        if (void* failure =
                reinterpret_cast<void* (*)(decltype(arguments)...)>(table_[function])(arguments...))
            throw std::runtime_error(
                reinterpret_cast<const char* (*)(void*)>(table_[kGetErrorMessage])(failure));
    }

    void* create(Function function, auto... arguments) const {
        void* handle = nullptr;
        call(function, arguments..., &handle);
        return handle;
    }

    void add(Bindings& bindings, const std::string& name, bmm_dtype dtype, std::array<int64_t, 2> shape,
             const Bytes& memory) const {
        bindings.names.push_back(name.c_str());
        bindings.values.push_back(create(kCreateTensorWithDataAsOrtValue,
                                         create(kCreateCpuMemoryInfo, kDeviceAllocator, kDefaultMemory),
                                         memory.data(), shape[0] * shape[1] * element(dtype).bytes,
                                         shape.data(), shape.size(), onnx_type(dtype)));
    }

    void* const* table_;
    const Stack& stack_;
    std::vector<void*> sessions_;
    std::vector<std::array<std::string, 2>> names_;  // of each layer's input and output
    Bindings inputs_, outputs_;
};

std::string version(const std::string& library) {
    return load(library).version();
}

std::vector<Way> ways(const Kind& kind) {
    const auto way = [](const char* name, bool rounds, OnnxOperator op) {
        return Way{name, rounds, starter<OnnxRunner>(op)};
    };
    if (kind.codes == BMM_F32) return {way("Gemm", false, OnnxOperator::kGemm)};
    if (kind.output == BMM_I32) return {way("MatMulInteger", false, OnnxOperator::kMatMulInteger)};
    if (kind.scales == 0 || kind.format == BMM_WEIGHTS_E2M1 || !is_integer_byte(kind.codes)) return {};
    if (kind.group == 0) return {way("DynamicQuantizeMatMul", true, OnnxOperator::kDynamicQuantizeMatMul)};
    return {way("MatMulNBits at level 4", true, OnnxOperator::kNBitsLevel4),
            way("MatMulNBits at level 1", false, OnnxOperator::kNBitsLevel1)};
}

}  // namespace

const Peer kOnnxRuntime{"ONNX Runtime", "libonnxruntime.so.1", version, ways};

}  // namespace bench::layers
