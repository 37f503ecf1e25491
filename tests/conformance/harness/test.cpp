// Status checks and child processes.
#include "harness/test.hpp"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace conformance {
namespace {

constexpr const char* kChildVariable = "BMM_TEST_CHILD";
constexpr const char* kChildGreeting = "in a fresh process";

const char* running_test() {
    return doctest::getContextOptions()->currentTest->m_name;
}

void say(const std::string& line) {
    std::puts(line.c_str());
    std::fflush(stdout);
}

}  // namespace

doctest::skip unless_one_kernel() {
    return {!setting("BMM_TEST_KERNEL").empty()};
}

bool wants_large(const Device& device) {
    if (setting("BMM_TEST_LARGE") == "1" && !device.is_simulated()) return true;
    skip("its full size needs BMM_TEST_LARGE=1 and a real device");
    return false;
}

const Device* cpu_under_test() {
    for (const Device& device : devices()) {
        if (!device.is_gpu()) return &device;
    }
    skip("the CPU is not in BMM_TEST_DEVICES");
    return nullptr;
}

bool contains(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
}

std::string mismatch(bmm_status status, bmm_status expected, std::initializer_list<const char*> words) {
    const std::string message = status == BMM_OK ? "" : bmm_last_error();
    if (status != expected) return bmm_status_name(status) + (" " + message);
    for (const char* word : words) {
        if (!contains(message, word)) return "no '" + std::string(word) + "' in: " + message;
    }
    return "";
}

bmm_matmul_options default_options() {
    bmm_matmul_options options{};
    options.struct_size = sizeof options;
    return options;
}

bmm_status matmul(const Device& device, const Tensor& a, const Tensor& b, const Tensor& c,
                  const bmm_matmul_options* options, double alpha, double beta) {
    return bmm_matmul(device.stream(), alpha, a.get(), b.get(), beta, c.get(), options);
}

void on_threads(int count, const std::function<void(int thread)>& work) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int thread = 0; thread < count; ++thread) {
        threads.emplace_back([&work, thread] {
            try {
                work(thread);
            } catch (const std::exception& error) {
                FAIL_CHECK(std::string(error.what()));
            }
        });
    }
}

std::string library_path() {
    // The text lies in the library, as the address of a function need not.
    Dl_info info{};
    REQUIRE_NE(dladdr(bmm_status_name(BMM_OK), &info), 0);
    return info.dli_fname;
}

Finished run_program(const std::vector<std::string>& arguments) {
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) argv[i] = const_cast<char*>(arguments[i].c_str());
    const std::unique_ptr<FILE, int (*)(FILE*)> output(std::tmpfile(), std::fclose);
    if (!output) throw std::runtime_error("cannot make a temporary file");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDERR_FILENO);
    pid_t child = 0;
    const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);

    Finished finished{};
    if (error != 0 || waitpid(child, &finished.status, 0) != child ||
        std::fseek(output.get(), 0, SEEK_SET) != 0) {
        throw std::runtime_error("cannot run " + arguments[0]);
    }
    for (int letter = 0; (letter = std::fgetc(output.get())) != EOF;)
        finished.output += static_cast<char>(letter);
    return finished;
}

bool in_fresh_process() {
    if (!setting(kChildVariable).empty()) {
        say(kChildGreeting);
        alarm(300);  // so that a deadlock fails the test
        return true;
    }
    std::string filter = running_test(), names;
    for (char& letter : filter) letter = letter == ',' ? '?' : letter;
    for (const Device& device : devices()) names += (names.empty() ? "" : ",") + device.name();
    const Environment child(kChildVariable, "1"), chosen("BMM_TEST_DEVICES", names.c_str());
    const Finished finished = run_program({"/proc/self/exe", "--minimal", "--test-case=" + filter});

    const std::string skipped = "SKIPPED: " + std::string(running_test()) + ": ";
    std::string printed;
    std::istringstream lines(finished.output);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(skipped)) {
            skip(line.substr(skipped.size()));
        } else {
            printed += (printed.empty() ? "" : "\n") + line;
        }
    }
    CHECK_EQ(finished.status, 0);
    CHECK_EQ(printed, kChildGreeting);
    return false;
}

}  // namespace conformance

doctest::String doctest::StringMaker<conformance::Values>::convert(const conformance::Values& values) {
    std::ostringstream out;
    out.precision(10);
    for (size_t i = 0; i < values.size() && i < 40; ++i) out << values[i] << ' ';
    out << '(' << values.size() << " values)";
    return out.str().c_str();
}
