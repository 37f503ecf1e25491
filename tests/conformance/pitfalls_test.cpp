// Products that other matrix libraries have got wrong. Their faults with threads, processes and CUDA graphs
// are in process_test.cpp and the cuda_* files.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include "harness/test.hpp"

namespace conformance {
namespace {

// For batches too large for a reference: A is all ones, and B is too but for its last matrix, which is twos.
void check_last_matrix(const Device& device, int64_t batch, int64_t m, int64_t n, int64_t k) {
    const Tensor a = device.filled(BMM_F32, {batch, m, k}, 1), b = device.filled(BMM_F32, {batch, k, n}, 1);
    must(bmm_tensor_fill(device.stream(), view(b, (batch - 1) * k * n, {k, n}).get(), 2));
    const Tensor c = device.zeros(BMM_F32, {batch, m, n});
    CHECK_OK(matmul(device, a, b, c));
    for (const int64_t item : {int64_t{0}, batch / 2, batch - 2, batch - 1}) {
        const auto sum = static_cast<double>(item == batch - 1 ? 2 * k : k);
        CHECK_EQ(device.values(view(c, item * m * n, {m, n})), Values(m * n, sum));
    }
}

// Addresses of which a test touches only a few pages. Null if there is no room.
std::shared_ptr<char> sparse_memory(const Device& device, int64_t bytes) {
    if (!device.is_gpu()) {
        void* mapped =
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED) return nullptr;
        return {static_cast<char*>(mapped), [=](char* start) { munmap(start, bytes); }};
    }
    if (device.is_simulated()) {  // a tensor would be zeroed, which touches every page
        void* memory = nullptr;
        reinterpret_cast<int (*)(void**, size_t)>(dlsym(RTLD_DEFAULT, "cudaMalloc"))(&memory, bytes);
        return {static_cast<char*>(memory),
                reinterpret_cast<int (*)(void*)>(dlsym(RTLD_DEFAULT, "cudaFree"))};
    }
    bmm_tensor* tensor = nullptr;
    if (bmm_tensor_create(device.stream(), BMM_I8, 1, &bytes, &tensor) != BMM_OK) return nullptr;
    return {static_cast<char*>(bmm_tensor_data(tensor)), [=](char*) { bmm_tensor_release(tensor); }};
}

// A, B and C interleave in `memory`, and reach past 2^31 elements along the batch or down the rows. B's
// strides are those of the others, or with `turns_b` its transpose's.
void check_far_apart(const Device& device, char* memory, Types types, int64_t size, bool by_rows,
                     bool turns_b) {
    constexpr int64_t kFar = int64_t{1} << 31;
    const Shape strides =
        by_rows ? Shape{512, kFar / (size - 1) / 64 * 64 + 64, 1} : Shape{kFar + 64, 512, 1};
    const auto operand = [&](int64_t place, bmm_dtype type, bool turned) {
        return device.wrap(memory + (place << 18), type, {2, size, size},
                           turned ? Shape{strides[0], 1, strides[1]} : strides);
    };
    const Tensor a = operand(0, types.a, false), b = operand(1, types.b, turns_b),
                 c = operand(2, types.c, false);
    must(bmm_tensor_fill(device.stream(), a.get(), 2));
    must(bmm_tensor_fill(device.stream(), b.get(), 3));
    std::vector<std::string> kernels = device.kernels();
    kernels.emplace_back();
    double alpha = 1;  // another for each kernel, so that an unwritten element shows
    for (const std::string& kernel : kernels) {
        const bmm_matmul_options options{.struct_size = sizeof options,
                                         .kernel = kernel.empty() ? nullptr : kernel.c_str()};
        const bmm_status status = matmul(device, a, b, c, &options, alpha);
        if (status == BMM_ERROR_UNSUPPORTED && !kernel.empty()) continue;
        INFO("kernel ", std::string(bmm_last_kernel()), ", strides ", describe(strides));
        CHECK_OK(status);
        CHECK_EQ(device.values(c), Values(2 * size * size, 6 * alpha++ * static_cast<double>(size)));
    }
}

// Calls `visit` after the product has run on each kernel that takes it, and on the library's own choice.
void on_each_kernel(const Device& device, Product& product, const std::function<void()>& visit) {
    std::vector<std::string> kernels = device.kernels();
    kernels.emplace_back();
    for (const std::string& kernel : kernels) {
        product.force(kernel);
        const bmm_status status = product.call();
        if (status == BMM_ERROR_UNSUPPORTED && !kernel.empty()) continue;
        INFO("kernel ", std::string(bmm_last_kernel()));
        check_outcome(product, status);
        if (visit) visit();
        product.upload();
    }
}

// [outer, 1, size, size] @ [outer, columns, size, 1] must run as the wide products that it amounts to.
void check_as_batch_of_columns(const Device& device, int64_t outer, int64_t size, int64_t columns) {
    Case spec{.m = size, .n = columns, .k = size, .batch = {outer}, .data = Data::kExact};
    spec.order(6);
    Product wide(device, spec);
    CHECK_OK(wide.call());
    const std::string kernel = bmm_last_kernel();
    CHECK_FALSE(contains(kernel, "generic"));
    wide.upload();
    const Shape stack = {outer, columns, size, 1};
    const bmm_status status = matmul(device, device.wrap(wide.a().address(), BMM_F32, {outer, 1, size, size}),
                                     device.wrap(wide.b().address(), BMM_F32, stack),
                                     device.wrap(wide.c().address(), BMM_F32, stack));
    CHECK_EQ(bmm_last_kernel(), kernel);
    check_outcome(wide, status);
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("a NaN with only low mantissa bits stays one at every precision") {
    const std::vector<uint32_t> nans(size_t{64} * 64, 0x7f800001);
    for (const Device& device : devices()) {
        const Tensor a = device.zeros(BMM_F32, {64, 64}), b = device.filled(BMM_F32, {64, 64}, 1);
        const Tensor c = device.zeros(BMM_F32, {64, 64});
        must(bmm_tensor_upload(device.stream(), a.get(), nans.data(), nans.size() * sizeof nans[0]));
        for (const std::string& kernel : device.kernels()) {
            if (kernel == "cublas") continue;  // its conversion is not ours to fix
            bmm_matmul_options options = default_options();
            options.precision = BMM_PRECISION_TF32;
            options.kernel = kernel.c_str();
            if (matmul(device, a, b, c, &options) == BMM_ERROR_UNSUPPORTED) continue;
            CAPTURE(kernel);
            CHECK(std::isnan(device.values(c).back()));
        }
    }
}

TEST_CASE("a broadcast left operand fills the whole batch") {
    FOR_EACH_DEVICE(device) {
        const Tensor ones = device.filled(BMM_F32, {32, 32, 32}, 1), c = device.zeros(BMM_F32, {32, 32, 32});
        CHECK_OK(matmul(device, view(ones, 0, {32, 32, 32}, {0, 32, 1}), ones, c));
        CHECK_EQ(device.values(c), Values(32768, 32));
    }
}

TEST_CASE("reversed inputs and an output without a unit stride act as if contiguous") {
    Case spec{.m = 3, .n = 6, .k = 2, .batch = {1}, .a = {.transposed = true}, .c = {.step = 2}, .beta = 1};
    check_everywhere(spec);
    spec.a.reversed = spec.b.reversed = 3;
    check_everywhere(spec);
}

TEST_CASE("a strided batch equals a loop of single calls, in both layouts and each instruction set") {
    for (const Device& under_test : devices()) {
        for (const Device& device : variants_of(under_test.name())) {
            for (const int64_t size : {2, 128}) {
                for (const unsigned order : {0, 7}) {
                    Case spec{.form = Form::kGemmStrided,
                              .types = all(BMM_F64),
                              .m = size,
                              .n = size,
                              .k = size,
                              .batch = {2},
                              .data = Data::kExact};
                    spec.order(order);
                    spec.pad(Padding::kAligned);
                    Product product(device, spec);
                    const Bytes batched = check(product);
                    product.upload();
                    const int64_t ld = size + 2;
                    for (int64_t item = 0; item < 2; ++item) {
                        const auto matrix = [&](const Array& array) {
                            return reinterpret_cast<double*>(array.address({item}));
                        };
                        CHECK_OK(bmm_dgemm(device.stream(), order == 0 ? BMM_ROW_MAJOR : BMM_COL_MAJOR,
                                           BMM_NO_TRANS, BMM_NO_TRANS, size, size, size, 1,
                                           matrix(product.a()), ld, matrix(product.b()), ld, 0,
                                           matrix(product.c()), ld));
                    }
                    CHECK((product.bits() == batched));
                }
            }
        }
    }
}

TEST_CASE("no kernel reads a stage past the end of k") {
    FOR_EACH_DEVICE(device) {
        Case spec{.m = device.scaled(200, 40), .n = device.scaled(208, 48)};
        spec.pad(Padding::kAligned);
        for (spec.k = 104; spec.k > 64; spec.k -= device.scaled(3, 36)) {
            Product product(device, spec);
            on_each_kernel(device, product, nullptr);
        }
        if (!wants_large(device)) continue;
        spec.m = 4096, spec.k = 104;
        Product product(device, spec);
        on_each_kernel(device, product, nullptr);
    }
}

TEST_CASE("one tensor as A, B and C is refused, and keeps its data") {
    FOR_EACH_DEVICE(device) {
        const Tensor tensor = device.tensor(BMM_F32, {2, 2}, {1, 2, 3, 4});
        CHECK_INVALID(matmul(device, tensor, tensor, tensor), "overlap");
        CHECK_EQ(device.values(tensor), Values{1, 2, 3, 4});
    }
}

TEST_CASE("NaN in fresh memory does not survive a zero beta") {
    check_everywhere({.batch = {1}});
    check_everywhere({.form = Form::kGemv});
    check_everywhere({.form = Form::kGemv, .m = 100, .k = 3000});
    check_everywhere({.m = 20, .n = 20, .k = 4096, .split_k = 4});
}

TEST_CASE("a batch may be longer than a grid's second dimension") {
    FOR_EACH_DEVICE(device) {
        const bool whole = wants_large(device);
        for (int64_t batch = device.scaled(65535, 65537); batch <= 65537; ++batch) {
            check_last_matrix(device, batch, whole ? 225 : device.scaled(9, 1), 1, device.scaled(4, 2));
        }
    }
}

TEST_CASE("offsets may pass 32 bits") {
    FOR_EACH_DEVICE(device) {
        if (wants_large(device)) check_last_matrix(device, 8209, 512, 512, 1);
        const std::shared_ptr<char> memory = sparse_memory(device, (int64_t{1} << 33) + (1 << 20));
        if (!memory) {
            skip("it needs 8 GB of addresses");
            continue;
        }
        for (const Types types :
             {all(BMM_F32), Types{BMM_BF16, BMM_BF16, BMM_F32}, Types{BMM_I8, BMM_I8, BMM_F32}}) {
            for (const int64_t size : {2, 16}) {
                for (const int way : {0, 1, 2, 3})
                    check_far_apart(device, memory.get(), types, size, (way & 1) != 0, (way & 2) != 0);
            }
        }
    }
}

TEST_CASE("TF32X3 keeps its accuracy up to the largest f32") {
    FOR_EACH_DEVICE(device) {
        Product product(device, {.m = 20, .n = 20, .k = 40, .precision = BMM_PRECISION_TF32X3});
        product.a().set({}, 3, 5, 0x1.fffffep127);
        product.a().set({}, 17, 38, -0x1.234568p116);
        for (int64_t column = 0; column < 20; ++column) product.b().set({}, 5, column, 0x1.555556p-9);
        product.upload();
        on_each_kernel(device, product, nullptr);
    }
}

TEST_CASE("pointer-array entries need only an element's alignment, in fast modes too") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F16, BMM_F32}) {
            Case spec{.form = Form::kPointersEx, .types = all(type), .m = 8, .n = 8, .k = 8, .batch = {3}};
            spec.precision = BMM_PRECISION_TF32;
            spec.pad(Padding::kShifted);
            Product product(device, spec);
            on_each_kernel(device, product, nullptr);
        }
    }
}

