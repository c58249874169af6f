// Failures that a user can cause or cure. Their text names the thing, the cause and, where there is one, the remedy.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace gloam {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The call itself is wrong, whatever the state of the files it names.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Its text is a sentence, and then a line for each thing that the caller may choose.
class ChoiceNeeded : public UsageError {
 public:
  using UsageError::UsageError;
};

// Not an Error, so that code which reports a failure and goes on does not swallow it.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "cancelled"; }
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gloam
