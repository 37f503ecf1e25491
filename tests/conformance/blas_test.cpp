// The BLAS forms: every call in both layouts, and BLAS's rules for their arguments.
#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr bmm_layout kRow = BMM_ROW_MAJOR, kColumn = BMM_COL_MAJOR;
constexpr bmm_transpose kN = BMM_NO_TRANS, kT = BMM_TRANS;

// Only a transposed operand can be conjugated. For real types that tests that CONJ_TRANS means TRANS.
void conjugate_where_possible(Case& spec, Random& random) {
    spec.conjugate_a = spec.a.transposed != spec.c.transposed && random.one_in(2);
    spec.conjugate_b = spec.b.transposed != spec.c.transposed && !spec.is_gemv() && random.one_in(2);
}

Case blas_case(Form form, bmm_dtype type, unsigned order, Random& random) {
    const double imaginary = is_complex(type) ? 1 : 0;
    Case spec{
        .form = form, .types = all(type), .alpha = {0.7, -0.9 * imaginary}, .seed = random.bits() % 1000};
    spec.m = random.between(1, 40);
    spec.n = spec.is_gemv() ? 1 : random.between(1, 40);
    spec.k = random.between(1, 40);
    if (!random.one_in(3)) spec.beta = {1.3, -1.1 * imaginary};
    if (form != Form::kGemm && form != Form::kGemv) spec.batch = {3};
    spec.order(order);
    spec.pad(random.among({Padding::kNone, Padding::kAligned, Padding::kOdd}));
    conjugate_where_possible(spec, random);
    return spec;
}

// Room for any small operand, so that a wrongly accepted call shows as a change and not as a crash.
struct Buffers {
    explicit Buffers(const Device& device)
        : tensors{device.filled(BMM_F32, {256}, 1), device.filled(BMM_F32, {256}, 1),
                  device.filled(BMM_F32, {256}, 7)},
          stream(device.stream()),
          a(data_of(tensors[0])),
          b(data_of(tensors[1])),
          c(data_of(tensors[2])) {}

    std::array<Tensor, 3> tensors;
    bmm_stream* stream;
    float *a, *b, *c;
};

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("each gemm form is right in every type, layout and transpose") {
    Random random(1);
    for (const Form form :
         {Form::kGemm, Form::kGemmStrided, Form::kGemmPointers, Form::kStridedEx, Form::kPointersEx}) {
        for (const bmm_dtype type : kBlasTypes) {
            for (unsigned order = 0; order < 8; ++order)
                check_everywhere(blas_case(form, type, order, random));
        }
    }
}

TEST_CASE("each gemv form is right in every type, layout, transpose and increment") {
    Random random(2);
    for (const Form form : {Form::kGemv, Form::kGemvStrided, Form::kGemvPointers}) {
        for (const bmm_dtype type : kBlasTypes) {
            for (unsigned variant = 0; variant < 16; ++variant) {
                Case spec = blas_case(form, type, variant & 5, random);
                spec.b = {.step = random.among({1, 1, 3}), .reversed = variant & 2};
                spec.c = {.transposed = spec.c.transposed,
                          .step = random.among({1, 1, 2}),
                          .reversed = variant >> 2 & 2};
                check_everywhere(spec);
            }
        }
    }
}

TEST_CASE("CONJ_TRANS conjugates in both layouts, and the conjugation flags undo it") {
    for (const bmm_dtype type : {BMM_C64, BMM_C128}) {
        for (const Form form : {Form::kGemm, Form::kGemv}) {
            for (const unsigned order : {3, 4}) {
                Case spec{.form = form, .types = all(type), .m = 5, .n = form == Form::kGemv ? 1 : 6, .k = 7};
                spec.order(order);
                spec.conjugate_a = true;
                spec.conjugate_b = form == Form::kGemm;
                check_everywhere(spec);
            }
        }
    }
    FOR_EACH_DEVICE(device) {
        const Tensor a = device.tensor(BMM_C64, {1}, {1, 2}), b = device.tensor(BMM_C64, {1}, {3, 5});
        const Tensor c = device.zeros(BMM_C64, {1});
        bmm_matmul_options options = default_options();
        options.flags = BMM_CONJ_A;
        CHECK_OK(bmm_gemm_strided_batched_ex(device.stream(), kRow, BMM_CONJ_TRANS, BMM_CONJ_TRANS, 1, 1, 1,
                                             1, data_of(a), BMM_C64, 1, 0, data_of(b), BMM_C64, 1, 0, 0,
                                             data_of(c), BMM_C64, 1, 0, 1, &options));
        CHECK_EQ(device.values(c), Values{13, 1});  // (1 + 2i)(3 - 5i)
    }
}

