#include "sizes/profile.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "platform/directory.h"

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
  if (text.find('\0') != std::string_view::npos) {
    return Error{Concat(file_name, ": a memory profile is plain text; save it as UTF-8")};
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Profile profile;
  for (int number = 1; !text.empty(); ++number) {
    const auto refuse = [&](std::string_view why) {
      return Error{Concat(file_name, ':', number, ": ", why)};
    };
    std::string_view line = TakeProfileLine(text);
    if (line.starts_with(kProfileTitle) && line.substr(kProfileTitle.size()) != kProfileVersion) {
      return refuse(Concat("this ninja reads memory profiles of version ", kProfileVersion,
                           ", not ", line.substr(kProfileTitle.size())));
    }
    line = Trim(TakeUntil(line, '#'));
    if (line.empty()) continue;
    const std::string_view name = TakeUntilField(line);
    if (name.empty() || line.empty()) return refuse("expected a line like 'a.o peak=1.5G'");
    const Result<JobRecord> record = ParseJobRecord(line);
    if (!record.ok()) return refuse(record.error().message);
    profile.Keep(std::string(name), *record);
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
  const auto found = records_.find(NameOf(job));
  return found == records_.end() ? std::nullopt : std::optional(found->second);
}

void Profile::Add(std::string name, const JobRecord& record) {
  Keep(std::move(name), Rounded(record));
}

std::string Profile::Format() const {
  std::string text = Concat(kProfileTitle, kProfileVersion,
                            "\n# For --memory-profile or NINJA_MEMORY_PROFILE."
                            " Written by 'ninja -t memory --export'.\n");
  for (const auto& [name, record] : records_) {
    text += Concat(name, ' ', FormatJobRecord(record), '\n');
  }
  return text;
}

void Profile::Keep(std::string name, const JobRecord& record) {
  JobRecord& kept = records_[std::move(name)];
  if (record.peak > kept.peak) kept = record;
}

}  // namespace headroom
