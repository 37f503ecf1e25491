// A layer's weights, packed once for many products. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/matmul.hpp>

namespace bmm::inline v1 {

enum class WeightFormat : bmm_weight_format {
    kDense = BMM_WEIGHTS_DENSE,
    kU4 = BMM_WEIGHTS_U4,
    kE2M1 = BMM_WEIGHTS_E2M1,
};

// The format of a GGUF tensor, from the number that its file gives for the type.
constexpr WeightFormat gguf_format(uint32_t type) {
    // Saturates, so that a damaged number cannot wrap round to another format.
    const int64_t format = std::min<int64_t>(int64_t{type} + int64_t{BMM_WEIGHTS_GGUF}, INT32_MAX);
    return WeightFormat{static_cast<bmm_weight_format>(format)};
}

// A weight is scale * (code - zero). The pointers are used only in the call.
struct PackOptions {
    WeightFormat format = WeightFormat::kDense;
    int64_t k = 0;                   // 0 means all that a row holds
    std::array<int64_t, 2> block{};  // the weights that share a scale, along n and along k
    const AnyTensor* scale = nullptr;
    const AnyTensor* zero = nullptr;
};

// Weights of shape [..., k, n], in the device's own layout. They can be b in a product, or be decoded.
class PackedWeights : public AnyTensor {
public:
    // `source` is [..., n, a row of the format]. Neither it nor the options' tensors are kept.
    PackedWeights(const Stream& stream, const AnyTensor& source, const PackOptions& options = {})
        : AnyTensor(pack(stream, source, options)) {}

    // Having no address also keeps them from being a product's output.
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): hidden on purpose
    void* data() const = delete;

    // A new row-major tensor of the decoded weights.
    template <WritableElement To>
    Tensor<To> to(const Stream& stream) const {
        Tensor<To> result(stream, shape());
        result.copy_from(stream, *this);
        return result;
    }

private:
    static bmm_tensor* pack(const Stream& stream, const AnyTensor& source, const PackOptions& options) {
        const bmm_pack_options raw{sizeof(bmm_pack_options),
                                   detail::to_c(options.format),
                                   0,
                                   options.k,
                                   {options.block[0], options.block[1]},
                                   detail::optional_tensor(options.scale),
                                   detail::optional_tensor(options.zero)};
        return detail::create<bmm_tensor>(bmm_tensor_pack, stream.get(), source.get(), &raw);
    }
};

}  // namespace bmm::inline v1
