#include "dispatch/tuning_table.hpp"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "core/fork_safe_mutex.hpp"
#include "core/log.hpp"

namespace bmm {
namespace {

std::recursive_mutex& table_mutex() {
    return fork_safe_mutex<TuningTable>();
}

// Under the mutex: the tables that have put off a save, once any has, and whether they still may.
std::set<const TuningTable*>* unsaved = nullptr;
bool is_exiting = false;

}  // namespace

TuningTable::TuningTable(std::string model, const std::string& path)
    : model_(std::move(model)), builtin_(builtin_tuning(model_)) {
    if (!path.empty()) {
        loaded_ = read_tuning_file(path, model_);
        path_ = std::filesystem::absolute(path);  // the program may change its directory
    }
    is_empty_ = builtin_.empty() && loaded_.empty();
}

TuningTable::~TuningTable() {
    if (const std::lock_guard lock(table_mutex()); unsaved == nullptr || unsaved->erase(this) == 0) return;
    try {
        save(path_);
    } catch (const std::exception& error) {
        log(BMM_LOG_WARNING, error.what());
    }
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
    const std::lock_guard lock(table_mutex());
    if (path == path_ && unsaved != nullptr && measured_.size() == entries.size()) unsaved->erase(this);
}

void TuningTable::save_soon() {
    constexpr auto kPause = std::chrono::seconds(1);
    {
        const std::lock_guard lock(table_mutex());
        if (unsaved == nullptr) {
            if (std::atexit(save_all_at_exit) != 0) throw std::bad_alloc();
            unsaved = new std::set<const TuningTable*>;
        }
        unsaved->insert(this);
        is_waiting_ = Clock::now() < next_save_.load() && !is_exiting;
        if (is_waiting_) return;
        next_save_ = Clock::now() + kPause;
    }
    save(path_);
    next_save_ = Clock::now() + kPause;
}

// The program's log callback may be gone by now, so a failure is silent.
void TuningTable::save_all_at_exit() {
    const std::lock_guard lock(table_mutex());
    is_exiting = true;
    while (unsaved != nullptr && !unsaved->empty()) {
        const TuningTable& table = *unsaved->extract(unsaved->begin()).value();
        try {
            table.save(table.path_);
        } catch (const std::exception&) {
            continue;
        }
    }
}

}  // namespace bmm
