// Runs a peer of the batched products in a child process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cpu/child_process.hpp"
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

    const std::string& version() const { return version_; }
    double peak_flops();
    // Names the methods for `job`, which `time` then takes by index. Both restart a process that has died.
    std::vector<std::string> prepare(const Job& job);
    double time(size_t method, Sample sample);

private:
    struct Request;
    class Server;

    bool is_alive() const { return child_->is_alive(); }
    void start();

    Recipe recipe_;
    Job job_{};
    std::unique_ptr<ChildProcess> child_;
    std::string version_;
};

}  // namespace bench