TEST_CASE("a column-major product gives the values worked out by hand") {
    FOR_EACH_DEVICE(device) {
        const Tensor a = device.tensor(BMM_F32, {6}, {1, 4, 2, 5, 3, 6});
        const Tensor b = device.tensor(BMM_F32, {6}, {7, 9, 11, 8, 10, 12}), c = device.zeros(BMM_F32, {4});
        CHECK_OK(bmm_sgemm(device.stream(), kColumn, kN, kN, 2, 2, 3, 1, data_of(a), 2, data_of(b), 3, 0,
                           data_of(c), 2));
        CHECK_EQ(device.values(c), Values{58, 139, 64, 154});
        // x is (11, 9, 7), and y is written backwards.
        CHECK_OK(bmm_sgemv(device.stream(), kColumn, kN, 2, 3, 1, data_of(a), 2, data_of(b), -1, 0,
                           data_of(c), -2));
        CHECK_EQ(device.values(c), Values{131, 139, 50, 154});
    }
}

TEST_CASE("batch strides may be zero, negative or interleaved") {
    for (const Form form : {Form::kGemmStrided, Form::kGemvStrided}) {
        const Case base{
            .form = form, .m = 9, .n = form == Form::kGemvStrided ? 1 : 10, .k = 11, .batch = {4}, .beta = 1};
        for (Layout Case::* operand : {&Case::a, &Case::b, &Case::c}) {
            for (const Layout layout :
                 {Layout{.shared = 1}, Layout{.reversed = 4}, Layout{.interleaved = true}}) {
                if (operand == &Case::c && layout.shared != 0) continue;
                Case spec = base;
                spec.*operand = layout;
                check_everywhere(spec);
            }
        }
    }
}

TEST_CASE("zero alpha or k never reads A or B, which may be null, and still scales C") {
    FOR_EACH_DEVICE(device) {
        const Tensor c = device.tensor(BMM_F32, {4}, {1, 2, 3, 4});
        bmm_stream* stream = device.stream();
        CHECK_OK(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 3, 0, nullptr, 3, nullptr, 2, 2, data_of(c), 2));
        CHECK_OK(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 0, 1, nullptr, 1, nullptr, 2, 2, data_of(c), 2));
        CHECK_OK(bmm_sgemv(stream, kRow, kN, 4, 0, 1, nullptr, 1, nullptr, 1, 2, data_of(c), 1));
        CHECK_OK(bmm_sgemv(stream, kColumn, kT, 0, 4, 1, nullptr, 1, nullptr, 1, 2, data_of(c), 1));
        CHECK_OK(bmm_sgemv(stream, kRow, kN, 4, 3, 0, nullptr, 3, nullptr, 1, 2, data_of(c), 1));
        float* const entry = data_of(c);
        const Tensor list = device.zeros(BMM_I64, {1});
        must(bmm_tensor_upload(stream, list.get(), &entry, sizeof entry));
        CHECK_OK(bmm_sgemm_batched(stream, kRow, kN, kN, 2, 2, 3, 0, nullptr, 3, nullptr, 2, 2,
                                   data_of<float*>(list), 2, 1));
        CHECK_EQ(device.values(c), Values{64, 128, 192, 256});
    }
}

