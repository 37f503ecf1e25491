// The entry point of every test program. doctest's own summary would count a skipped case as passed.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <atomic>
#include <cstdio>

#include "skip.hpp"

namespace runner {
namespace {

std::atomic<bool> has_skipped = false;
bool found_no_case = false;

class CountingReporter : public doctest::ConsoleReporter {
public:
    explicit CountingReporter(const doctest::ContextOptions& options) : ConsoleReporter(options) {}

    void test_case_start(const doctest::TestCaseData& test) override {
        ConsoleReporter::test_case_start(test);
        has_skipped = false;
    }

    void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
        ConsoleReporter::test_case_end(stats);
        if (stats.testCaseSuccess && stats.numAssertsCurrentTest == 0 && !has_skipped)
            skip("it checks nothing here");
        ++(!stats.testCaseSuccess ? failed_ : has_skipped ? skipped_ : passed_);
    }

    void test_run_end(const doctest::TestRunStats& stats) override {
        found_no_case = stats.numTestCasesPassingFilters == 0;
        if (found_no_case) s << "No test case matches the filters.\n";
        if (opt.minimal && failed_ == 0) return;
        s << std::dec << "test cases: " << passed_ << " passed, " << failed_ << " failed, " << skipped_
          << " skipped; " << stats.numAsserts << " assertions\n"
          << std::flush;
    }

private:
    int passed_ = 0, failed_ = 0, skipped_ = 0;
};

}  // namespace

void skip(const std::string& reason) {
    has_skipped = true;
    std::printf("SKIPPED: %s: %s\n", doctest::getContextOptions()->currentTest->m_name, reason.c_str());
    std::fflush(stdout);
}

}  // namespace runner

int main(int argc, char** argv) {
    doctest::registerReporter<runner::CountingReporter>("counting", 0, true);
    doctest::Context context(argc, argv);
    context.addFilter("reporters", "counting");
    const int status = context.run();
    return runner::found_no_case ? EXIT_FAILURE : status;
}
