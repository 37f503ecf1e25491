// Both ends of the exchange with a child: one fixed-size request, and one reply.
#include "cpu/child_process.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "library.hpp"

namespace bench {
namespace {

struct Reply {
    enum Outcome { kServed, kRefused, kFailed } outcome = kServed;
    double number = 0;
    std::array<char, 1024> text{};
};

Reply reply_from(const std::function<Answer()>& serve) {
    Reply reply;
    Answer answer;
    try {
        answer = serve();
    } catch (const Refusal& refusal) {
        reply.outcome = Reply::kRefused;
        answer.text = refusal.what();
    } catch (const std::exception& error) {
        reply.outcome = Reply::kFailed;
        answer.text = error.what();
    }
    reply.number = answer.number;
    answer.text.copy(reply.text.data(), reply.text.size() - 1);
    return reply;
}

}  // namespace

void ChildProcess::start(void* request, size_t bytes, const std::function<Answer()>& serve) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) {
        throw std::system_error(errno, std::generic_category(), "socketpair");
    }
    std::fflush(nullptr);
    child_ = fork();
    if (child_ == 0) {
        close(ends[0]);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        // What a peer prints must not land in the table.
        dup2(STDERR_FILENO, STDOUT_FILENO);
        while (std::cmp_equal(recv(ends[1], request, bytes, 0), bytes)) {
            const Reply reply = reply_from(serve);
            send(ends[1], &reply, sizeof reply, MSG_NOSIGNAL);
        }
        _exit(0);
    }
    close(ends[1]);
    socket_ = ends[0];
    if (child_ < 0) {
        close(socket_);
        throw std::system_error(errno, std::generic_category(), "fork");
    }
}

void ChildProcess::finish() {
    if (!is_alive()) return;
    kill(child_, SIGKILL);
    waitpid(std::exchange(child_, -1), nullptr, 0);
    close(socket_);
}

Answer ChildProcess::exchange(const void* request, size_t bytes) {
    Reply reply;
    const bool answered = is_alive() && kill(child_, SIGCONT) == 0 &&
                          std::cmp_equal(send(socket_, request, bytes, MSG_NOSIGNAL), bytes) &&
                          recv(socket_, &reply, sizeof reply, 0) == sizeof reply;
    if (!answered || reply.outcome != Reply::kServed) {
        finish();
        if (reply.outcome == Reply::kRefused) throw Refusal(reply.text.data());
        throw std::runtime_error(answered ? reply.text.data() : "the peer's process died");
    }
    if (threads_ > 1) {
        kill(child_, SIGSTOP);
        siginfo_t stopped{};
        waitid(P_PID, child_, &stopped, WSTOPPED | WEXITED | WNOWAIT);
    }
    return {reply.number, reply.text.data()};
}

}  // namespace bench
