#include "dispatch/tuning/tuning_table.hpp"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "core/support/fork_safe_mutex.hpp"
#include "core/support/log.hpp"
#include "dispatch/tuning/signature.hpp"

namespace bmm {
namespace {

std::recursive_mutex& table_mutex() {
    return fork_safe_mutex<TuningTable>();
}

// Under the mutex: the tables that have put off a save, once any has, and whether they still may.
std::set<const TuningTable*>* unsaved = nullptr;
bool is_exiting = false;

}  // namespace

TuningTable::TuningTable(std::string model, const std::string& path) : model_(std::move(model)) {
    if (!path.empty()) {
        loaded_ = read_tuning_file(path, model_);
        path_ = std::filesystem::absolute(path);  // the program may change its directory
    }
    for (const auto& [signature, entry] : loaded_.entries) {
        if (entry.serves_nearby) nearby_.emplace(neighbourhood_of(signature), entry);
        mark(signature);
    }
}

void TuningTable::mark(std::string_view signature) {
    const uint64_t mark = hash_of_neighbourhood(signature) >> (64 - kMarkBits);
    marks_[mark / 64] |= uint64_t{1} << mark % 64;
    is_empty_ = false;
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
    for (const TunedKernels* entries : {&measured_, &loaded_.entries}) {
        if (const auto found = entries->find(signature); found != entries->end()) return found->second;
    }
    const auto near = nearby_.empty() ? nearby_.end() : nearby_.find(neighbourhood_of(signature));
    return near == nearby_.end() ? std::nullopt : std::optional(near->second);
}

void TuningTable::insert(const std::string& signature, const TunedKernel& entry) {
    const std::lock_guard lock(table_mutex());
    if (entry.serves_nearby) nearby_.insert_or_assign(neighbourhood_of(signature), entry);
    measured_.insert_or_assign(signature, entry);
    mark(signature);
}

void TuningTable::save(const std::string& path) const {
    Tuning saved;
    {
        const std::lock_guard lock(table_mutex());
        saved.entries = measured_;
    }
    // In our own file, another process may have measured the loaded entries again since.
    if (path != path_) {
        saved.entries.insert(loaded_.entries.begin(), loaded_.entries.end());
        saved.record = loaded_.record;
    }
    merge_into_tuning_file(path, model_, saved);
    const std::lock_guard lock(table_mutex());
    if (path == path_ && unsaved != nullptr && measured_.size() == saved.entries.size()) unsaved->erase(this);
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
