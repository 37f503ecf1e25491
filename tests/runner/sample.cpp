// A case of each outcome, for test_counts.py to count.
#include <doctest/doctest.h>

#include <cstdlib>

#include "skip.hpp"

TEST_CASE("good: passes") {
    CHECK(true);
}

TEST_CASE("good: skips a part") {
    CHECK(true);
    runner::skip("no such device");
}

TEST_CASE("good: checks nothing") {}

TEST_CASE("bad: skips a part and fails") {
    runner::skip("no such device");
    FAIL("planted");
}

TEST_CASE("late: passes, but spoils the exit") {
    CHECK_EQ(std::atexit([] { std::_Exit(3); }), 0);
}