TEST_CASE("an empty output succeeds without touching memory") {
    FOR_EACH_DEVICE(device) {
        bmm_stream* stream = device.stream();
        CHECK_OK(bmm_sgemm(stream, kRow, kN, kN, 0, 2, 3, 1, nullptr, 3, nullptr, 2, 1, nullptr, 2));
        CHECK_OK(bmm_dgemm(stream, kColumn, kN, kN, 2, 0, 3, 1, nullptr, 2, nullptr, 3, 1, nullptr, 2));
        CHECK_OK(bmm_sgemv(stream, kRow, kN, 0, 3, 1, nullptr, 3, nullptr, 1, 1, nullptr, 1));
        CHECK_OK(bmm_sgemm_strided_batched(stream, kRow, kN, kN, 2, 2, 2, 1, nullptr, 2, 4, nullptr, 2, 4, 1,
                                           nullptr, 2, 4, 0));
        CHECK_OK(
            bmm_sgemm_batched(stream, kRow, kN, kN, 2, 2, 2, 1, nullptr, 2, nullptr, 2, 1, nullptr, 2, 0));
        CHECK_EQ(bmm_last_kernel(), std::string());
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("a leading dimension is refused below BLAS's minimum, and accepted at it") {
    FOR_EACH_DEVICE(device) {
        const auto [tensors, stream, a, b, c] = Buffers(device);
        CHECK_INVALID(bmm_sgemm(stream, kColumn, kN, kN, 3, 5, 4, 1, a, 2, b, 4, 0, c, 3));
        CHECK_EQ(bmm_last_error(),
                 std::string("bmm_sgemm: lda is 2, but a column-major 3x4 A needs lda >= 3"));
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 3, 5, 0, 1, a, 0, b, 5, 0, c, 5), "lda is 0", ">= 1");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kT, 3, 5, 1, a, 4, b, 1, 0, c, 1), "bmm_sgemv: ", "lda is 4",
                      ">= 5");
        CHECK_INVALID(bmm_sgemv(stream, kColumn, kT, 3, 5, 1, a, 2, b, 1, 0, c, 1), "lda is 2", ">= 3");
        CHECK_EQ(device.values(tensors[2]), Values(256, 7));
        for (unsigned variant = 0; variant < 8; ++variant) {
            const bool by_rows = (variant & 1) != 0, turn_a = (variant & 2) != 0, turn_b = (variant & 4) != 0;
            const int64_t lda = by_rows != turn_a ? 4 : 3, ldb = by_rows != turn_b ? 5 : 4,
                          ldc = by_rows ? 5 : 3;
            const auto gemm = [&](int64_t less_a, int64_t less_b, int64_t less_c) {
                return bmm_sgemm(stream, by_rows ? kRow : kColumn, turn_a ? kT : kN, turn_b ? kT : kN, 3, 5,
                                 4, 1, a, lda - less_a, b, ldb - less_b, 0, c, ldc - less_c);
            };
            CHECK_INVALID(gemm(1, 0, 0), "lda is");
            CHECK_INVALID(gemm(0, 1, 0), "ldb is");
            CHECK_INVALID(gemm(0, 0, 1), "ldc is");
            CHECK_OK(gemm(0, 0, 0));
        }
    }
}

