#include "reports/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "toolchain/outline.h"

namespace headroom {
namespace {

constexpr std::string_view kTimelineHeader = "# ninja timeline v1\n";
constexpr std::array<std::string_view, 5> kEndingNames = {"done", "failed", "evicted", "died",
                                                          "unfinished"};

int64_t WholeMilliseconds(Seconds time) { return std::llround(time.count() * 1000); }

int64_t WholeKibibytes(Bytes size) {
  return std::clamp<int64_t>(size.count() >> 10, 0, UINT32_MAX);
}
Seconds OfMilliseconds(int64_t count) { return Seconds(static_cast<double>(count) / 1000); }
Bytes OfKibibytes(int64_t count) { return Bytes(count << 10); }

// A job that is not ninja's can have line ends in its name.
std::string OnOneLine(std::string text) {
  std::replace(text.begin(), text.end(), '\n', ' ');
  return text;
}

void AppendAttempt(std::string& text, const Timeline::Attempt& attempt) {
  text += Concat(Timeline::NameOf(attempt.ending), ' ', WholeMilliseconds(attempt.start), ' ',
                 WholeMilliseconds(attempt.end), ' ', WholeMilliseconds(attempt.waited), ' ',
                 WholeKibibytes(attempt.peak), ' ', OnOneLine(attempt.output), '\n');
  if (attempt.lost) {
    text += Concat("lost ", WholeMilliseconds(*attempt.lost), attempt.blameless ? " 0\n" : " 1\n");
  }
  for (const auto& [start, end] : attempt.pauses) {
    text += Concat("pause ", WholeMilliseconds(start), ' ', WholeMilliseconds(end), '\n');
  }
  for (const auto& [start, end] : attempt.parkings) {
    text += Concat("park ", WholeMilliseconds(start), ' ', WholeMilliseconds(end), '\n');
  }
  const auto& [name, record, outline, after] = attempt.details;
  if (!name.empty()) text += Concat("size ", name, ' ', FormatJobRecord(record), '\n');
  if (!outline.empty()) text += Concat("outline ", outline, '\n');
  for (const uint32_t position : after) text += Concat("after ", position, '\n');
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

// A line that follows that of the attempt at `position`.
void ReadAddition(std::string_view type, std::string_view line, size_t position,
                  Timeline::Attempt& attempt) {
  Timeline::Details& details = attempt.details;
  if (type == "outline") {
    details.outline = line;
  } else if (type == "command") {  // As 0.2 wrote it.
    details.outline = OutlineOf(ReadCommand(line));
  } else if (type == "size") {
    const std::string_view name = TakeUntilField(line);
    if (const Result<JobRecord> record = ParseJobRecord(line); record.ok()) {
      details.name = name;
      details.record = *record;
    }
  } else if (type == "after") {
    const std::optional<uint32_t> earlier = ParseInteger<uint32_t>(line);
    if (earlier && *earlier < position) details.after.push_back(*earlier);
  } else if (const auto numbers = TakeNumbers<2>(line)) {
    const auto [first, second] = *numbers;
    if (type == "pause") attempt.pauses.push_back({OfMilliseconds(first), OfMilliseconds(second)});
    if (type == "park") attempt.parkings.push_back({OfMilliseconds(first), OfMilliseconds(second)});
    if (type == "lost") attempt.lost = OfMilliseconds(first);
    if (type == "lost") attempt.blameless = second == 0;
  }
}

std::string ShortfallLines(const Shortfall& job) {
  std::string text = "shortfall ";
  for (const int64_t size :
       {job.reached_bytes, job.others_bytes, job.tmpfs_bytes, job.limit.bytes}) {
    text += Concat(WholeKibibytes(Bytes(size)), ' ');
  }
  for (const bool flag : {job.limit.is_machine, job.ran_alone, job.filled_it}) {
    text += flag ? "1 " : "0 ";
  }
  return Concat(text, OnOneLine(job.output), "\nshortfall-event ", OnOneLine(job.what_happened),
                "\nshortfall-limit ", OnOneLine(job.limit.source), "\nshortfall-spill ",
                OnOneLine(job.spill_trouble), '\n');
}

void ReadShortfall(std::string_view type, std::string_view line, std::vector<Shortfall>& all) {
  if (type == "shortfall") {
    const auto numbers = TakeNumbers<7>(line);
    if (!numbers) return;
    const auto [reached, others, tmpfs, limit, is_machine, ran_alone, filled_it] = *numbers;
    all.push_back({.output = std::string(line),
                   .reached_bytes = OfKibibytes(reached).count(),
                   .others_bytes = OfKibibytes(others).count(),
                   .limit = {.bytes = OfKibibytes(limit).count(), .is_machine = is_machine != 0},
                   .ran_alone = ran_alone != 0,
                   .filled_it = filled_it != 0,
                   .tmpfs_bytes = OfKibibytes(tmpfs).count()});
  } else if (!all.empty()) {
    if (type == "shortfall-event") all.back().what_happened = line;
    if (type == "shortfall-limit") all.back().limit.source = line;
    if (type == "shortfall-spill") all.back().spill_trouble = line;
  }
}

void MergeSample(Timeline::Sample& kept, const Timeline::Sample& other) {
  const int waiting = std::max(kept.waiting, other.waiting);
  const int paused = std::max(kept.paused, other.paused);
  const Bytes parked = std::max(kept.parked, other.parked);
  if (other.used > kept.used) kept = other;
  kept.parked = parked;
  kept.waiting = waiting;
  kept.paused = paused;
}

}  // namespace

Seconds AsStored(Seconds time) { return OfMilliseconds(WholeMilliseconds(time)); }
Bytes AsStored(Bytes size) { return OfKibibytes(WholeKibibytes(size)); }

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
  const auto time = OfMilliseconds;
  const auto size = OfKibibytes;
  const auto count = [](uint32_t number) { return static_cast<int>(std::min(number, 1U << 20)); };
  const std::string_view type = TakeUntil(line, ' ');
  const auto* const ending = std::find(kEndingNames.begin(), kEndingNames.end(), type);
  if (ending != kEndingNames.end()) {
    const auto numbers = TakeNumbers<4>(line);
    if (!numbers) return;
    const auto [start, end, waited, peak] = *numbers;
    attempts.push_back({std::string(line), time(start), time(std::max(start, end)), time(waited),
                        size(peak), static_cast<Ending>(ending - kEndingNames.begin())});
  } else if (type == "sample") {
    const auto numbers = TakeNumbers<6>(line);
    if (!numbers) return;
    const auto [at, used, budget, limit, waiting, paused] = *numbers;
    samples_.push_back(
        {time(at), size(used), size(budget), size(limit), count(waiting), count(paused)});
  } else if (type == "parked") {
    if (!samples_.empty()) samples_.back().parked = size(ParseInteger<uint32_t>(line).value_or(0));
  } else if (type == "moved") {
    heading.parked = count(ParseInteger<uint32_t>(TakeUntil(line, ' ')).value_or(0));
    heading.moved = 1_MiB * int64_t{ParseInteger<uint32_t>(line).value_or(0)};
  } else if (type == "whole") {
    const auto numbers = TakeNumbers<5>(line);
    if (!numbers) return;
    const auto [peak, limit, is_machine, cores, mattered] = *numbers;
    heading.peak = size(peak);
    heading.limit = size(limit);
    heading.limit_is_machine = is_machine != 0;
    heading.cores = count(cores);
    heading.mattered = mattered != 0;
  } else if (type == "drivers") {
    heading.drivers = size(ParseInteger<uint32_t>(line).value_or(0));
  } else if (type == "forgotten") {
    heading.forgotten = ParseInteger<uint32_t>(line).value_or(0);
  } else if (type == "limit-source") {
    heading.limit_source = line;
  } else if (type.starts_with("shortfall")) {
    ReadShortfall(type, line, heading.shortfalls);
  } else if (!attempts.empty()) {
    ReadAddition(type, line, attempts.size() - 1, attempts.back());
  }
}

std::string Timeline::Format(const std::vector<Attempt>& running) const {
  std::string text = Concat(kTimelineHeader, "limit-source ", heading.limit_source, "\nforgotten ",
                            heading.forgotten, '\n');
  if (heading.cores > 0) {
    text += Concat("whole ", WholeKibibytes(heading.peak), ' ', WholeKibibytes(heading.limit),
                   heading.limit_is_machine ? " 1 " : " 0 ", heading.cores,
                   heading.mattered ? " 1\n" : " 0\n");
  }
  if (heading.drivers > Bytes()) text += Concat("drivers ", WholeKibibytes(heading.drivers), '\n');
  if (heading.moved > Bytes()) {
    text += Concat("moved ", heading.parked, ' ', heading.moved.count() >> 20, '\n');
  }
  for (const Shortfall& job : heading.shortfalls) text += ShortfallLines(job);
  for (const Sample& sample : samples_) {
    text += Concat("sample ", WholeMilliseconds(sample.time), ' ', WholeKibibytes(sample.used), ' ',
                   WholeKibibytes(sample.budget), ' ', WholeKibibytes(sample.limit), ' ',
                   sample.waiting, ' ', sample.paused, '\n');
    if (sample.parked > Bytes()) text += Concat("parked ", WholeKibibytes(sample.parked), '\n');
  }
  for (const Attempt& attempt : attempts) AppendAttempt(text, attempt);
  for (const Attempt& attempt : running) AppendAttempt(text, attempt);
  return text;
}

void Timeline::Add(Attempt attempt) {
  if (attempts.size() >= kMaxAttempts) {
    const auto interest = [](const Attempt& a) {
      return std::tuple(a.ending != Ending::kDone, a.end - a.start);
    };
    const auto cut = attempts.begin() + kMaxAttempts * 3 / 4;
    std::nth_element(attempts.begin(), cut, attempts.end(),
                     [&](const Attempt& a, const Attempt& b) { return interest(a) > interest(b); });
    heading.forgotten += static_cast<size_t>(attempts.end() - cut);
    attempts.erase(cut, attempts.end());
  }
  attempts.push_back(std::move(attempt));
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
