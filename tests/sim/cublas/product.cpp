// Products for the stand-in cuBLAS. A complex one is four real ones.
#include "cublas/product.hpp"

#include <vector>

#include "formats.hpp"

namespace sim {
namespace {

using Complex = std::complex<double>;

// A dense column-major matrix.
struct Planes {
    std::vector<double> real, imaginary;

    Planes(size_t size, bool complex) : real(size), imaginary(complex ? size : 0) {}
    Complex at(size_t index) const { return {real[index], imaginary.empty() ? 0 : imaginary[index]}; }
    void set(size_t index, Complex value) {
        real[index] = value.real();
        if (!imaginary.empty()) imaginary[index] = value.imag();
    }
};

void write_element(void* data, cudaDataType type, size_t index, Complex value) {
    switch (type) {
        case CUDA_R_16F: static_cast<uint16_t*>(data)[index] = narrow(value.real(), kHalf); break;
        case CUDA_R_16BF: static_cast<uint16_t*>(data)[index] = narrow(value.real(), kBfloat); break;
        case CUDA_R_32I: static_cast<int32_t*>(data)[index] = static_cast<int64_t>(value.real()); break;
        case CUDA_R_32F: static_cast<float*>(data)[index] = value.real(); break;
        case CUDA_R_64F: static_cast<double*>(data)[index] = value.real(); break;
        case CUDA_C_32F: static_cast<std::complex<float>*>(data)[index] = value; break;
        default: static_cast<Complex*>(data)[index] = value;
    }
}

double rounded(double value, InputRounding rounding) {
    if (rounding == InputRounding::kHalf) return from_half(narrow(value, kHalf));
    return rounding == InputRounding::kTf32 ? std::bit_cast<float>(narrow(value, kTensorFloat) << 13) : value;
}

Planes unpack(const Product& p, const void* data, cublasOperation_t op, size_t rows, size_t columns,
              size_t ld) {
    Planes planes(rows * columns, is_complex(p.input));
    for (size_t column = 0; column < columns; ++column) {
        for (size_t row = 0; row < rows; ++row) {
            const Complex value =
                read_element(data, p.input, op == CUBLAS_OP_N ? column * ld + row : row * ld + column);
            const double imaginary = op == CUBLAS_OP_C ? -value.imag() : value.imag();
            planes.set(column * rows + row,
                       {rounded(value.real(), p.rounding), rounded(imaginary, p.rounding)});
        }
    }
    return planes;
}

void add_terms(const Product& p, const Planes& a, const Planes& b, size_t first, size_t end, Planes& sums) {
    const size_t m = p.m, n = p.n, k = p.k;
    const auto add = [&](double* __restrict to, const double* __restrict left, const double* right,
                         double sign) {
        for (size_t column = 0; column < n; ++column) {
            for (size_t depth = first; depth < end; ++depth) {
                const double factor = sign * right[column * k + depth];
                for (size_t row = 0; row < m; ++row) to[column * m + row] += left[depth * m + row] * factor;
            }
        }
    };
    add(sums.real.data(), a.real.data(), b.real.data(), 1);
    if (!is_complex(p.input)) return;
    add(sums.real.data(), a.imaginary.data(), b.imaginary.data(), -1);
    add(sums.imaginary.data(), a.real.data(), b.imaginary.data(), 1);
    add(sums.imaginary.data(), a.imaginary.data(), b.real.data(), 1);
}

// A real factor must not meet the other part's infinity or NaN.
Complex scaled(Complex factor, Complex value) {
    return factor.imag() == 0 ? factor.real() * value : factor * value;
}

}  // namespace

size_t bytes_of(cudaDataType type) {
    switch (type) {
        case CUDA_R_8I: return 1;
        case CUDA_R_16F:
        case CUDA_R_16BF: return 2;
        case CUDA_R_64F:
        case CUDA_C_32F: return 8;
        case CUDA_C_64F: return 16;
        default: return 4;
    }
}

bool is_complex(cudaDataType type) {
    return type == CUDA_C_32F || type == CUDA_C_64F;
}

Complex read_element(const void* data, cudaDataType type, size_t index) {
    switch (type) {
        case CUDA_R_8I: return static_cast<const int8_t*>(data)[index];
        case CUDA_R_16F: return from_half(static_cast<const uint16_t*>(data)[index]);
        case CUDA_R_16BF: return from_bfloat(static_cast<const uint16_t*>(data)[index]);
        case CUDA_R_32I: return static_cast<const int32_t*>(data)[index];
        case CUDA_R_32F: return static_cast<const float*>(data)[index];
        case CUDA_R_64F: return static_cast<const double*>(data)[index];
        case CUDA_C_32F: return static_cast<const std::complex<float>*>(data)[index];
        default: return static_cast<const Complex*>(data)[index];
    }
}

void compute(const Product& p, const void* a, const void* b, void* c) {
    constexpr int kShallowest = 256;
    const Planes left = unpack(p, a, p.op_a, p.m, p.k, p.lda), right = unpack(p, b, p.op_b, p.k, p.n, p.ldb);
    const size_t m = p.m, n = p.n;
    Planes sums(m * n, is_complex(p.input));
    const int split = p.reduces_in_output_type && p.k >= kShallowest ? p.k / 2 : 0;
    add_terms(p, left, right, 0, split, sums);
    for (size_t index = 0; split != 0 && index < m * n; ++index) {
        Complex storage;
        write_element(&storage, p.output, 0, sums.at(index));
        sums.set(index, read_element(&storage, p.output, 0));
    }
    add_terms(p, left, right, split, p.k, sums);

    for (size_t column = 0; column < n; ++column) {
        for (size_t row = 0; row < m; ++row) {
            const size_t index = column * p.ldc + row;
            const Complex old = p.beta == 0.0 ? 0 : scaled(p.beta, read_element(c, p.output, index));
            write_element(c, p.output, index, scaled(p.alpha, sums.at(column * m + row)) + old);
        }
    }
}

}  // namespace sim
