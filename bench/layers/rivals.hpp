// The peers that are installed, and their ways at work. Each way has a process of its own.
#pragma once

#include <string>
#include <vector>

#include "cpu/child_process.hpp"
#include "layers/peer.hpp"
#include "platform.hpp"

namespace bench::layers {

struct FoundPeer {
    const Peer* peer;
    std::string library;
    PeerStatus status;
};

// Looks in the prefix's lib/, or if it is empty where the system's loader does.
std::vector<FoundPeer> find_peers(const std::string& prefix);

class Rival {
public:
    Rival(const Way& way, const Task& task);

    bool is_alive() const { return process_.is_alive(); }
    // Packs the weights if it has not, and makes one call with these rows. Gives its seconds.
    double first_call(int64_t rows) { return process_.ask(Request{Request::kFirstCall, rows}).number; }
    double error() { return process_.ask(Request{Request::kError}).number; }
    double time(Sample sample) { return process_.ask(Request{Request::kTime, 0, sample}).number; }

private:
    struct Request {
        enum Job { kFirstCall, kError, kTime } job;
        int64_t rows = 0;
        Sample sample{};
    };
    class Server;

    ChildProcess process_;
};

}  // namespace bench::layers
