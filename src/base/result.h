#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace headroom {

// Why something failed, worded for the user but without the "ninja: error: " prefix.
struct Error {
  std::string message;
  bool fatal = false;  // Ninja words some errors as "fatal"; they are otherwise alike.
};

// A value, or the error that prevented it.
template <class T = void>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  bool ok() const { return !error_.has_value(); }
  const Error& error() const { return error_.value(); }

 private:
  std::optional<Error> error_;
};

}  // namespace headroom

#define RETURN_IF_ERROR(expression)                                 \
  do {                                                              \
    if (auto checked_result = (expression); !checked_result.ok()) { \
      return checked_result.error();                                \
    }                                                               \
  } while (false)

// ASSIGN_OR_RETURN(const Fd file, directory.Open(path));
#define ASSIGN_OR_RETURN(target, expression) \
  HEADROOM_ASSIGN_OR_RETURN(HEADROOM_JOIN(result_on_line_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define HEADROOM_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return result.error();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define HEADROOM_JOIN(a, b) HEADROOM_JOIN_EXPANDED(a, b)
#define HEADROOM_JOIN_EXPANDED(a, b) a##b
