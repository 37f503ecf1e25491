// Checks and races libbmm and its rivals on one layer or model.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "layers/regimes.hpp"
#include "layers/rivals.hpp"

namespace bench::layers {

struct Timing {
    std::string contestant;  // a precision of libbmm's, or a peer
    std::string method;      // the kernel, or the peer's weights and way
    bool rounds_input = false;
    double bytes = 0;  // of its weights
    double error = 0, seconds = 0;
};

// Times, operations and bytes are for one pass over the subject.
struct Result {
    Kind kind;
    std::string subject;
    int64_t products = 0, rows = 0;
    bool reads_memory = false;  // the weights were too many to stay in the cache
    double operations = 0;
    double pack_rate = 0;  // bytes a second; 0 for plain tensors
    std::vector<Timing> ours{}, theirs{};
    std::vector<std::string> notes{}, faults{};

    const Timing* our(std::string_view precision) const;
    const Timing* best_rival(bool must_round = false) const;
    // libbmm's speed over the best rival's.
    std::optional<double> ratio(const Timing& timing) const;
};

struct Venue {
    Platform& platform;
    std::vector<FoundPeer> peers;
    bool has_dense_rival;  // libbmm itself, on the rivals' kinds
    int64_t cycled_bytes;  // what the copies of a CPU's weights total
    MeasureOptions options;
};

void contest(const Venue& venue, const Field& field, const Subject& subject, const std::vector<int64_t>& rows,
             const std::function<void(Result)>& take);

}  // namespace bench::layers