TEST_CASE("a bad BLAS argument is named with its value, and nothing is written") {
    FOR_EACH_DEVICE(device) {
        const auto [tensors, stream, a, b, c] = Buffers(device);
        CHECK_INVALID(bmm_sgemm(nullptr, kRow, kN, kN, 2, 2, 2, 1, a, 2, b, 2, 0, c, 2),
                      "bmm_sgemm: ", "stream");
        CHECK_INVALID(bmm_sgemm(stream, 100, kN, kN, 2, 2, 2, 1, a, 2, b, 2, 0, c, 2), "layout", "100");
        CHECK_INVALID(bmm_sgemm(stream, kRow, 114, kN, 2, 2, 2, 1, a, 2, b, 2, 0, c, 2), "trans_a", "114");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, 0, 2, 2, 2, 1, a, 2, b, 2, 0, c, 2), "trans_b is 0");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, -1, 2, 2, 1, a, 2, b, 2, 0, c, 2), "m is -1");
        CHECK_INVALID(bmm_sgemm(stream, kColumn, kN, kN, 2, -2, 2, 1, a, 2, b, 2, 0, c, 2), "n is -2");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 2, 2, -3, 1, a, 2, b, 2, 0, c, 2), "k is -3");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 2, 1, nullptr, 2, b, 2, 0, c, 2), "a has a null");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 2, 1, a, 2, nullptr, 2, 0, c, 2), "b has a null");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 2, 1, a, 2, b, 2, 0, nullptr, 2), "c has a null");
        CHECK_INVALID(bmm_sgemv(stream, kRow, 110, 2, 2, 1, a, 2, b, 1, 0, c, 1), "trans is 110");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kT, -1, 2, 1, a, 2, b, 1, 0, c, 1), "m is -1");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 2, 1, a, 2, b, 0, 0, c, 1), "incx is 0");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 2, 1, a, 2, b, 1, 0, c, 0), "incy is 0");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 2, 1, a, 2, nullptr, 1, 0, c, 1), "x has a null");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 2, 1, a, 2, b, 1, 0, nullptr, 1), "y has a null");
        CHECK_INVALID(
            bmm_sgemm_strided_batched(stream, kRow, kN, kN, 2, 2, 2, 1, a, 2, 4, b, 2, 4, 0, c, 2, 4, -1),
            "bmm_sgemm_strided_batched: ", "batch is -1");
        CHECK_INVALID(
            bmm_sgemm_batched(stream, kRow, kN, kN, 2, 2, 2, 1, nullptr, 2, nullptr, 2, 0, nullptr, 2, 1),
            "bmm_sgemm_batched: ", "null");
        const Number one = 1;
        CHECK_INVALID(bmm_zgemm(stream, kRow, kN, kN, 2, 2, 2, nullptr, a, 2, b, 2, &one, c, 2),
                      "bmm_zgemm: ", "alpha");
        CHECK_INVALID(bmm_zgemv(stream, kRow, kN, 2, 2, &one, a, 2, b, 1, nullptr, c, 1),
                      "bmm_zgemv: ", "beta");
        const auto ex = [&](const void* left, bmm_dtype left_type) {
            return bmm_gemm_strided_batched_ex(stream, kRow, kN, kN, 2, 2, 2, 1, left, left_type, 2, 0, b,
                                               BMM_F32, 2, 0, 0, c, BMM_F32, 2, 0, 1, nullptr);
        };
        CHECK_INVALID(ex(a, 15), "bmm_gemm_strided_batched_ex: ", "a_type", "15");
        CHECK_INVALID(ex(reinterpret_cast<char*>(a) + 2, BMM_F32), "align");
        CHECK_EQ(device.values(tensors[2]), Values(256, 7));
    }
}

TEST_CASE("BLAS forms refuse outputs that overlap, and sizes that overflow") {
    FOR_EACH_DEVICE(device) {
        const auto [tensors, stream, a, b, c] = Buffers(device);
        const auto batched = [&](int64_t stride_a, int64_t stride_c, int64_t batch) {
            return bmm_sgemm_strided_batched(stream, kRow, kN, kN, 2, 2, 2, 1, a, 2, stride_a, b, 2, 0, 0, c,
                                             2, stride_c, batch);
        };
        CHECK_INVALID(batched(4, 0, 2), "stride_c");
        CHECK_INVALID(batched(4, 3, 2));
        CHECK_INVALID(bmm_sgemv_strided_batched(stream, kRow, kN, 2, 2, 1, a, 2, 4, b, 1, 2, 0, c, 1, 0, 2),
                      "stride_y");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 2, 1, c, 2, b, 2, 0, c, 2));
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 2, 1, a, 2, c, 1, 0, c, 1));
        CHECK_INVALID(batched(INT64_MAX / 2, 4, 3), "overflow");
        CHECK_INVALID(batched(INT64_MIN, 4, 2), "overflow");
        CHECK_INVALID(batched(0, 4, INT64_MAX), "overflow");
        CHECK_INVALID(bmm_sgemm(stream, kRow, kN, kN, 3, 2, 2, 1, a, INT64_MAX / 4, b, 2, 0, c, 2),
                      "overflow");
        CHECK_INVALID(bmm_sgemv(stream, kRow, kN, 2, 3, 1, a, 3, b, INT64_MIN, 0, c, 1), "overflow");
        CHECK_EQ(device.values(tensors[2]), Values(256, 7));
        // The strides of a batch of one are ignored, and an input that is not read may lie anywhere.
        CHECK_OK(batched(INT64_MAX, 0, 1));
        CHECK_OK(bmm_sgemm(stream, kRow, kN, kN, 2, 2, 2, 0, c, 2, c, 2, 1, c, 2));
    }
}

TEST_SUITE_END();

}  // namespace conformance
