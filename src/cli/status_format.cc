#include "cli/status_format.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <optional>

#include "base/text.h"

namespace headroom {
namespace {

struct Placeholder {
  char letter;
  std::string_view variable;
};

constexpr std::array<Placeholder, 16> kPlaceholders = {{
    {'s', "started"},
    {'t', "total"},
    {'r', "running"},
    {'u', "remaining"},
    {'f', "finished"},
    {'p', "progress"},
    {'P', "predicted_progress"},
    {'o', "rate"},
    {'c', "current_rate"},
    {'w', "elapsed"},
    {'e', "elapsed_seconds"},
    {'W', "eta"},
    {'E', "eta_seconds"},
    {'m', "memory_used"},
    {'M', "memory_budget"},
    {'h', "memory_waiting"},
}};

// Stands for the description, which has no placeholder of its own.
constexpr char kDescriptionLetter = '\0';

std::string PaddedPercent(int percent) {
  std::string text = Concat(percent, '%');
  return text.insert(0, 4 - std::min<size_t>(text.size(), 4), ' ');
}

std::string ClockTime(double time, bool with_hours) {
  const auto seconds = static_cast<int64_t>(time);
  return Concat(with_hours ? Concat(seconds / 3600, ':') : "", TwoDigits(seconds / 60 % 60), ':',
                TwoDigits(seconds % 60));
}

std::string TimeValue(char letter, const BuildProgress& progress) {
  std::optional<double> eta;
  if (progress.fraction > 0) eta = std::max(progress.elapsed * (1 / progress.fraction - 1), 0.0);
  const std::optional<double> time = letter == 'e' || letter == 'w' ? progress.elapsed : eta;
  if (!time) return "?";
  if (letter == 'e' || letter == 'E') return Fixed(*time, 3);
  return ClockTime(*time, std::max(progress.elapsed, eta.value_or(0)) >= 3600);
}

std::string StatusValue(char letter, const StatusValues& values) {
  const BuildProgress& progress = values.progress;
  switch (letter) {
    case kDescriptionLetter:
      return std::string(values.description);
    case 's':
      return Concat(progress.started);
    case 't':
      return Concat(progress.total);
    case 'r':
      return Concat(values.running);
    case 'u':
      return Concat(progress.total - progress.started);
    case 'f':
      return Concat(progress.finished);
    case 'p':
      return PaddedPercent(static_cast<int>(int64_t{100} * progress.finished / progress.total));
    case 'P':
      return PaddedPercent(static_cast<int>(100 * progress.fraction));
    case 'o':
      return Fixed(progress.finished / progress.elapsed, 1);
    case 'c':
      return values.recent_rate.Format();
    case 'e':
    case 'E':
    case 'w':
    case 'W':
      return TimeValue(letter, progress);
    default:
      return values.memory.Placeholder(letter).value_or("");
  }
}

// Removes "name" or "{name}" from the start of `text`. Returns nothing if neither is there.
std::string_view TakeVariableName(std::string_view& text) {
  const size_t braces = text.starts_with('{') ? 1 : 0;
  size_t end = braces;
  while (end < text.size() &&
         (isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_' ||
          text[end] == '-' || (braces == 1 && text[end] == '.'))) {
    ++end;
  }
  if (braces == 1 && !text.substr(end).starts_with('}')) return {};
  const std::string_view name = text.substr(braces, end - braces);
  text.remove_prefix(end + braces);
  return name;
}

Result<char> LetterOfVariable(std::string_view name) {
  if (name.empty()) {
    return Error{"invalid --status: bad $-escape (literal $ must be written as $$)", true};
  }
  if (name == "description") return kDescriptionLetter;
  for (const Placeholder& placeholder : kPlaceholders) {
    if (placeholder.variable == name) return placeholder.letter;
  }
  return Error{Concat("unknown variable '", name, "' in --status format"), true};
}

}  // namespace

void RecentRate::Observe(const BuildProgress& progress) {
  if (std::exchange(last_finished_, progress.finished) == progress.finished) return;
  if (times_.size() == window_) times_.pop_front();
  times_.push_back(progress.elapsed);
}

std::string RecentRate::Format() const {
  const double span = times_.empty() ? 0 : times_.back() - times_.front();
  return span < 0.001 ? "?" : Fixed(static_cast<double>(times_.size()) / span, 1);
}

Result<StatusFormat> StatusFormat::ParsePrefix(std::string_view text) {
  StatusFormat format;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%' || (++i < text.size() && text[i] == '%')) {
      format.tail_ += text[i];
      continue;
    }
    const char letter = i < text.size() ? text[i] : '\0';
    if (std::none_of(kPlaceholders.begin(), kPlaceholders.end(),
                     [letter](const Placeholder& known) { return known.letter == letter; })) {
      return Error{Concat("unknown placeholder '%", letter, "' in $NINJA_STATUS"), true};
    }
    format.AddValue(letter);
  }
  format.AddValue(kDescriptionLetter);
  return format;
}

Result<StatusFormat> StatusFormat::ParseLine(std::string_view text) {
  StatusFormat format;
  while (Contains(text, "$")) {
    format.tail_ += TakeUntil(text, '$');
    if (!text.empty() && Contains("$ :", text.substr(0, 1))) {
      format.tail_ += text.front();
      text.remove_prefix(1);
    } else {
      ASSIGN_OR_RETURN(const char letter, LetterOfVariable(TakeVariableName(text)));
      format.AddValue(letter);
    }
  }
  format.tail_ += text;
  return format;
}

std::string StatusFormat::Expand(const StatusValues& values) const {
  std::string line;
  for (const Piece& piece : pieces_) (line += piece.text) += StatusValue(piece.letter, values);
  return line += tail_;
}

bool StatusFormat::ShowsMemory() const {
  return std::any_of(pieces_.begin(), pieces_.end(),
                     [](const Piece& piece) { return MemoryDisplay().Placeholder(piece.letter); });
}

}  // namespace headroom
