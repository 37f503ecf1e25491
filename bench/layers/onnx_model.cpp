// Writes the few protobuf fields that such a model needs, which spares the benchmark two build dependencies.
#include "layers/onnx_model.hpp"

#include <algorithm>

#include "library.hpp"

namespace bench::layers {
namespace {

// The numbers of the fields in onnx.proto.
constexpr int kModelVersion = 1, kModelGraph = 7, kModelOperatorSet = 8, kSetDomain = 1, kSetVersion = 2;
constexpr int kGraphNode = 1, kGraphName = 2, kGraphConstant = 5, kGraphInput = 11, kGraphOutput = 12;
constexpr int kNodeInput = 1, kNodeOutput = 2, kNodeOperator = 4, kNodeAttribute = 5, kNodeDomain = 7;
constexpr int kAttributeName = 1, kAttributeInteger = 3, kAttributeType = 20, kIntegerType = 2;
constexpr int kTensorExtent = 1, kTensorType = 2, kTensorName = 8, kTensorBytes = 9;
constexpr int kValueName = 1, kValueType = 2, kTypeTensor = 1, kTypeElement = 1;
constexpr const char* kMicrosoft = "com.microsoft";

std::string varint(uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
}

std::string number(int field, int64_t value) {
    return varint(field << 3) + varint(value);
}

std::string field_start(int field, size_t size) {
    return varint(field << 3 | 2) + varint(size);
}

std::string text(int field, const std::string& value) {
    return field_start(field, value.size()) + value;
}

std::string attribute(const char* name, int64_t value) {
    return text(kNodeAttribute, text(kAttributeName, name) + number(kAttributeInteger, value) +
                                    number(kAttributeType, kIntegerType));
}

std::string value_info(const std::string& name, bmm_dtype dtype) {
    return text(kValueName, name) +
           text(kValueType, text(kTypeTensor, number(kTypeElement, onnx_type(dtype))));
}

// Adds one layer to a graph.
class NodeWriter {
public:
    NodeWriter(const Kind& kind, const Weights& weights, size_t index, std::string& graph)
        : kind_(kind),
          weights_(weights),
          n_(weights.layer.n),
          k_(weights.layer.k),
          suffix_(std::to_string(index)),
          graph_(graph) {}

    void write(OnnxOperator op) {
        graph_ += text(kGraphInput, value_info("a" + suffix_, kind_.input));
        graph_ += text(kGraphOutput, value_info("c" + suffix_, kind_.output));
        node_ = text(kNodeInput, "a" + suffix_) + text(kNodeOutput, "c" + suffix_);
        switch (op) {
            case OnnxOperator::kGemm:
                node_ += text(kNodeOperator, "Gemm") + attribute("transB", 1);
                constant("b", kind_.codes, {n_, k_}, weights_.codes);
                break;
            case OnnxOperator::kMatMulInteger:
                node_ += text(kNodeOperator, "MatMulInteger");
                constant("b", kind_.codes, {k_, n_}, transposed(weights_.codes, n_));
                break;
            case OnnxOperator::kDynamicQuantizeMatMul:
                node_ += text(kNodeOperator, "DynamicQuantizeMatMul") + text(kNodeDomain, kMicrosoft);
                constant("b", kind_.codes, {k_, n_}, transposed(weights_.codes, n_));
                constant("scale", BMM_F32, {n_}, f32_scales());
                if (kind_.has_zeros) constant("zero", BMM_U8, {n_}, weights_.zeros);
                break;
            case OnnxOperator::kNBitsLevel1: n_bits(1); break;
            case OnnxOperator::kNBitsLevel4: n_bits(4); break;
        }
        graph_ += text(kGraphNode, node_);
    }

private:
    void constant(const char* name, bmm_dtype dtype, std::initializer_list<int64_t> shape,
                  const Bytes& bytes) {
        node_ += text(kNodeInput, name + suffix_);
        std::string head = number(kTensorType, onnx_type(dtype)) + text(kTensorName, name + suffix_);
        for (const int64_t extent : shape) head += number(kTensorExtent, extent);
        head += field_start(kTensorBytes, bytes.size());
        graph_ += field_start(kGraphConstant, head.size() + bytes.size()) + head;
        graph_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }

    Bytes f32_scales() const {
        const int64_t count = n_ * kind_.groups(k_);
        Bytes scales(count * 4);
        for (int64_t i = 0; i < count; ++i)
            reinterpret_cast<float*>(scales.data())[i] = decode_scale(kind_, weights_, i);
        return scales;
    }

    // Its bytes are unsigned, less 128.
    Bytes unsigned_codes() const {
        Bytes codes(weights_.codes.size());
        std::ranges::transform(weights_.codes, codes.begin(), [](uint8_t code) { return code ^ 0x80; });
        return codes;
    }

    Bytes zeros_in_pairs() const {
        const int64_t groups = kind_.groups(k_), pairs = (groups + 1) / 2;
        Bytes packed(n_ * pairs);
        std::ranges::fill(packed, 0);
        for (int64_t i = 0; i < n_ * groups; ++i)
            packed.data()[i / groups * pairs + i % groups / 2] |= weights_.zeros.data()[i]
                                                                  << i % groups % 2 * 4;
        return packed;
    }

    void n_bits(int accuracy_level) {
        if (k_ % kind_.group != 0) throw Refusal("its rows are padded to whole groups");
        const int64_t bits = kind_.has_nibbles() ? 4 : 8, groups = kind_.groups(k_);
        node_ += text(kNodeOperator, "MatMulNBits") + text(kNodeDomain, kMicrosoft) + attribute("N", n_) +
                 attribute("K", k_) + attribute("bits", bits) + attribute("block_size", kind_.group) +
                 attribute("accuracy_level", accuracy_level);
        const Bytes bytes = bits == 8 ? unsigned_codes() : Bytes();
        constant("b", BMM_U8, {n_, groups, kind_.group * bits / 8}, bits == 8 ? bytes : weights_.codes);
        constant("scale", BMM_F32, {n_, groups}, f32_scales());
        if (kind_.has_zeros) constant("zero", BMM_U8, {n_, (groups + 1) / 2}, zeros_in_pairs());
    }

    const Kind& kind_;
    const Weights& weights_;
    int64_t n_, k_;
    std::string suffix_, node_;
    std::string& graph_;
};

}  // namespace

int onnx_type(bmm_dtype dtype) {
    switch (dtype) {
        case BMM_F32: return 1;
        case BMM_U8: return 2;
        case BMM_I8: return 3;
        case BMM_I32: return 6;
        default: throw std::logic_error("no way of ONNX Runtime's has this type");
    }
}

std::string onnx_model(const Stack& stack, OnnxOperator op) {
    constexpr int64_t kIrVersion = 8, kOperatorSet = 17;
    std::string graph = text(kGraphName, "layers");
    for (size_t i = 0; i < stack.weights().size(); ++i)
        NodeWriter(stack.kind(), stack.weights()[i], i, graph).write(op);
    if (graph.size() > INT32_MAX) throw std::runtime_error("an ONNX model holds at most 2 GB");
    const std::string head = number(kModelVersion, kIrVersion) +
                             text(kModelOperatorSet, number(kSetVersion, kOperatorSet)) +
                             text(kModelOperatorSet, text(kSetDomain, kMicrosoft) + number(kSetVersion, 1)) +
                             field_start(kModelGraph, graph.size());
    return head + std::move(graph);
}

}  // namespace bench::layers
