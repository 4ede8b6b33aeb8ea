#include "sizes/job_record.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "platform/directory.h"

namespace headroom {
namespace {

constexpr std::string_view kElsewhere = "*";
constexpr size_t kSourceBytesHashed = 32 << 10;

std::string_view LastComponent(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool IsAtOrBelow(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

// Generators name the object of a source that lies outside the project after the source's whole
// path: CMake and setuptools as it is, Meson with underscores for slashes.
void HideDirectory(std::string& name, std::string_view directory) {
  if (directory.size() <= 1) return;
  std::string spelling = Concat(directory, '/');
  if (const size_t at = ('/' + name).find(spelling); at != std::string::npos) {
    name.replace(at, spelling.size() - 2, kElsewhere);
    return;
  }
  std::replace(spelling.begin(), spelling.end(), '/', '_');
  if (const size_t at = name.find('/' + spelling); at != std::string::npos) {
    name.replace(at + 1, spelling.size() - 1, kElsewhere);
  }
}

// CMake shortens a long object path by putting the MD5 of its first directories in their place.
void HideDigestedDirectory(std::string& name) {
  for (const std::string_view part : Split(ParentPath(name), "/")) {
    if (part.size() == 32 && part.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
      name.replace(part.data() - name.data(), name.rfind('/') - (part.data() - name.data()),
                   kElsewhere);
      return;
    }
  }
}

uint64_t HashWithoutDirectories(const JobIdentity& job, std::string_view source) {
  uint64_t hash = 0;
  for (std::string_view word : Split(job.command, " \"'")) {
    if (Contains(word, "/")) {
      // Only the name of a file or a program counts. A folder's name may be the random one.
      const bool names_place = word.starts_with('-') || Contains(word, "=") ||
                               IsAtOrBelow(job.build_directory, word) ||
                               IsAtOrBelow(ParentPath(source), word) || Contains(word, job.output);
      if (names_place) continue;
      word = LastComponent(word);
    }
    hash = HashPair(hash, Hash(word));
  }
  return hash;
}

uint64_t HashOfInput(const std::string& path) {
  const Result<Fd> file = OpenAt(kNoDirectory, path, OpenFor::kPeeking);
  if (!file.ok()) return 0;
  const Result<FileInfo> info = InfoOf(*file);
  if (!info.ok() || !info->IsRegular()) return 0;
  const uint64_t size = info->size;
  const Result<std::string> start = ReadAt(*file, 0, std::min<uint64_t>(size, kSourceBytesHashed));
  if (!start.ok()) return 0;
  // An object file holds the folder that it was built in, so only its rough size can count.
  return Contains(*start, std::string_view("\0", 1)) ? std::bit_width(size)
                                                     : HashPair(size, Hash(*start));
}

// A number from zero to `most`, with or without its `unit`.
std::optional<double> ParseMeasure(std::string_view text, char unit, double most) {
  if (text.ends_with(unit)) text = Trim(text.substr(0, text.size() - 1));
  double number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last || !(number >= 0 && number <= most)) return std::nullopt;
  return number;
}

Result<> SetField(JobRecord& record, std::string_view key, std::string_view value) {
  const auto refuse = [&](std::string_view example) {
    return Error{Concat("cannot read ", key, "=", value, "; write it like ", key, "=", example)};
  };
  if (key == "peak" || key == "at_least") {
    ASSIGN_OR_RETURN(record.peak, ParseBytes(value));
    record.lower_bound = key == "at_least";
  } else if (key == "time") {
    const std::optional<double> seconds = ParseMeasure(value, 's', 1e9);
    if (!seconds) return refuse("90s");
    record.duration = Seconds(*seconds);
  } else if (key == "mean") {
    const std::optional<double> percent = ParseMeasure(value, '%', 100);
    if (!percent || !value.ends_with('%')) return refuse("60%");
    record.mean_share = *percent / 100;
  } else if (key == "spread") {
    const std::optional<double> percent = ParseMeasure(value, '%', 100);
    if (!percent || !value.ends_with('%')) return refuse("10%");
    record.spread = *percent / 100;
  } else if (key == "curve") {
    const std::optional<Curve> curve = Curve::Parse(value);
    if (!curve) return refuse(Curve::WithMean(0.6).Format());
    record.curve = *curve;
  } else if (key == "threads") {
    const std::optional<uint16_t> threads = ParseInteger<uint16_t>(value);
    if (!threads) return refuse("2");
    record.threads = *threads;
  } else if (key == "guarded") {
    if (value != "0" && value != "1") return refuse("1");
    record.guarded = value == "1";
  } else {
    return Error{Concat("unknown field '", key, "'; the fields are peak, at_least, time, mean, ",
                        "threads, guarded, spread and curve")};
  }
  return {};
}

}  // namespace

Curve CurveOf(const JobRecord& record) {
  constexpr double kUsualMeanShare = 0.7;  // Compilers average 0.5 to 0.75 of their peak.
  if (record.curve.is_known()) return record.curve;
  return Curve::WithMean(record.mean_share > 0 ? record.mean_share : kUsualMeanShare);
}

std::string AbsoluteIn(const JobIdentity& job, std::string_view path) {
  return CanonicalPath(path.starts_with('/') ? path : JoinPath(job.build_directory, path));
}

std::string PortableName(const JobIdentity& job) {
  std::string name = CanonicalPath(job.output);
  if (name.starts_with('/')) {
    name = IsAtOrBelow(ParentPath(name), job.build_directory)
               ? name.substr(job.build_directory.size() + 1)
               : Concat(kElsewhere, '/', LastComponent(name));
  }
  if (!job.input.empty()) HideDirectory(name, ParentPath(AbsoluteIn(job, job.input)));
  HideDirectory(name, job.build_directory);
  HideDigestedDirectory(name);
  return name;
}

uint64_t Fingerprint(const JobIdentity& job) {
  const std::string source = job.input.empty() ? "" : AbsoluteIn(job, job.input);
  return HashPair(HashWithoutDirectories(job, source), HashOfInput(source));
}

std::string FormatJobRecord(const JobRecord& record) {
  const int64_t mebibytes = std::max<int64_t>(1, std::llround(std::ceil(record.peak / 1_MiB)));
  std::string words = Concat(record.lower_bound ? "at_least=" : "peak=", mebibytes, "MiB");
  if (record.duration >= 50ms) {
    words += Concat(" time=", Fixed(record.duration.count(), record.duration < 10s ? 1 : 0), 's');
  }
  if (record.mean_share > 0) {
    words += Concat(" mean=", Fixed(std::min(record.mean_share, 1.0) * 100, 0), '%');
  }
  if (record.threads > 0) words += Concat(" threads=", record.threads);
  if (record.guarded) words += " guarded=1";
  if (record.spread >= 0.01) words += Concat(" spread=", Fixed(record.spread * 100, 0), '%');
  if (record.curve.is_known()) words += Concat(" curve=", record.curve.Format());
  return words;
}

Result<JobRecord> ParseJobRecord(std::string_view words) {
  JobRecord record;
  while (!words.empty()) {
    const std::string_view key = Trim(TakeUntil(words, '='));
    const std::string_view value = TakeUntilField(words);
    RETURN_IF_ERROR(SetField(record, key, value));
  }
  if (record.peak == Bytes()) return Error{"there is no size; add one like peak=1.5G"};
  return record;
}

std::string_view TakeUntilField(std::string_view& text) {
  size_t end = text.find('=');
  if (end != std::string_view::npos) {
    const std::string_view through_key =
        text.substr(0, text.substr(0, end).find_last_not_of(" \t") + 1);
    end = through_key.find_last_of(" \t") + 1;
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return Trim(taken);
}

}  // namespace headroom
