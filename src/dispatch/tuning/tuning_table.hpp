// What one context knows of the fastest kernels: read from its file, and measured by itself.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "dispatch/tuning/signature.hpp"
#include "dispatch/tuning/tuning_file.hpp"

namespace bmm {

class TuningTable {
public:
    // `path` is empty if the context has no file.
    TuningTable(std::string model, const std::string& path);
    TuningTable(const TuningTable&) = delete;
    TuningTable& operator=(const TuningTable&) = delete;
    ~TuningTable();

    bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }
    // False if find() would surely give nothing. A tiny product takes less time than its signature.
    bool may_have(const Problem& problem) const {
        if (is_empty()) return false;
        const uint64_t mark = hash_of_neighbourhood(problem) >> (64 - kMarkBits);
        return (marks_[mark / 64].load(std::memory_order_relaxed) >> mark % 64 & 1) != 0;
    }
    const std::string& path() const { return path_; }

    const std::optional<RecordText>& record() const { return loaded_.record; }

    // The product's own entry, else one that serves nearby sizes.
    std::optional<TunedKernel> find(const std::string& signature) const;
    void insert(const std::string& signature, const TunedKernel& entry);

    // Merges the entries and the record into a file.
    void save(const std::string& path) const;
    // Saves to the context's file now, unless it did so within the last second: saving takes time in
    // proportion to the whole file. Then a later call does it, or the table's end, or the process's.
    void save_soon();
    bool is_save_due() const {
        return is_waiting_.load(std::memory_order_relaxed) && Clock::now() >= next_save_.load();
    }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr int kMarkBits = 15;

    static void save_all_at_exit();
    void mark(std::string_view signature);

    std::string model_, path_;
    Tuning loaded_;
    TunedKernels measured_;
    TunedKernels nearby_;  // by neighbourhood
    std::atomic<bool> is_empty_{true};
    std::atomic<uint64_t> marks_[(1 << kMarkBits) / 64]{};  // a bit for each hash of an entry's sizes
    std::atomic<bool> is_waiting_{false};                   // for the pause between saves to end
    std::atomic<Clock::time_point> next_save_{};
};

}  // namespace bmm
