// Both ends of the exchange with a peer's process: one fixed-size request, and one reply.
#include "cpu/peer_process.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <system_error>
#include <utility>

namespace bench {

struct PeerProcess::Request {
    enum Kind { kVersion, kPeak, kPrepare, kTime } kind;
    Job job{};
    size_t method = 0;
    Sample sample{};
};

struct PeerProcess::Reply {
    bool failed = false;
    double number = 0;
    std::array<char, 1024> text{};
};

PeerProcess::PeerProcess(Recipe recipe) : recipe_(std::move(recipe)) {
    start();
}

PeerProcess::~PeerProcess() {
    finish();
}

void PeerProcess::start() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) {
        throw std::system_error(errno, std::generic_category(), "socketpair");
    }
    std::fflush(nullptr);
    child_ = fork();
    if (child_ == 0) {
        close(ends[0]);
        serve(ends[1]);
    }
    close(ends[1]);
    socket_ = ends[0];
    if (child_ < 0) {
        close(socket_);
        throw std::system_error(errno, std::generic_category(), "fork");
    }
    version_ = ask({Request::kVersion}).text.data();
}

void PeerProcess::finish() {
    if (child_ < 0) return;
    kill(child_, SIGKILL);
    waitpid(std::exchange(child_, -1), nullptr, 0);
    close(socket_);
}

PeerProcess::Reply PeerProcess::ask(const Request& request) {
    Reply reply;
    const bool answered = child_ > 0 && kill(child_, SIGCONT) == 0 &&
                          send(socket_, &request, sizeof request, MSG_NOSIGNAL) == sizeof request &&
                          recv(socket_, &reply, sizeof reply, 0) == sizeof reply;
    if (!answered || reply.failed) {
        finish();
        throw std::runtime_error(answered ? reply.text.data() : "the peer's process died");
    }
    if (recipe_.threads > 1) {
        kill(child_, SIGSTOP);
        siginfo_t stopped{};
        waitid(P_PID, child_, &stopped, WSTOPPED | WEXITED | WNOWAIT);
    }
    return reply;
}

void PeerProcess::serve(int socket) const {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // What a peer prints must not land in the table.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    const int64_t own_threads = recipe_.own_threads ? recipe_.threads : 1;
    for (const char* name : {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
        setenv(name, std::to_string(own_threads).c_str(), 1);
    }
    Team team(recipe_.threads / own_threads);
    std::unique_ptr<Peer> peer;
    std::vector<Method> methods;
    for (Request request{}; recv(socket, &request, sizeof request, 0) == sizeof request;) {
        Reply reply;
        std::string text;
        try {
            if (!peer) peer = recipe_.load({recipe_.folder, own_threads, team});
            switch (request.kind) {
                case Request::kVersion: text = peer->version(); break;
                case Request::kPeak: reply.number = peer->peak_flops(); break;
                case Request::kPrepare:
                    methods = peer->methods(request.job);
                    for (const Method& method : methods) text += method.name + '\n';
                    break;
                case Request::kTime:
                    reply.number =
                        time_on_host(request.sample, recipe_.threads, methods.at(request.method).call);
                    break;
            }
        } catch (const std::exception& error) {
            reply.failed = true;
            text = error.what();
        }
        text.copy(reply.text.data(), reply.text.size() - 1);
        send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
    }
    _exit(0);
}

double PeerProcess::peak_flops() {
    return ask({Request::kPeak}).number;
}

std::vector<std::string> PeerProcess::prepare(const Job& job) {
    job_ = job;
    if (child_ < 0) start();
    std::istringstream lines(ask({Request::kPrepare, job}).text.data());
    std::vector<std::string> names;
    for (std::string name; std::getline(lines, name);) names.push_back(name);
    return names;
}

double PeerProcess::time(size_t method, Sample sample) {
    if (child_ < 0) prepare(job_);
    return ask({Request::kTime, {}, method, sample}).number;
}

}  // namespace bench
