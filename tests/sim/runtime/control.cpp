// The functions of control.h, and the trace that prints the same counters.
#include <algorithm>
#include <cstdio>
#include <map>

#include "machine/memory.hpp"
#include "runtime/kernels.hpp"

namespace sim {
namespace {

// Visits each PTX statement that the last kernel executed, with its executions and bank conflicts.
template <class Visit>
void for_each_executed(Visit visit) {
    const LastLaunch& last = last_launch();
    if (last.kernel == nullptr) return;
    const std::vector<Source>& sources = last.kernel->program->sources;
    for (size_t at = 0; at < sources.size(); ++at) {
        if (sources[at].counted && last.counters.executions[at] != 0) {
            visit(sources[at], last.counters.executions[at], last.counters.bank_conflicts[at]);
        }
    }
}

std::vector<bmm_sim_instruction> executed_instructions() {
    std::vector<bmm_sim_instruction> list;
    for_each_executed([&list](const Source& source, uint64_t executions, uint64_t conflicts) {
        list.push_back({source.text.data(), static_cast<int>(source.text.size()), executions, conflicts});
    });
    return list;
}

void trace_traffic(const char* what, uint64_t bytes, uint64_t sectors) {
    if (bytes == 0) return;
    std::fprintf(stderr, "  global %s: %lu bytes asked for, %lu moved (%.2fx)\n", what, bytes, 32 * sectors,
                 32.0 * static_cast<double>(sectors) / static_cast<double>(bytes));
}

}  // namespace

LastLaunch& last_launch() {
    static LastLaunch& instance = *new LastLaunch;
    return instance;
}

bmm_sim_launch summarise_last_launch() {
    const LastLaunch& last = last_launch();
    bmm_sim_launch summary = last.summary;
    summary.kernel = last.kernel->name().c_str();
    summary.ptx_target = last.kernel->program->target;
    summary.load_bytes = last.counters.loads.bytes;
    summary.load_sectors = last.counters.loads.sectors;
    summary.store_bytes = last.counters.stores.bytes;
    summary.store_sectors = last.counters.stores.sectors;
    for_each_executed([&summary](const Source&, uint64_t executions, uint64_t conflicts) {
        summary.instructions += executions;
        summary.bank_conflicts += conflicts;
    });
    return summary;
}

void trace_last_launch() {
    constexpr size_t kOpcodesShown = 12, kConflictsShown = 5;
    const bmm_sim_launch l = summarise_last_launch();
    std::fprintf(stderr, "simulator: %.400s\n  grid %ux%ux%u, block %ux%ux%u, %lu shared bytes, sm_%d PTX\n",
                 l.kernel, l.grid[0], l.grid[1], l.grid[2], l.block[0], l.block[1], l.block[2],
                 l.shared_bytes, l.ptx_target);
    trace_traffic("loads", l.load_bytes, l.load_sectors);
    trace_traffic("stores", l.store_bytes, l.store_sectors);

    std::map<std::string_view, uint64_t> by_opcode;
    std::multimap<uint64_t, std::string, std::greater<>> commonest, worst;
    for_each_executed([&](const Source& source, uint64_t executions, uint64_t conflicts) {
        by_opcode[source.opcode] += executions;
        if (conflicts != 0)
            worst.emplace(conflicts,
                          format("in %lu executions of %s", executions, std::string(source.text).c_str()));
    });
    for (const auto& [opcode, executions] : by_opcode) commonest.emplace(executions, opcode);
    const auto print_top = [](const auto& ranking, size_t count) {
        for (auto row = ranking.begin(); row != ranking.end() && count-- > 0; ++row) {
            std::fprintf(stderr, "  %12lu %s\n", row->first, row->second.c_str());
        }
    };
    std::fprintf(stderr, "  %lu warp instructions\n", l.instructions);
    print_top(commonest, kOpcodesShown);
    std::fprintf(stderr, "  %lu bank conflicts\n", l.bank_conflicts);
    print_top(worst, kConflictsShown);
}

}  // namespace sim

using namespace sim;

const char* bmm_sim_last_report() {
    thread_local std::string copy;
    const std::lock_guard guard(runtime().lock);
    copy = runtime().last_report;
    return copy.c_str();
}

void bmm_sim_reset() {
    const std::lock_guard guard(runtime().lock);
    runtime().sticky_error = this_thread().last_error = cudaSuccess;
    runtime().last_report.clear();
    runtime().failure = {};
}

int bmm_sim_last_launch(bmm_sim_launch* launch) {
    const std::lock_guard guard(runtime().lock);
    if (last_launch().kernel == nullptr) return 0;
    *launch = summarise_last_launch();
    return 1;
}

size_t bmm_sim_last_instructions(bmm_sim_instruction* instructions, size_t capacity) {
    const std::lock_guard guard(runtime().lock);
    const std::vector<bmm_sim_instruction> list = executed_instructions();
    std::copy_n(list.begin(), std::min(capacity, list.size()), instructions);
    return list.size();
}

uint64_t bmm_sim_opcode_count(const char* prefix) {
    const std::lock_guard guard(runtime().lock);
    uint64_t count = 0;
    for_each_executed([&](const Source& source, uint64_t executions, uint64_t) {
        if (source.opcode.starts_with(prefix)) count += executions;
    });
    return count;
}

void bmm_sim_get_usage(bmm_sim_usage* usage) {
    const std::lock_guard guard(runtime().lock);
    *usage = runtime().usage;
    usage->live_bytes = memory().live_bytes();
    for (const CUctx_st& context : runtime().contexts) usage->context_retains += context.retains;
    usage->thread_contexts = this_thread().contexts.size();
}

void bmm_sim_fail_call(const char* name, int nth, int error) {
    const std::lock_guard guard(runtime().lock);
    runtime().failure = {name != nullptr ? name : "", nth, error};
}

int bmm_sim_failure_pending() {
    const std::lock_guard guard(runtime().lock);
    return runtime().failure.countdown;
}

const char* bmm_sim_unrun_kernels() {
    thread_local std::string names;
    const std::lock_guard guard(runtime().lock);
    names.clear();
    for (const auto& kernel : all_kernels()) {
        if (!kernel->has_run) names += kernel->name() + "\n";
    }
    return names.c_str();
}

int bmm_sim_decode_all() {
    const std::lock_guard guard(runtime().lock);
    return decode_every_image();
}
