// The arithmetic of the stand-in cuBLAS: one column-major product, summed in double.
#pragma once

#include <cublas_v2.h>

#include <complex>

namespace sim {

// What cuBLAS may do to f32 inputs, given leave. The stand-in always does it, so that giving leave shows.
enum class InputRounding : uint8_t { kNone, kTf32, kHalf };

struct Product {
    cublasOperation_t op_a, op_b;
    int m, n, k, lda, ldb, ldc;
    cudaDataType input, output;
    std::complex<double> alpha, beta;
    InputRounding rounding;
    bool reduces_in_output_type;  // a deep sum is split, and its first part rounded to the output's type
};

size_t bytes_of(cudaDataType type);
bool is_complex(cudaDataType type);
std::complex<double> read_element(const void* data, cudaDataType type, size_t index);
void compute(const Product& product, const void* a, const void* b, void* c);

}  // namespace sim
