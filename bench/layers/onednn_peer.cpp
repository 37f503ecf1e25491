// oneDNN's matmul, with the weights reordered to the layout that it asks for.
#include <fmt/format.h>

#include <array>
#include <cstring>

#include "layers/peer.hpp"
#include "shared_library.hpp"

namespace bench::layers {
namespace {

// The values of oneDNN 3's constants.
constexpr int kCpuEngine = 1, kInOrder = 1;
constexpr int kF16 = 1, kBf16 = 2, kF32 = 3, kS32 = 4, kS8 = 5, kU8 = 6, kS4 = 11, kU4 = 12;
constexpr int kAnyOrder = 1, kRowMajor = 3, kColumnMajor = 14;
constexpr int kStrictMath = 0, kBf16Math = 1;
constexpr int kQueryImplementation = 8, kQueryWeights = 131;
constexpr int kSource = 1, kDestination = 17, kWeights = 33, kScalesOf = 4096, kZerosOf = 8192;
constexpr int kUnimplemented = 3;
using Dims = std::array<int64_t, 12>;

struct Argument {
    int role;
    void* memory;
};

// 0 if it is not raced in this type.
int type_of(bmm_dtype dtype) {
    switch (dtype) {
        case BMM_F32: return kF32;
        case BMM_F16: return kF16;
        case BMM_BF16: return kBf16;
        case BMM_I32: return kS32;
        case BMM_I8: return kS8;
        case BMM_U8: return kU8;
        default: return 0;
    }
}

int codes_type(const Kind& kind) {
    if (kind.format == BMM_WEIGHTS_U4) return kind.has_zeros ? kU4 : kS4;
    return kind.format == BMM_WEIGHTS_DENSE ? type_of(kind.codes) : 0;
}

// oneDNN has no reordering of nibbles.
Bytes row_major_nibbles(const Kind& kind, const Weights& weights) {
    const int64_t n = weights.layer.n, k = weights.layer.k;
    if (n % 2 != 0 || k % 2 != 0) throw Refusal("its rows of nibbles are whole bytes");
    const uint8_t signs = kind.has_zeros ? 0 : 0x88;
    Bytes pairs = transposed(weights.codes, n);
    Bytes nibbles(pairs.size());
    for (int64_t term = 0; term < k; term += 2) {
        const uint8_t* const from = pairs.data() + term / 2 * n;
        uint8_t* const to = nibbles.data() + term * n / 2;
        for (int64_t i = 0; i < n / 2; ++i) {
            to[i] = ((from[2 * i] & 0x0F) | from[2 * i + 1] << 4) ^ signs;
            to[n / 2 + i] = (from[2 * i] >> 4 | (from[2 * i + 1] & 0xF0)) ^ signs;
        }
    }
    return nibbles;
}

void require(int status, const std::string& function) {
    if (status == kUnimplemented) throw Refusal("it has no such primitive");
    if (status != 0) throw std::runtime_error(fmt::format("dnnl_{} gave status {}", function, status));
}

class OneDnnRunner : public Runner {
public:
    // Each product first converts its activations to `source_type`, if they have another.
    OneDnnRunner(const Task& task, int source_type)
        : library_(SharedLibrary::with_own_runtime(task.library)),
          stack_(task.stack),
          source_type_(source_type),
          execute_(library_.get<int(void*, void*, int, const Argument*)>("dnnl_primitive_execute")),
          wait_(library_.get<int(void*)>("dnnl_stream_wait")),
          engine_(create("engine_create", kCpuEngine, size_t{0})),
          stream_(create("stream_create", engine_, kInOrder)),
          layers_(stack_.weights().size()),
          steps_(task.copies) {}

