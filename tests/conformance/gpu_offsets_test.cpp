// Ragged offsets that decrease. A GPU reads them too late to refuse them, so each counts as the largest
// before it.
#include <algorithm>
#include <numeric>

#include "discovery.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr Form kCuts[] = {Form::kRaggedM, Form::kRaggedN, Form::kRaggedK};

Shape running_max(Shape offsets) {
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin(),
                     [](int64_t a, int64_t b) { return std::max(a, b); });
    return offsets;
}

// Returns false if the call is not served. With beta 1, a row that is written twice differs.
bool check_as_running_max(const Device& device, Case spec, const Shape& offsets) {
    spec.beta = 1;
    spec.offsets = running_max(offsets);
    const Product sorted(device, spec);
    const bmm_status status = sorted.call();
    if (status == BMM_ERROR_UNSUPPORTED && !spec.kernel.empty()) return false;
    check_outcome(sorted, status);
    spec.offsets = offsets;
    const Product unsorted(device, spec);
    CHECK_OK(unsorted.call());
    CHECK_MESSAGE((unsorted.bits() == sorted.bits()), describe(spec));
    return true;
}

const Device* gpu_under_test() {
    if (devices().back().is_gpu()) return &devices().back();
    skip("no GPU is under test");
    return nullptr;
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("on a GPU, offsets 0, 3, 1, 4 write each row once") {
    const Device* gpu = gpu_under_test();
    if (gpu == nullptr) return;
    const Tensor a = gpu->filled(BMM_F32, {4, 1}, 1), b = gpu->tensor(BMM_F32, {3, 1, 1}, {10, 20, 30});
    const Tensor c = gpu->filled(BMM_F32, {4, 1}, 1), offsets = gpu->tensor(BMM_I32, {4}, {0, 3, 1, 4});
    CHECK_OK(bmm_matmul_ragged(gpu->stream(), 1, a.get(), b.get(), 1, c.get(), offsets.get(), nullptr));
    CHECK_EQ(gpu->values(c), Values{11, 11, 11, 31});
}

TEST_CASE("on a GPU, an offset counts as the largest before it, however far back that lies") {
    const Device* gpu = gpu_under_test();
    if (gpu == nullptr) return;
    // A warp takes 32 groups at a time.
    for (const size_t peak : {0, 1, 30, 31, 32, 33, 63, 64, 69}) {
        Shape offsets(71);
        for (size_t g = 0; g < offsets.size(); ++g) offsets[g] = static_cast<int64_t>(g / 3) - 1;
        offsets[peak] = peak < 60 ? 21 : int64_t{1} << 40;
        for (const Form form : kCuts) {
            check_as_running_max(*gpu, {.form = form, .m = 24, .n = 24, .k = 24, .offset_type = BMM_I64},
                                 offsets);
        }
    }
}

TEST_CASE("every GPU kernel that takes ragged products counts an offset as the largest before it") {
    const Device* gpu = gpu_under_test();
    if (gpu == nullptr) return;
    const std::vector<KernelProfile> kernels = discover(*gpu, gpu->kernels());
    for (const Form form : kCuts) {
        int served = 0;
        for (const KernelProfile& kernel : kernels) {
            if (kernel.homes.empty()) continue;
            Case spec = kernel.homes.front();
            spec.form = form;
            spec.batch = {};
            const int64_t extent = form == Form::kRaggedM ? spec.m : form == Form::kRaggedN ? spec.n : spec.k;
            served +=
                check_as_running_max(*gpu, spec, {0, extent * 3 / 4 + 1, extent / 4, extent, 0}) ? 1 : 0;
        }
        CHECK_GT(served, 20);
    }
}

TEST_SUITE_END();

}  // namespace conformance
