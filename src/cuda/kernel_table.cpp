#include "cuda/kernel_table.hpp"

#include <memory>
#include <vector>

namespace bmm::cuda {

Rows kernel_table() {
    static const auto* const table = [] {
        auto rows = std::make_unique<std::vector<Kernel>>();
        const auto add = [&](Rows family) { rows->insert(rows->end(), family.begin(), family.end()); };
        add(simt_rows());
        add(generic_rows());
        add(cublas_rows());
        return rows.release();
    }();
    return *table;
}

}  // namespace bmm::cuda