    void prepare(int64_t rows, const Outputs& outputs) override {
        const Kind& kind = stack_.kind();
        for (std::vector<Step>& steps : steps_) steps.clear();
        converted_ = Bytes(stack_.input().size());
        for (size_t i = 0; i < layers_.size(); ++i) {
            const Weights& weights = stack_.weights()[i];
            const int64_t m = weights.layer.rows(rows), n = weights.layer.n, k = weights.layer.k;
            void* const source = matrix(m, k, source_type_);
            void* const destination = matrix(m, n, type_of(kind.output));
            void* const plan = plan_product(source, destination, weights.layer);
            void* const layout = library_.call<void*>("dnnl_primitive_desc_query_md", plan, kQueryWeights, 0);
            Packed& packed = layers_[i];
            if (packed.layout == nullptr ||
                library_.call<int>("dnnl_memory_desc_equal", packed.layout, layout) == 0)
                pack(weights, layout, packed);

            const bool converts = source_type_ != type_of(kind.input);
            const Argument input{kSource, memory(source, (converts ? converted_ : stack_.input()).data())};
            const Step conversion = converts ? convert(m, k, source) : Step{};
            void* const product = create("primitive_create", plan);
            for (size_t copy = 0; copy < steps_.size(); ++copy) {
                Step step{product, packed.arguments[copy]};
                step.arguments.insert(step.arguments.end(),
                                      {input, {kDestination, memory(destination, outputs[i].data())}});
                if (quantises()) step.arguments.push_back(input_scale(kSource));
                if (converts) steps_[copy].push_back(conversion);
                steps_[copy].push_back(step);
            }
        }
    }

    void run(int64_t copy) override {
        for (const Step& step : steps_[copy]) execute(step);
        wait_(stream_);
    }

private:
    struct Step {
        void* primitive = nullptr;
        std::vector<Argument> arguments;
    };

    struct Packed {
        void* layout = nullptr;
        std::vector<Bytes> storage;
        std::vector<std::vector<Argument>> arguments;  // for each copy
    };

    void call(const std::string& name, auto... arguments) const {
        require(library_.call<int>("dnnl_" + name, arguments...), name);
    }

    void* create(const std::string& name, auto... arguments) const {
        void* handle = nullptr;
        call(name, &handle, arguments...);
        return handle;
    }

    void execute(const Step& step) const {
        const int status =
            execute_(step.primitive, stream_, std::ssize(step.arguments), step.arguments.data());
        if (status != 0) require(status, "primitive_execute");
    }

    void* matrix(int64_t rows, int64_t columns, int type, int order = kRowMajor) const {
        return create("memory_desc_create_with_tag", 2, Dims{rows, columns}.data(), type, order);
    }

    void* memory(void* layout, void* data) const { return create("memory_create", layout, engine_, data); }
    bool quantises() const { return source_type_ == kS8 && stack_.kind().input != BMM_I8; }
    Argument input_scale(int role) { return {kScalesOf | role, memory(matrix(1, 1, kF32), &input_scale_)}; }

    void set_factors(const char* which, void* attributes, int role, int mask, int64_t group, int type) const {
        call(std::string("primitive_attr_set_") + which, attributes, role, mask, group > 0 ? 2 : 0,
             Dims{group, 1}.data(), type);
    }

    void* plan_product(void* source, void* destination, const Layer& layer) const {
        const Kind& kind = stack_.kind();
        if (kind.group > 0 && layer.k % kind.group != 0) throw Refusal("its groups must divide k");
        void* const attributes = create("primitive_attr_create");
        const int mask = kind.group > 0 ? 3 : 2;
        if (kind.scales != 0) set_factors("scales", attributes, kWeights, mask, kind.group, kF32);
        if (kind.has_zeros) set_factors("zero_points", attributes, kWeights, mask, kind.group, kU8);
        if (quantises()) {
            set_factors("scales", attributes, kSource, 0, 0, kF32);
        } else if (kind.scales != 0) {
            call("primitive_attr_set_fpmath_mode_v2", attributes,
                 source_type_ == kBf16 ? kBf16Math : kStrictMath, 1);
        }
        // Some mixtures have a fast kernel only for plain rows of weights.
        for (const int order : {kind.has_nibbles() ? kRowMajor : kAnyOrder, kRowMajor}) {
            void* plan = nullptr;
            void* const weights = matrix(layer.k, layer.n, codes_type(kind), order);
            const int status = library_.call<int>("dnnl_matmul_primitive_desc_create", &plan, engine_, source,
                                                  weights, nullptr, destination, attributes);
            if (status != 0) continue;
            const char* implementation = "";
            call("primitive_desc_query", plan, kQueryImplementation, 0, &implementation);
            if (!std::string_view(implementation).starts_with("ref")) return plan;
        }
        throw Refusal("it has at most a reference kernel");
    }

