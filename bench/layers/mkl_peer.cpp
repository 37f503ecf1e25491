// MKL's gemm with a packed B, in f32, in bf16 and for u8 by i8.
#include <array>
#include <cstdlib>

#include "layers/peer.hpp"
#include "shared_library.hpp"

namespace bench::layers {
namespace {

constexpr int kPacked = 151, kMatrixB = 162, kFixedOffset = 173;
constexpr int kRowMajor = BMM_ROW_MAJOR, kAsItIs = BMM_NO_TRANS, kTransposed = BMM_TRANS;

// Null if it has no such product.
const char* family_of(const Kind& kind) {
    if (kind.codes == BMM_F32) return "cblas_sgemm";
    if (kind.codes == BMM_BF16) return "cblas_gemm_bf16bf16f32";
    return kind.input == BMM_U8 && kind.codes == BMM_I8 ? "cblas_gemm_s8u8s32" : nullptr;
}

class MklRunner : public Runner {
public:
    explicit MklRunner(const Task& task)
        : library_(task.library),
          stack_(task.stack),
          family_(family_of(stack_.kind())),
          compute_(library_.get<void>(family_ + "_compute")),
          copies_(task.copies) {
        if (task.threads == 1) setenv("MKL_THREADING_LAYER", "SEQUENTIAL", 1);
    }

    // The packed layout may depend on m.
    void prepare(int64_t rows, const Outputs& outputs) override {
        rows_ = rows;
        outputs_ = &outputs;
        for (std::vector<Bytes>& copy : copies_) {
            copy.resize(outputs.size());
            for (size_t i = 0; i < outputs.size(); ++i) pack(stack_.weights()[i], copy[i]);
        }
    }

    void run(int64_t copy) override {
        for (size_t i = 0; i < outputs_->size(); ++i) {
            const Layer& layer = stack_.weights()[i].layer;
            const int m = layer.rows(rows_), n = layer.n, k = layer.k;
            const void* a = stack_.input().data();
            const void* b = copies_[copy][i].data();
            void* c = (*outputs_)[i].data();
            if (stack_.kind().codes == BMM_F32) {
                compute(m, n, k, a, k, b, k, 0.0F, c, n);
            } else if (stack_.kind().codes == BMM_BF16) {
                compute(m, n, k, 1.0F, a, k, b, k, 0.0F, c, n);
            } else {
                const int32_t no_offset = 0;
                compute(kFixedOffset, m, n, k, 1.0F, a, k, int8_t{0}, b, k, int8_t{0}, 0.0F, c, n,
                        &no_offset);
            }
        }
    }

private:
    void compute(auto... arguments) const {
        reinterpret_cast<void (*)(int, int, int, decltype(arguments)...)>(compute_)(kRowMajor, kAsItIs,
                                                                                    kPacked, arguments...);
    }

    void pack(const Weights& weights, Bytes& packed) const {
        const int m = weights.layer.rows(rows_), n = weights.layer.n, k = weights.layer.k;
        const auto size = library_.call<int64_t>(family_ + "_pack_get_size", kMatrixB, m, n, k);
        if (size > packed.size()) packed = Bytes(size);
        const auto pack_with = [&](auto... alpha) {
            library_.call<void>(family_ + "_pack", kRowMajor, kMatrixB, kTransposed, m, n, k, alpha...,
                                weights.codes.data(), k, packed.data());
        };
        if (stack_.kind().codes == BMM_F32) {
            pack_with(1.0F);
        } else {
            pack_with();
        }
    }

    SharedLibrary library_;
    const Stack& stack_;
    std::string family_;
    void* compute_;
    std::vector<std::vector<Bytes>> copies_;
    int64_t rows_ = 0;
    const Outputs* outputs_ = nullptr;
};

std::string version(const std::string& library) {
    std::array<char, 200> text{};
    SharedLibrary(library).call<void>("MKL_Get_Version_String", text.data(),
                                      static_cast<int>(text.size() - 1));
    const std::string full = text.data();
    return full.substr(0, full.find("-Product"));
}

std::vector<Way> ways(const Kind& kind) {
    if (family_of(kind) == nullptr) return {};
    return {{std::string(family_of(kind)) + "_compute", false, starter<MklRunner>()}};
}

}  // namespace

const Peer kMkl{"MKL", "libmkl_rt.so", version, ways};

}  // namespace bench::layers
