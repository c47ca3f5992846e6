// Catch2 of either version, and assertions about statuses.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <string_view>

#include "base/status.h"

namespace hone::kernels {}

namespace hone::test {

using namespace kernels;  // NOLINT(google-build-using-namespace): most tests are of that layer.

inline Status StatusOf(const Status& status) { return status; }
template <typename T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

// The value, or else the end of the test.
template <typename T>
T Value(StatusOr<T> result) {
  REQUIRE(result.status() == OkStatus());
  return *std::move(result);
}

// Equal to any text that holds `part`.
struct Containing {
  std::string part;

  friend bool operator==(const std::string& text, const Containing& wanted) {
    return text.find(wanted.part) != std::string::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Containing& wanted) {
    return out << "a text with \"" << wanted.part << '"';
  }
};

}  // namespace hone::test

#define REQUIRE_OK(...) REQUIRE(::hone::test::StatusOf(__VA_ARGS__) == ::hone::OkStatus())

#define CHECK_ERROR(result, expected_code, text)                   \
  do {                                                             \
    const ::hone::Status failure = ::hone::test::StatusOf(result); \
    CHECK(failure.ToString() == ::hone::test::Containing{text});   \
    CHECK(failure.code() == ::hone::Code::expected_code);          \
  } while (false)
