#include "dispatch/tuning_table.hpp"

#include <filesystem>

#include "core/fork_safe_mutex.hpp"

namespace bmm {
namespace {

std::recursive_mutex& table_mutex() {
    return fork_safe_mutex<TuningTable>();
}

}  // namespace

TuningTable::TuningTable(std::string model, const std::string& path)
    : model_(std::move(model)), builtin_(builtin_tuning(model_)) {
    if (!path.empty()) {
        loaded_ = read_tuning_file(path, model_);
        path_ = std::filesystem::absolute(path);  // the program may change its directory
    }
    is_empty_ = builtin_.empty() && loaded_.empty();
}

std::optional<TunedKernel> TuningTable::find(const std::string& signature) const {
    const std::lock_guard lock(table_mutex());
    for (const TunedKernels* entries : {&measured_, &loaded_, &builtin_}) {
        if (const auto found = entries->find(signature); found != entries->end()) return found->second;
    }
    return std::nullopt;
}

void TuningTable::insert(const std::string& signature, const TunedKernel& entry) {
    const std::lock_guard lock(table_mutex());
    measured_[signature] = entry;
    is_empty_ = false;
}

void TuningTable::save(const std::string& path) const {
    TunedKernels entries;
    {
        const std::lock_guard lock(table_mutex());
        entries = measured_;
    }
    // In our own file, another process may have measured the loaded entries again since.
    if (path != path_) entries.insert(loaded_.begin(), loaded_.end());
    merge_into_tuning_file(path, model_, entries);
}

}  // namespace bmm