TEST_CASE("odd f16 sizes and batch strides do not fault") {
    FOR_EACH_DEVICE(device) {
        for (const Padding padding : {Padding::kNone, Padding::kOddBatch}) {
            Case spec{.types = all(BMM_F16), .m = 2, .n = 4, .k = 3, .batch = {3}};
            spec.pad(padding);
            Product product(device, spec);
            on_each_kernel(device, product, nullptr);
        }
    }
}

TEST_CASE("f32 is not rounded to TF32 by default") {
    FOR_EACH_DEVICE(device) {
        Product product(device, {.m = 64, .n = 64, .k = 64, .batch = {2}, .data = Data::kExact});
        product.a().assign([](int64_t, int64_t, int64_t) { return 1024.5; });
        product.b().assign([](int64_t, int64_t row, int64_t column) { return row == column ? 1.0 : 0.0; });
        product.upload();
        on_each_kernel(device, product, nullptr);
    }
}

TEST_CASE("an fp8 sum keeps small terms after a large one") {
    FOR_EACH_DEVICE(device) {
        const int64_t size = device.scaled(64, 24);
        Product product(device, {.types = {BMM_F8E4M3, BMM_F8E4M3, BMM_F32},
                                 .m = size,
                                 .n = size,
                                 .k = 4096,
                                 .b = {.transposed = true},
                                 .split_k = 1});
        product.a().assign([](int64_t, int64_t, int64_t k) { return k == 0 ? 256.0 : 1.0; });
        product.b().assign([](int64_t, int64_t k, int64_t) { return k == 0 ? 256.0 : 1.0; });
        product.upload();
        on_each_kernel(device, product, [&] {
            const Values sums = device.values(device.wrap(product.c().address(), BMM_F32, {size, size}));
            CHECK(std::all_of(sums.begin(), sums.end(),
                              [](double sum) { return std::abs(sum - 69631) <= 128; }));
        });
    }
}

