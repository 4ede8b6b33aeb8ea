#include "sizes/profile.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "platform/directory.h"
#include "sizes/platform_tags.h"

namespace headroom {
namespace {

constexpr std::string_view kProfileTitle = "# ninja memory profile v";
constexpr std::string_view kProfileVersion = "1";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Rounds up to a number with only so many leading bits.
double Coarsely(double value, int bits) {
  if (value <= 0) return 0;
  const double step = std::ldexp(1, std::ilogb(value) + 1 - bits);
  return std::ceil(value / step) * step;
}

JobRecord Rounded(JobRecord record) {
  record.peak = 1_MiB * Coarsely(record.peak / 1_MiB, 5);
  record.duration = Seconds(Coarsely(record.duration.count(), 3));
  record.mean_share = std::ceil(record.mean_share * 10 - 1e-9) / 10;
  record.curve = {};
  record.spread = 0;
  return record;
}

// Lines may end as Unix, Windows or old Macs end them.
std::string_view TakeProfileLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return Trim(line);
}

// "csrc/a.o" ends in "o.a/crsc/". What a star hides is any folder, so "*/a.o" ends in "o.a/*".
std::string EndingOf(std::string_view name) {
  std::string ending = WithoutPlatformTags(name);
  if (!ending.starts_with("*/")) ending.insert(0, "/");
  std::ranges::reverse(ending);
  return ending;
}

}  // namespace

Result<Profile> Profile::Load(int directory, const std::string& path) {
  const Result<Fd> file = OpenAt(directory, path, OpenFor::kReading);
  const Result<FileContents> contents =
      file.ok() ? FileContents::ReadUpTo(file->get(), kLargestFile) : file.error();
  if (!contents.ok()) {
    return Error{Concat("cannot read memory profile '", path, "': ", contents.error().message)};
  }
  return Parse(contents->text(), path);
}

Result<Profile> Profile::Parse(std::string_view text, std::string_view file_name) {
  std::string trouble;
  Profile profile = Salvage(text, file_name, trouble);
  if (!trouble.empty()) return Error{trouble};
  return profile;
}

Profile Profile::Salvage(std::string_view text, std::string_view file_name, std::string& trouble) {
  if (text.find('\0') != std::string_view::npos) {
    trouble = Concat(file_name, ": a memory profile is plain text; save it as UTF-8");
    return {};
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Profile profile;
  for (int number = 1; !text.empty(); ++number) {
    const auto refuse = [&](std::string_view why) {
      if (trouble.empty()) trouble = Concat(file_name, ':', number, ": ", why);
    };
    std::string_view line = TakeProfileLine(text);
    if (line.starts_with(kProfileTitle) && line.substr(kProfileTitle.size()) != kProfileVersion) {
      refuse(Concat("this ninja reads memory profiles of version ", kProfileVersion, ", not ",
                    line.substr(kProfileTitle.size())));
      return {};
    }
    line = Trim(TakeUntil(line, '#'));
    if (line.empty()) continue;
    const std::string_view name = TakeUntilField(line);
    if (name.empty() || line.empty()) {
      refuse("expected a line like 'a.o peak=1.5G'");
    } else if (const Result<JobRecord> record = ParseJobRecord(line); record.ok()) {
      profile.Keep(std::string(name), *record);
    } else {
      refuse(record.error().message);
    }
  }
  return profile;
}

// Spells as %XX the bytes that mean something else in a profile. Records are kept in this form.
std::string Profile::NameOf(const JobIdentity& job) {
  const std::string name = PortableName(job);
  std::string spelled;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<unsigned char>(name[i]);
    const bool outer_blank = byte == ' ' && (i == 0 || i + 1 == name.size());
    if (byte < ' ' || byte == '#' || byte == '=' || byte == '%' || outer_blank) {
      spelled += PercentEscape(name[i]);
    } else {
      spelled += name[i];
    }
  }
  return spelled;
}

std::optional<JobRecord> Profile::Find(const JobIdentity& job) const {
  if (records_.empty()) return std::nullopt;
  const std::string name = NameOf(job);
  const std::optional<JobRecord> same = FindByName(name);
  return same ? same : FindFromOtherFolder(name);
}

std::optional<JobRecord> Profile::FindByName(std::string_view name) const {
  if (const auto same = records_.find(name); same != records_.end()) return same->second;
  const auto untagged = by_ending_.find(EndingOf(name));
  return untagged != by_ending_.end() ? std::optional(untagged->second) : std::nullopt;
}

// Many a folder has a "main.o", so a name without a folder is never taken for part of a longer one.
std::optional<JobRecord> Profile::FindFromOtherFolder(std::string_view name) const {
  constexpr int kMostWeighed = 64;  // Keeps the cost of a look-up flat.
  std::string ending = EndingOf(name);
  const auto has_folder = [](std::string_view end) { return end.find('/') + 1 < end.size(); };

  std::optional<JobRecord> largest;
  if (has_folder(ending)) {
    if (ending.ends_with("/*")) ending.pop_back();
    auto longer = by_ending_.lower_bound(ending);
    for (int i = 0; i < kMostWeighed && longer != by_ending_.end(); ++i, ++longer) {
      if (!longer->first.starts_with(ending)) break;
      if (!largest || longer->second.peak > largest->peak) largest = longer->second;
    }
  }
  for (; !largest && !ending.empty(); ending.resize(ending.rfind('/') + 1)) {
    auto shorter = has_folder(ending) ? by_ending_.find(ending) : by_ending_.end();
    if (shorter == by_ending_.end()) shorter = by_ending_.find(ending + '*');
    if (shorter != by_ending_.end()) largest = shorter->second;
    ending.pop_back();
  }
  return largest;
}

void Profile::Add(std::string name, const JobRecord& record) {
  Keep(std::move(name), Rounded(record));
}

std::string Profile::Format() const {
  std::string text = Concat(kProfileTitle, kProfileVersion,
                            "\n# Job sizes for Headroom, which finds them as headroom.profile at "
                            "the top of the source.\n");
  for (const auto& [name, record] : records_) {
    text += Concat(name, ' ', FormatJobRecord(record), '\n');
  }
  return text;
}

void Profile::Keep(std::string name, const JobRecord& record) {
  JobRecord& alike = by_ending_[EndingOf(name)];
  if (record.peak > alike.peak) alike = record;
  JobRecord& kept = records_[std::move(name)];
  if (record.peak > kept.peak) kept = record;
}

}  // namespace headroom
