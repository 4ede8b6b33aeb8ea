#include "base/bytes.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>

#include "base/text.h"

namespace headroom {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case.
};

std::optional<Quantity> SplitQuantity(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const char* const last = digits.data() + digits.size();
  Quantity quantity{.unit = std::string(Trim(text.substr(digits.size())))};
  const auto [end, error] = std::from_chars(digits.data(), last, quantity.number);
  if (error != std::errc() || end != last) return std::nullopt;
  for (char& c : quantity.unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return quantity;
}

std::optional<double> BytesPerUnit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!suffix.empty() && suffix != "b" && suffix != "i" && suffix != "ib") return std::nullopt;
  return std::ldexp(1024.0, 10 * static_cast<int>(power));
}

}  // namespace

std::string FormatBytes(Bytes size) {
  const auto below = [&](Bytes bound) { return std::abs(size.count()) < bound.count(); };
  if (below(1_MiB)) return Fixed(size / 1_KiB, 0) + " KiB";
  if (below(1_GiB - 512_KiB)) return Fixed(size / 1_MiB, 0) + " MiB";
  std::string number = Fixed(size / 1_GiB, 1);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + " GiB";
}

Bytes RoundedUp(Bytes size) {
  const Bytes step = size < 1000_MiB ? 1_MiB : 1_GiB * 0.1;
  return step * std::ceil(size / step);
}

Result<Bytes> ParseBytes(std::string_view text) {
  text = Trim(text);
  const std::optional<Quantity> quantity = SplitQuantity(text);
  const std::optional<double> unit = quantity ? BytesPerUnit(quantity->unit) : std::nullopt;
  if (!unit) return Error{Concat("'", text, "' is not a size; write one like 512M or 1.5G")};
  const double count = quantity->number * *unit;
  if (count < 1) return Error{Concat("'", text, "' is no memory at all; a size must be above 0")};
  if (count >= static_cast<double>(Bytes::Unlimited().count())) {
    return Error{Concat("'", text, "' is too large")};
  }
  const Bytes size(static_cast<int64_t>(count));
  if (quantity->unit.empty() && size < 1_MiB) {
    return Error{Concat("'", text, "' has no unit; write ", text, "M or ", text, "G")};
  }
  return size;
}

Result<Quota> ParseQuota(std::string_view text) {
  text = Trim(text);
  if (!text.ends_with('%')) {
    ASSIGN_OR_RETURN(const Bytes size, ParseBytes(text));
    return Quota{.size = size};
  }
  const std::optional<Quantity> percent = SplitQuantity(text);
  if (!percent || percent->unit != "%" || percent->number <= 0 || percent->number > 100) {
    return Error{Concat("'", text, "' is not a percentage above 0 and up to 100")};
  }
  return Quota{.share = percent->number / 100};
}

}  // namespace headroom
