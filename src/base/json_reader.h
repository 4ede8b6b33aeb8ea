// Reads JSON (RFC 8259) in one pass and builds no tree: the caller asks for the value that it
// expects next. After the first error every call does nothing and returns an empty value, so the
// caller checks only once, in Finish().
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace headroom {

class JsonReader {
 public:
  explicit JsonReader(std::string_view json);

  // `what` names the value in an error. A callback must read or skip exactly one value. A member
  // that is null counts as absent.
  void Object(std::string_view what, const std::function<void(const std::string& name)>& member);
  void Array(std::string_view what, const std::function<void()>& item);
  std::string Text(std::string_view what);
  double Number(std::string_view what);
  void Skip();

  // Notes an error at the present line, unless there is one already.
  void Fail(std::string_view message);
  bool failed() const { return error_.has_value(); }
  // The first error, if any. Nothing may follow the value that was read.
  Result<> Finish();

 private:
  char Peek();
  bool Take(std::string_view token);
  void Expect(std::string_view token, std::string_view what, std::string_view kind);
  void Items(std::string_view close, const std::function<void()>& item);
  char32_t TakeHex();
  void TakeEscape(std::string& text);

  const std::string_view json_;
  std::string_view rest_;
  int depth_ = 0;
  std::optional<Error> error_;
};

}  // namespace headroom
