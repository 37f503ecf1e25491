#include "layers/contest.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <memory>

#include "layers/libbmm_stack.hpp"
#include "shapes/element.hpp"

namespace bench::layers {
namespace {

// A call on small layers does enough of them for this share of the cycle, as a model's graph would, so that
// the cost of starting a peer's graph does not count.
constexpr int64_t kCallsInCycle = 32, kMostRepeats = 16, kMostCopies = 256;
// A way that is this slow, and this far behind, keeps the time of its checked call.
constexpr double kLongCall = 0.03, kHopelessLag = 2;
constexpr Precision kDense{"dense", BMM_PRECISION_FULL};

// Several times what right results show.
double tolerance(const Kind& kind, bmm_precision precision) {
    if (kind.output == BMM_I32) return 0;
    const double of_input = precision == BMM_PRECISION_INT8    ? 3e-2
                            : precision == BMM_PRECISION_INT16 ? 2e-4
                                                               : 3e-5;
    return of_input + 2 * element(kind.output).epsilon;
}

double bytes_of(const Kind& kind, const std::vector<Layer>& layers) {
    double bytes = 0;
    for (const Layer& layer : layers) bytes += kind.bytes(layer.n, layer.k);
    return bytes;
}

bool blocks_fit(const Kind& kind, const std::vector<Layer>& layers) {
    return std::ranges::all_of(layers, [&](const Layer& layer) { return layer.k % kind.k_multiple() == 0; });
}

// Everybody's weights for one subject, which serve several numbers of rows.
class Heat {
public:
    Heat(const Venue& venue, const Field& field, const Subject& subject, int64_t most_rows, bool cycles)
        : venue_(venue), field_(field), subject_(subject), most_rows_(most_rows), cycles_(cycles) {
        if (!blocks_fit(field.kind, subject.layers))
            throw Refusal(fmt::format("k must be a multiple of {}", field.kind.k_multiple()));
        if (cycles && on_cpu() && subject.layers.size() == 1) {
            const double wanted = venue.cycled_bytes / (kCallsInCycle * bytes_of(field.kind, subject.layers));
            repeats_ = std::clamp<int64_t>(wanted, 1, kMostRepeats);
        }
        for (int64_t i = 0; i < repeats_; ++i)
            layers_.insert(layers_.end(), subject.layers.begin(), subject.layers.end());
        check_memory();
        // Peers are forked first, so that they do not share libbmm's pages.
        for (const Kind& kind : field.rivals) {
            if (blocks_fit(kind, layers_)) add_rivals(kind);
        }
        ours_ = std::make_unique<LibbmmStack>(venue.platform.stream(), stack_of(field.kind),
                                              copies_of(field.kind));
    }

    void measure(Result& result) {
        result.reads_memory =
            cycles_ && copies_of(field_.kind) * bytes_of(field_.kind, layers_) >= venue_.cycled_bytes;
        if (ours_->pack_seconds() > 0)
            result.pack_rate = bytes_of(field_.kind, layers_) / ours_->pack_seconds();
        std::vector<Entry> entries;
        for (const Precision& precision : field_.precisions)
            enter_libbmm(*ours_, field_.kind, precision, result.ours, entries, result);
        if (entries.empty()) return;
        if (dense_) enter_libbmm(*dense_, field_.rivals.front(), kDense, result.theirs, entries, result);
        for (Entrant& entrant : entrants_) enter_rival(entrant, entries, result);

        race_those_in_reach(entries, result);
        size_t index = 0;
        for (std::vector<Timing>* side : {&result.ours, &result.theirs}) {
            for (Timing& timing : *side) timing.seconds = entries[index++].seconds / repeats_;
        }
    }

private:
    struct Entrant {
        Entrant(Timing blank, const Way& way, const Task& task)
            : timing(std::move(blank)), rival(way, task) {}
        Timing timing;
        Rival rival;
    };

    bool on_cpu() const { return is_cpu(bmm_stream_context(venue_.platform.stream())); }

