// Runs a peer in a process of its own, which is stopped between turns. So its spinning threads cannot slow
// another contestant, its symbols cannot clash with another's, and its crash does not end the benchmark.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "cpu/peer.hpp"

namespace bench {

class PeerProcess {
public:
    struct Recipe {
        std::unique_ptr<Peer> (*load)(const PeerSetup&);
        std::string folder;
        int64_t threads;
        bool own_threads;  // the library's threads rather than a Team
    };

    // Throws if the library is absent.
    explicit PeerProcess(Recipe recipe);
    PeerProcess(const PeerProcess&) = delete;
    PeerProcess& operator=(const PeerProcess&) = delete;
    ~PeerProcess();

    const std::string& version() const { return version_; }
    double peak_flops();
    // Names the methods for `job`, which `time` then takes by index. Both restart a process that has died.
    std::vector<std::string> prepare(const Job& job);
    double time(size_t method, Sample sample);

private:
    struct Request;
    struct Reply;

    void start();
    void finish();
    Reply ask(const Request& request);
    [[noreturn]] void serve(int socket) const;

    Recipe recipe_;
    Job job_{};
    pid_t child_ = -1;
    int socket_ = -1;
    std::string version_;
};

}  // namespace bench