TEST_CASE("in batch-invariant mode, a row keeps its bits when more rows come with it") {
    FOR_EACH_DEVICE(device) {
        Case spec{.types = all(BMM_BF16), .n = device.scaled(512, 64), .k = 4096, .invariant = BMM_ON};
        const Bytes alone = check(device, spec);
        spec.m = 8;
        CHECK(std::equal(alone.begin(), alone.end(), check(device, spec).begin()));
    }
}

TEST_CASE("i8 takes few rows and widths that 4 does not divide") {
    FOR_EACH_DEVICE(device) {
        const int64_t n = wants_large(device) ? 51866 : device.scaled(1866, 66);
        check(device, {.types = {BMM_I8, BMM_I8, BMM_I32}, .m = 24, .n = n, .k = 1280});
    }
}

// Their speed is bmm-bench's to show. Here: they are right, and take the route that makes them fast.
TEST_CASE("huge batches of tiny products, and a broadcast operand, stay off the generic kernel") {
    FOR_EACH_DEVICE(device) {
        const bool whole = wants_large(device);
        const int64_t points = whole ? 1000000 : device.scaled(5000, 300),
                      size = whole ? 4096 : device.scaled(512, 128);
        check_as_batch_of_columns(device, 12, 3, points);
        check_as_batch_of_columns(device, 1, size, 192);
    }
}

TEST_SUITE_END();

}  // namespace conformance
