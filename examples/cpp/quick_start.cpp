// A first program: a batch of two matrices times a shared one, on a GPU if there is one.
#include <bmm/bmm.hpp>
#include <iostream>

int main() try {
    const bmm::Stream stream = bmm::Context("auto").default_stream();
    const bmm::Tensor<float> a(stream, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
    const bmm::Tensor<float> b(stream, {2, 1}, {10, 1});
    const bmm::Tensor<float> c(stream, {2, 2, 1});

    bmm::matmul(stream, a, b, c);

    const std::vector<float> result = c.download(stream);
    for (const float value : result) std::cout << value << ' ';
    std::cout << "on " << a.device() << '\n';
    return result == std::vector<float>{12, 34, 56, 78} ? 0 : 1;
} catch (const bmm::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
