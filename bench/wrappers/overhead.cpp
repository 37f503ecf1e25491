// What <bmm/bmm.hpp>, and the BLAS drop-in, add to a 4x4x4 f32 product. `run` gives the method.
#include <bmm/bmm.hpp>
#include <cstdio>

extern "C" void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                            float*, int);

namespace {

constexpr int kRounds = 500, kCalls = 1000;

double nanoseconds_per_call(const auto& call) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
           kCalls;
}

void race(const char* name, const auto& direct, const auto& wrapped) {
    bmm::check(direct());
    double c = 1e30, wrapper = 1e30;
    for (int round = 0; round < kRounds; ++round) {
        c = std::min(c, nanoseconds_per_call(direct));
        wrapper = std::min(wrapper, nanoseconds_per_call(wrapped));
    }
    std::printf("C++   %-8s %8.1f %8.1f %8.1f\n", name, c, wrapper, wrapper - c);
}

}  // namespace

int main() try {
    const bmm::Stream stream = bmm::Context("cpu").default_stream();
    const bmm::Tensor<float> a(stream, {4, 4}), b(stream, {4, 4}), c(stream, {4, 4});
    bmm_stream* const raw = stream.get();
    float *const x = a.data(), *const y = b.data(), *const z = c.data();
    const volatile int64_t size = 4;
    const volatile double beta = 1;
    bmm_matmul_options options{};
    options.struct_size = sizeof options;
    options.split_k = 1;

    race(
        "matmul", [&] { return bmm_matmul(raw, 1, a.get(), b.get(), beta, c.get(), nullptr); },
        [&] { bmm::matmul(stream, a, b, c, {.beta = double{beta}}); });
    race(
        "options", [&] { return bmm_matmul(raw, 1, a.get(), b.get(), beta, c.get(), &options); },
        [&] { bmm::matmul(stream, a, b, c, {.beta = double{beta}, .split_k = 1}); });
    race(
        "sgemm",
        [&] {
            const int64_t n = size;
            return bmm_sgemm_strided_batched(raw, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, n, n, n, 1, x, n,
                                             0, y, n, 0, 0, z, n, 0, 1);
        },
        [&] {
            const int64_t n = size;
            bmm::gemm_strided_batched(stream, bmm::Layout::kRowMajor, bmm::Transpose::kNo,
                                      bmm::Transpose::kNo, n, n, n, 1, x, n, 0, y, n, 0, 0, z, n, 0, 1);
        });
    race(
        "cblas",
        [&] {
            const int64_t n = size;
            return bmm_sgemm(raw, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, n, n, n, 1, x, n, y, n, 0, z, n);
        },
        [&] {
            const auto n = static_cast<int>(size);
            cblas_sgemm(BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, n, n, n, 1, x, n, y, n, 0, z, n);
        });
    return 0;
} catch (const bmm::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
