// The format of tuning files, which docs/tuning.md describes.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace bmm {

struct TunedKernel {
    std::string kernel;
    int64_t split_k;  // the wish to make of it
    double microseconds;
};

// By problem signature.
using TunedKernels = std::map<std::string, TunedKernel>;

// One device model's entries. A missing or empty file has none; a damaged one is an error that names it.
TunedKernels read_tuning_file(const std::string& path, const std::string& model);

// The entries measured for this model that ship inside the library.
TunedKernels builtin_tuning(const std::string& model);

// Adds the entries to the file, keeping its others. Safe against a kill, and against other processes doing
// the same.
void merge_into_tuning_file(const std::string& path, const std::string& model, const TunedKernels& entries);

}  // namespace bmm