    Step reorder(void* from, void* from_data, void* to, void* to_data, void* attributes) const {
        return {create("primitive_create",
                       create("reorder_primitive_desc_create", from, engine_, to, engine_, attributes)),
                {{kSource, memory(from, from_data)}, {kDestination, memory(to, to_data)}}};
    }

    Step convert(int64_t m, int64_t k, void* to) {
        void* const attributes = create("primitive_attr_create");
        if (quantises()) set_factors("scales", attributes, kDestination, 0, 0, kF32);
        Step step = reorder(matrix(m, k, kF32), stack_.input().data(), to, converted_.data(), attributes);
        if (quantises()) step.arguments.push_back(input_scale(kDestination));
        return step;
    }

    size_t size_of(void* layout) const { return library_.call<size_t>("dnnl_memory_desc_get_size", layout); }

    Bytes reordered(const Weights& weights, void* layout) const {
        Bytes codes(size_of(layout));
        void* const stored =
            matrix(weights.layer.k, weights.layer.n, codes_type(stack_.kind()), kColumnMajor);
        execute(reorder(stored, weights.codes.data(), layout, codes.data(), nullptr));
        wait_(stream_);
        return codes;
    }

    void pack(const Weights& weights, void* layout, Packed& packed) const {
        const Kind& kind = stack_.kind();
        const int64_t n = weights.layer.n, k = weights.layer.k, groups = kind.groups(k);
        packed = {layout, {}, std::vector<std::vector<Argument>>(steps_.size())};
        const auto add_copies = [&](int role, void* array_layout, const void* data) {
            const size_t size = size_of(array_layout);
            for (std::vector<Argument>& arguments : packed.arguments) {
                void* const copy = std::memcpy(packed.storage.emplace_back(size).data(), data, size);
                arguments.push_back({role, memory(array_layout, copy)});
            }
        };
        add_copies(
            kWeights, layout,
            (kind.has_nibbles() ? row_major_nibbles(kind, weights) : reordered(weights, layout)).data());

        std::vector<float> scales(groups * n);
        std::vector<uint8_t> zeros(groups * n);
        for (int64_t i = 0; i < groups * n; ++i) {
            const int64_t place = i % groups * n + i / groups;
            scales[place] = decode_scale(kind, weights, i);
            if (kind.has_zeros) zeros[place] = weights.zeros.data()[i];
        }
        if (kind.scales != 0) add_copies(kScalesOf | kWeights, matrix(groups, n, kF32), scales.data());
        if (kind.has_zeros) add_copies(kZerosOf | kWeights, matrix(groups, n, kU8), zeros.data());
    }

    SharedLibrary library_;
    const Stack& stack_;
    int source_type_;
    int (*execute_)(void*, void*, int, const Argument*);
    int (*wait_)(void*);
    void* engine_;
    void* stream_;
    std::vector<Packed> layers_;
    std::vector<std::vector<Step>> steps_;  // for each copy
    Bytes converted_;
    float input_scale_ = kLargestInput / 127;
};

std::string version(const std::string& library) {
    const auto* numbers = SharedLibrary::with_own_runtime(library).call<const int*>("dnnl_version");
    return fmt::format("{}.{}.{}", numbers[0], numbers[1], numbers[2]);
}

std::vector<Way> ways(const Kind& kind) {
    if (codes_type(kind) == 0) return {};
    std::vector<Way> all{{"matmul", false, starter<OneDnnRunner>(type_of(kind.input))}};
    if (kind.scales == 0) return all;
    all.push_back({"matmul with A in bf16", true, starter<OneDnnRunner>(kBf16)});
    all.push_back({"matmul with A in i8 at a fixed scale", true, starter<OneDnnRunner>(kS8)});
    return all;
}

}  // namespace

const Peer kOneDnn{"oneDNN", "libdnnl.so.3", version, ways};

}  // namespace bench::layers
