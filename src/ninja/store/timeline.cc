#include "ninja/store/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/text.h"

namespace headroom {
namespace {

constexpr std::string_view kTimelineHeader = "# ninja timeline v1\n";
constexpr std::array<std::string_view, 5> kEndingNames = {"done", "failed", "evicted", "died",
                                                          "unfinished"};

int64_t WholeMilliseconds(Seconds time) { return std::llround(time.count() * 1000); }

void AppendAttempt(std::string& text, const Timeline::Attempt& attempt) {
  text += Concat(Timeline::NameOf(attempt.ending), ' ', WholeMilliseconds(attempt.start), ' ',
                 WholeMilliseconds(attempt.end), ' ', WholeMilliseconds(attempt.waited), ' ',
                 attempt.peak.count() >> 10, ' ', attempt.output, '\n');
}

// Removes N numbers from the front of `line`.
template <size_t N>
std::optional<std::array<uint32_t, N>> TakeNumbers(std::string_view& line) {
  std::array<uint32_t, N> numbers{};
  for (uint32_t& number : numbers) {
    const std::optional<uint32_t> parsed = ParseInteger<uint32_t>(TakeUntil(line, ' '));
    if (!parsed) return std::nullopt;
    number = *parsed;
  }
  return numbers;
}

void MergeSample(Timeline::Sample& kept, const Timeline::Sample& other) {
  const int waiting = std::max(kept.waiting, other.waiting);
  const int paused = std::max(kept.paused, other.paused);
  if (other.used > kept.used) kept = other;
  kept.waiting = waiting;
  kept.paused = paused;
}

}  // namespace

std::string_view Timeline::NameOf(Ending ending) {
  return kEndingNames[static_cast<size_t>(ending)];
}

Result<Timeline> Timeline::Parse(std::string_view text) {
  if (!text.starts_with(kTimelineHeader)) return Error{"not a timeline that this version can read"};
  Timeline timeline;
  text = text.substr(0, text.rfind('\n'));
  while (!text.empty()) timeline.ReadLine(TakeUntil(text, '\n'));
  return timeline;
}

void Timeline::ReadLine(std::string_view line) {
  const auto time = [](uint32_t milliseconds) { return Seconds(milliseconds / 1000.0); };
  const auto size = [](uint32_t kibibytes) { return Bytes(int64_t{kibibytes} << 10); };
  const std::string_view type = TakeUntil(line, ' ');
  const auto* const ending = std::find(kEndingNames.begin(), kEndingNames.end(), type);
  if (ending != kEndingNames.end()) {
    const auto numbers = TakeNumbers<4>(line);
    if (!numbers) return;
    const auto [start, end, waited, peak] = *numbers;
    attempts_.push_back({std::string(line), time(start), time(std::max(start, end)), time(waited),
                         size(peak), static_cast<Ending>(ending - kEndingNames.begin())});
  } else if (type == "sample") {
    const auto numbers = TakeNumbers<6>(line);
    if (!numbers) return;
    const auto [at, used, budget, limit, waiting, paused] = *numbers;
    samples_.push_back({time(at), size(used), size(budget), size(limit), static_cast<int>(waiting),
                        static_cast<int>(paused)});
  } else if (type == "forgotten") {
    forgotten_attempts_ = ParseInteger<size_t>(line).value_or(0);
  } else if (type == "limit-source") {
    limit_source_ = line;
  }
}

std::string Timeline::Format(const std::vector<Attempt>& running) const {
  std::string text = Concat(kTimelineHeader, "limit-source ", limit_source_, "\nforgotten ",
                            forgotten_attempts_, '\n');
  const auto kibibytes = [](Bytes size) {
    return std::clamp<int64_t>(size.count() >> 10, 0, UINT32_MAX);
  };
  for (const Sample& sample : samples_) {
    text += Concat("sample ", WholeMilliseconds(sample.time), ' ', kibibytes(sample.used), ' ',
                   kibibytes(sample.budget), ' ', kibibytes(sample.limit), ' ', sample.waiting, ' ',
                   sample.paused, '\n');
  }
  for (const Attempt& attempt : attempts_) AppendAttempt(text, attempt);
  for (const Attempt& attempt : running) AppendAttempt(text, attempt);
  return text;
}

void Timeline::Add(Attempt attempt) {
  if (attempts_.size() >= kMaxAttempts) {
    const auto interest = [](const Attempt& a) {
      return std::tuple(a.ending != Ending::kDone, a.end - a.start);
    };
    const auto cut = attempts_.begin() + kMaxAttempts * 3 / 4;
    std::nth_element(attempts_.begin(), cut, attempts_.end(),
                     [&](const Attempt& a, const Attempt& b) { return interest(a) > interest(b); });
    forgotten_attempts_ += static_cast<size_t>(attempts_.end() - cut);
    attempts_.erase(cut, attempts_.end());
  }
  attempts_.push_back(std::move(attempt));
}

void Timeline::Add(const Sample& sample) {
  const auto place = [this](const Sample& next) {
    const auto slot = [this](const Sample& s) { return std::floor(s.time / sample_spacing_); };
    if (!samples_.empty() && sample_spacing_ > 0s && slot(samples_.back()) == slot(next)) {
      MergeSample(samples_.back(), next);
    } else {
      samples_.push_back(next);
    }
  };
  if (samples_.size() >= kMaxSamples) {
    sample_spacing_ = std::max<Seconds>(sample.time / (kMaxSamples / 2), 1ms);
    for (const Sample& earlier : std::exchange(samples_, {})) place(earlier);
  }
  place(sample);
}

}  // namespace headroom
