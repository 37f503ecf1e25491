// What every test file includes: doctest, the harness, and checks of statuses and messages.
#pragma once

#include <doctest/doctest.h>

#include "harness/product.hpp"
#include "skip.hpp"

namespace conformance {

using runner::skip;

// Decorates each suite that BMM_TEST_KERNEL leaves out.
doctest::skip unless_one_kernel();

// Whether BMM_TEST_LARGE=1 asks for the inputs that take gigabytes. If not, says that they are skipped.
bool wants_large(const Device& device);

// The CPU if it is under test, else null after saying that the test is skipped.
const Device* cpu_under_test();

bool contains(const std::string& text, const std::string& part);

// "" if the status is the expected one and the last error has all the words; else what happened.
std::string mismatch(bmm_status status, bmm_status expected, std::initializer_list<const char*> words);

// Zeroed options with their size set.
bmm_matmul_options default_options();

bmm_status matmul(const Device& device, const Tensor& a, const Tensor& b, const Tensor& c,
                  const bmm_matmul_options* options = nullptr, double alpha = 1, double beta = 0);

// Runs `work` on each of `count` new threads at once. An exception fails the test.
void on_threads(int count, const std::function<void(int thread)>& work);

// The file of the libbmm that this process has loaded.
std::string library_path();

// Runs a program with this process's environment, and gives what it printed.
struct Finished {
    int status;  // as from waitpid
    std::string output;
};
Finished run_program(const std::vector<std::string>& arguments);

// For a test that needs a process to itself. In the suite's process, runs the test in a new one, which must
// exit with 0 and print nothing, and returns false. In that new process, returns true.
bool in_fresh_process();

}  // namespace conformance

template <>
struct doctest::StringMaker<conformance::Values> {
    static String convert(const conformance::Values& values);
};
template <>
struct doctest::StringMaker<conformance::Shape> {
    static String convert(const conformance::Shape& shape) { return conformance::describe(shape).c_str(); }
};

#define CHECK_FAILS(call, expected, ...) CHECK_EQ(conformance::mismatch(call, expected, {__VA_ARGS__}), "")
#define CHECK_OK(call) CHECK_FAILS(call, BMM_OK)
#define CHECK_INVALID(call, ...) CHECK_FAILS(call, BMM_ERROR_INVALID_ARGUMENT, __VA_ARGS__)
#define CHECK_UNSUPPORTED(call, ...) CHECK_FAILS(call, BMM_ERROR_UNSUPPORTED, __VA_ARGS__)

// Runs the next statement for each device under test, naming the device in any failure.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `device`
#define FOR_EACH_DEVICE(device)                                      \
    for (const conformance::Device& device : conformance::devices()) \
        if (INFO("device ", (device).name()); true)
// NOLINTEND(bugprone-macro-parentheses)
