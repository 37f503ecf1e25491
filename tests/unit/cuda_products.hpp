// GPUs that need not be here, and the benchmark's shapes as the problems that the dispatcher would see.
#pragma once

#include <memory>

#include "core/weights/layout.hpp"
#include "dispatch/choice.hpp"
#include "shapes/shape.hpp"

namespace bmm::test {

// A typical card of the architecture: A100, RTX 4090, H100, B200 or RTX 5090.
DeviceProperties gpu(int architecture, bool may_use_cublas = true);
// The card that a sweep's heading names. Throws if it is not one of those known here.
DeviceProperties gpu_named(const std::string& model);

// Chooses as a context on that card would, with the built-in record.
class GpuChoice {
public:
    explicit GpuChoice(DeviceProperties properties);
    GpuChoice(const GpuChoice&) = delete;
    GpuChoice& operator=(const GpuChoice&) = delete;

    const Choice* operator->() const { return &choice_; }

private:
    DeviceProperties device_;
    std::unique_ptr<MachineRecord> record_;
    Choice choice_;
};

class ShapeProblem {
public:
    // Throws for a copy, which the dispatcher never sees.
    explicit ShapeProblem(const bench::Shape& shape);
    ShapeProblem(const ShapeProblem&) = delete;
    ShapeProblem& operator=(const ShapeProblem&) = delete;

    Problem problem{};

private:
    std::vector<Group> groups_;
    WeightLayout weights_{};
};

}  // namespace bmm::test