    int64_t copies_of(const Kind& kind) const {
        const double bytes = bytes_of(kind, layers_);
        if (!on_cpu()) return venue_.platform.copies(bytes);
        return cycles_ ? std::min<int64_t>(std::ceil(venue_.cycled_bytes / bytes), kMostCopies) : 1;
    }

    std::vector<std::pair<const FoundPeer*, Way>> ways_for(const Kind& kind) const {
        std::vector<std::pair<const FoundPeer*, Way>> ways;
        for (const FoundPeer& found : venue_.peers) {
            if (!found.status.present) continue;
            for (Way& way : found.peer->ways(kind)) ways.emplace_back(&found, std::move(way));
        }
        return ways;
    }

    void check_memory() const {
        double activations = 0;
        for (const Layer& layer : layers_)
            activations += 4.0 * layer.rows(most_rows_) * (2 * layer.n + layer.k);
        const auto need = [&](const Kind& kind, double users) {
            const double bytes = bytes_of(kind, layers_);
            return bytes + users * (activations + (on_cpu() ? bytes * copies_of(kind) : 0));
        };
        double bytes = need(field_.kind, 1);
        for (const Kind& kind : field_.rivals) {
            const size_t users = ways_for(kind).size() + (venue_.has_dense_rival ? 1 : 0);
            if (users > 0) bytes += need(kind, users);
        }
        const double limit = 0.75 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
        if (bytes <= limit) return;
        throw Refusal(fmt::format(
            "the contestants need {:.1f} GB, but the limit is {:.1f} GB, three quarters of memory",
            bytes * 1e-9, limit * 1e-9));
    }

    const Stack& stack_of(const Kind& kind) {
        for (const Stack& stack : stacks_) {
            if (stack.kind().name == kind.name) return stack;
        }
        return stacks_.emplace_back(kind, layers_, most_rows_, venue_.options.seed);
    }

    void add_rivals(const Kind& kind) {
        if (venue_.has_dense_rival) dense_.emplace(venue_.platform.stream(), stack_of(kind), copies_of(kind));
        const int64_t threads = bmm_context_threads(bmm_stream_context(venue_.platform.stream()));
        for (const auto& [found, way] : ways_for(kind)) {
            const Timing blank{found->peer->name, fmt::format("{}, {}", kind.name, way.name),
                               way.rounds_input, bytes_of(kind, subject_.layers)};
            entrants_.emplace_back(blank, way,
                                   Task{stack_of(kind), copies_of(kind), threads, found->library});
        }
    }

    // Makes the checked call of a way into libbmm. All that goes wrong with it is a fault.
    void enter_libbmm(LibbmmStack& stack, const Kind& kind, const Precision& precision,
                      std::vector<Timing>& side, std::vector<Entry>& entries, Result& result) const {
        const std::string name(precision.name);
        const std::string kernel = name == kDense.name ? "" : venue_.options.kernel;
        try {
            stack.prepare(result.rows);
            const Timer timer =
                venue_.platform.timer([&stack, precision, kernel] { stack.run(precision, kernel); });
            const double seconds = std::max(timer({}), 1e-9);
            const Timing timing{name, bmm_last_kernel(), precision.precision != BMM_PRECISION_FULL,
                                bytes_of(kind, subject_.layers), stack.error()};
            if (timing.error > tolerance(kind, precision.precision))
                throw std::runtime_error(
                    fmt::format("wrong result from {}: the error is {:.1e}", timing.method, timing.error));
            side.push_back(timing);
            entries.push_back({name, timing.method, timer, seconds});
        } catch (const Refusal& refusal) {
            result.notes.push_back(fmt::format("libbmm {}: {}", name, refusal.what()));
        } catch (const std::runtime_error& error) {
            result.faults.push_back(fmt::format("libbmm {}: {}", name, error.what()));
        }
    }

