#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "util/error.h"

namespace slicewatch {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using testing::UnorderedElementsAre;

// Returns the message of the InputError that `action` throws, or "accepted" if it does not throw.
template <typename Action>
std::string capture_error_message(const Action& action) {
  try {
    action();
    return "accepted";
  } catch (const InputError& error) {
    return error.what();
  }
}

// Polls `read` until the value matches, and returns the last value. The 25 s timeout allows for slow machines.
template <typename Read, typename Matcher>
auto wait_until(const Read& read, const Matcher& matcher) {
  const auto deadline = std::chrono::steady_clock::now() + 25s;
  while (true) {
    auto value = read();
    if (testing::Matches(matcher)(value) || std::chrono::steady_clock::now() > deadline) return value;
    std::this_thread::sleep_for(20ms);
  }
}

#define ASSERT_WITHIN_TIMEOUT(expression, matcher) \
  ASSERT_THAT(wait_until([&] { return (expression); }, matcher), matcher)

#define ASSERT_FOR_DURATION(duration, expression, matcher)                             \
  for (const auto deadline = std::chrono::steady_clock::now() + (duration);            \
       std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(20ms)) \
  ASSERT_THAT(expression, matcher)

}  // namespace slicewatch
