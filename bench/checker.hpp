// Checks a workload's output against sums in double, at the corners and at random places.
#pragma once

#include <complex>
#include <optional>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

class Checker {
public:
    explicit Checker(Workload& workload);

    // Describes the first wrong element of the first output, if there is one.
    std::optional<std::string> find_fault() const;

private:
    struct Expected {
        int64_t product, row, column;
        int64_t offset;  // in C
        std::complex<double> value;
        double tolerance;
    };

    void expect_product(int64_t index, const std::vector<int64_t>& rows, const std::vector<int64_t>& columns);

    Workload& workload_;
    std::vector<Expected> expected_;
};

}  // namespace bench
