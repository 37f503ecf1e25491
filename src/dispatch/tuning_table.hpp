// What one context knows of the fastest kernels: built in, read from its file, and measured by itself.
#pragma once

#include <atomic>
#include <optional>

#include "dispatch/tuning_file.hpp"

namespace bmm {

class TuningTable {
public:
    // `path` is empty if the context has no file.
    TuningTable(std::string model, const std::string& path);

    bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }
    const std::string& path() const { return path_; }

    std::optional<TunedKernel> find(const std::string& signature) const;
    void insert(const std::string& signature, const TunedKernel& entry);

    // Merges all but the built-in entries into a file.
    void save(const std::string& path) const;

private:
    std::string model_, path_;
    TunedKernels builtin_, loaded_;
    TunedKernels measured_;  // the only one that changes
    std::atomic<bool> is_empty_;
};

}  // namespace bmm
