// Checks that report where they failed and let the program go on.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>

namespace check {

inline int failures = 0;

inline void record(bool holds, const char* claim, const std::string& found, int line) {
  if (holds) return;
  ++failures;
  std::fprintf(stderr, "line %d: %s fails. %s\n", line, claim, found.c_str());
}

inline void below(double value, double limit, const char* claim, int line) {
  char found[32];
  std::snprintf(found, sizeof found, "It is %g.", value);
  record(value < limit, claim, found, line);
}

template <class Call>
void refused(const Call& call, const char* words, int line) {
  std::string message = "Nothing was thrown.";
  try {
    call();
  } catch (const std::invalid_argument& error) {
    message = error.what();
  }
  record(message.find(words) != std::string::npos, words, message, line);
}

// What main returns.
inline int status() { return failures == 0 ? 0 : 1; }

}  // namespace check

#define CHECK(claim) check::record(claim, #claim, "", __LINE__)
#define CHECK_BELOW(value, limit) check::below(value, limit, #value " < " #limit, __LINE__)
// The call throws std::invalid_argument with these words in its message.
#define CHECK_REFUSED(call, words) check::refused([&] { call; }, words, __LINE__)