    void enter_rival(Entrant& entrant, std::vector<Entry>& entries, Result& result) const {
        if (!entrant.rival.is_alive()) return;
        Timing timing = entrant.timing;
        try {
            const double seconds = std::max(entrant.rival.first_call(result.rows), 1e-9);
            timing.error = entrant.rival.error();
            if (timing.error >
                tolerance(field_.kind, timing.rounds_input ? BMM_PRECISION_INT8 : BMM_PRECISION_INT16))
                throw std::runtime_error(fmt::format("wrong result: the error is {:.1e}", timing.error));
            result.theirs.push_back(timing);
            // As one contestant, so that the race soon drops those that are far behind the best of them.
            entries.push_back({"peers", timing.method,
                               [&entrant](Sample sample) { return entrant.rival.time(sample); }, seconds});
        } catch (const Refusal&) {
            // Most ways serve only some processors and sizes, which is no news.
            return;
        } catch (const std::runtime_error& error) {
            result.notes.push_back(fmt::format("{}, {}: {}", timing.contestant, timing.method, error.what()));
        }
    }

    void race_those_in_reach(std::vector<Entry>& entries, const Result& result) const {
        double best_rival = std::numeric_limits<double>::infinity();
        for (size_t i = result.ours.size(); i < entries.size(); ++i)
            best_rival = std::min(best_rival, entries[i].seconds);
        std::vector<Entry> racing;
        std::vector<size_t> places;
        for (size_t i = 0; i < entries.size(); ++i) {
            if (i >= result.ours.size() &&
                entries[i].seconds > std::max(kLongCall, kHopelessLag * best_rival))
                continue;
            Entry& entry = racing.emplace_back(entries[i]);
            // libbmm's precisions warm the weights for each other, so rivals must find theirs warm too.
            if (on_cpu() && !cycles_ && entry.seconds < kLongCall) {
                entry.time = [time = entry.time](Sample sample) {
                    return time({sample.calls, true, sample.round});
                };
            }
            places.push_back(i);
        }
        race(racing, venue_.options.seconds, venue_.platform.max_calls());
        for (size_t i = 0; i < racing.size(); ++i) entries[places[i]].seconds = racing[i].seconds;
    }

    const Venue& venue_;
    const Field& field_;
    const Subject& subject_;
    int64_t most_rows_;
    bool cycles_;
    int64_t repeats_ = 1;
    std::vector<Layer> layers_;  // of one call
    std::list<Stack> stacks_;
    std::list<Entrant> entrants_;
    std::unique_ptr<LibbmmStack> ours_;
    std::optional<LibbmmStack> dense_;
};

}  // namespace

const Timing* Result::our(std::string_view precision) const {
    const auto found = std::ranges::find(ours, precision, &Timing::contestant);
    return found == ours.end() ? nullptr : &*found;
}

const Timing* Result::best_rival(bool must_round) const {
    const Timing* best = nullptr;
    for (const Timing& timing : theirs) {
        if (must_round && !timing.rounds_input) continue;
        if (best == nullptr || timing.seconds < best->seconds) best = &timing;
    }
    return best;
}

std::optional<double> Result::ratio(const Timing& timing) const {
    const Timing* rival = best_rival();
    return rival == nullptr ? std::nullopt : std::optional(rival->seconds / timing.seconds);
}

void contest(const Venue& venue, const Field& field, const Subject& subject, const std::vector<int64_t>& rows,
             const std::function<void(Result)>& take) {
    // A model's weights are the same at any number of rows.
    const auto cycles = [&](int64_t count) { return count <= kFewRows || subject.layers.size() > 1; };
    std::optional<Heat> heat;
    for (size_t i = 0; i < rows.size(); ++i) {
        Result result{field.kind, subject.name, std::ssize(subject.layers), rows[i]};
        for (const Layer& layer : subject.layers)
            result.operations += 2.0 * layer.rows(rows[i]) * layer.n * layer.k;
        try {
            if (!heat || cycles(rows[i]) != cycles(rows[i - 1])) {
                const int64_t most_rows = cycles(rows[i]) == cycles(rows.back()) ? rows.back() : kFewRows;
                heat.emplace(venue, field, subject, most_rows, cycles(rows[i]));
            }
            heat->measure(result);
        } catch (const Refusal& refusal) {
            result.notes.emplace_back(refusal.what());
        } catch (const std::runtime_error& error) {
            result.faults.emplace_back(error.what());
            result.ours.clear();
            result.theirs.clear();
        }
        take(std::move(result));
    }
}

}  // namespace bench::layers
