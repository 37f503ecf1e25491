// ggml's CPU backend: a graph of products, with the weights in its plain buffer or in one that repacks them.
#include <array>
#include <cstring>

#include "layers/peer.hpp"
#include "shared_library.hpp"

namespace bench::layers {
namespace {

struct InitParams {
    size_t bytes;
    void* memory;
    bool no_data;
};

struct PoolParams {
    std::array<bool, 512> cpus;
    int threads, priority;
    uint32_t poll;
    bool is_pinned, is_paused;
};

// -1 if ggml has no such type.
int type_of(bmm_dtype dtype) {
    return dtype == BMM_F32 ? 0 : dtype == BMM_F16 ? 1 : dtype == BMM_BF16 ? 30 : -1;
}

int type_of(const Kind& kind) {
    return kind.is_gguf() ? kind.gguf() : type_of(kind.codes);
}

class GgmlRunner : public Runner {
public:
    GgmlRunner(const Task& task, bool repacks)
        : library_(task.library),
          stack_(task.stack),
          compute_(library_.get<int(void*, void*)>("ggml_backend_graph_compute")) {
        call<void>("log_set", +[](int, const char*, void*) {}, nullptr);
        backend_ = call("backend_cpu_init");
        auto pool = call<PoolParams>("threadpool_params_default", static_cast<int>(task.threads));
        call<void>("backend_cpu_set_n_threads", backend_, pool.threads);
        call<void>("backend_cpu_set_threadpool", backend_, call("threadpool_new", &pool));

        void* const buffer_type = repacks ? repacking_buffer_type() : call("backend_cpu_buffer_type");
        const Copy first = allocate(buffer_type);
        for (size_t i = 0; i < first.tensors.size(); ++i) {
            const Bytes& codes = stack_.weights()[i].codes;
            call<void>("backend_tensor_set", first.tensors[i], codes.data(), size_t{0}, codes.size());
        }
        copies_.push_back(first);
        while (std::ssize(copies_) < task.copies) {
            std::memcpy(call("backend_buffer_get_base", copies_.emplace_back(allocate(buffer_type)).buffer),
                        call("backend_buffer_get_base", first.buffer),
                        call<size_t>("backend_buffer_get_size", first.buffer));
        }
    }

    void prepare(int64_t rows, const Outputs& outputs) override {
        for (Copy& copy : copies_) {
            void* const context = new_context();
            copy.graph = call("new_graph_custom", context, most_tensors(), false);
            for (size_t i = 0; i < outputs.size(); ++i) {
                void* const input = new_input(context, i, rows);
                void* const product = call("mul_mat", context, copy.tensors[i], input);
                place(input, stack_.input());
                place(product, outputs[i]);
                call<void>("build_forward_expand", copy.graph, product);
            }
        }
    }

    void run(int64_t copy) override {
        if (compute_(backend_, copies_[copy].graph) != 0) throw std::runtime_error("its graph failed");
    }

private:
    struct Copy {
        std::vector<void*> tensors;
        void* buffer = nullptr;
        void* graph = nullptr;
    };

    template <typename Result = void*>
    Result call(const std::string& name, auto... arguments) const {
        return library_.call<Result>("ggml_" + name, arguments...);
    }

    size_t most_tensors() const { return 3 * stack_.weights().size(); }

    void* new_context() const {
        const size_t bytes = most_tensors() * call<size_t>("tensor_overhead") +
                             call<size_t>("graph_overhead_custom", most_tensors(), false);
        return call("init", InitParams{bytes, nullptr, true});
    }

    void* new_input(void* context, size_t index, int64_t rows) const {
        const Layer& layer = stack_.weights()[index].layer;
        return call("new_tensor_2d", context, type_of(stack_.kind().input), layer.k, layer.rows(rows));
    }

    // A buffer may round a tensor's size up to its alignment.
    void place(void* tensor, const Bytes& memory) const {
        void* const buffer = call("backend_cpu_buffer_from_ptr", memory.data(), memory.size() + Bytes::kLine);
        call<int>("backend_tensor_alloc", buffer, tensor, memory.data());
    }

    Copy allocate(void* buffer_type) const {
        Copy copy;
        void* const context = new_context();
        for (const Weights& weights : stack_.weights()) {
            copy.tensors.push_back(
                call("new_tensor_2d", context, type_of(stack_.kind()), weights.layer.k, weights.layer.n));
        }
        copy.buffer = call("backend_alloc_ctx_tensors_from_buft", context, buffer_type);
        if (copy.buffer == nullptr) throw std::bad_alloc();
        return copy;
    }

    void* repacking_buffer_type() const {
        void* const device = call("backend_get_device", backend_);
        auto* const extra_types = reinterpret_cast<void** (*)(void*)>(call(
            "backend_reg_get_proc_address", call("backend_cpu_reg"), "ggml_backend_dev_get_extra_bufts"));
        for (void** type = extra_types ? extra_types(device) : nullptr; type && *type; ++type) {
            const Copy trial = allocate(*type);
            void* const context = new_context();
            bool serves = true;
            for (size_t i = 0; i < trial.tensors.size(); ++i) {
                void* const product = call("mul_mat", context, trial.tensors[i], new_input(context, i, 1));
                serves &= call<bool>("backend_dev_supports_op", device, product);
            }
            if (serves) return *type;
        }
        throw Refusal("it does not repack these weights");
    }

    SharedLibrary library_;
    const Stack& stack_;
    int (*compute_)(void*, void*);
    void* backend_ = nullptr;
    std::vector<Copy> copies_;
};

std::string version(const std::string& library) {
    return SharedLibrary(library).call<const char*>("ggml_version");
}

std::vector<Way> ways(const Kind& kind) {
    if (type_of(kind) < 0) return {};
    const bool rounds = kind.is_gguf() || kind.codes != kind.input;
    return {{"plain", rounds, starter<GgmlRunner>(false)}, {"repacked", rounds, starter<GgmlRunner>(true)}};
}

}  // namespace

const Peer kGgml{"ggml", "libggml-cpu.so", version, ways};

}  // namespace bench::layers
