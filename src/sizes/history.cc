#include "sizes/history.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "base/text.h"
#include "platform/cache_folder.h"

// A line is "NAME-HASH:FINGERPRINT FIELDS". One write appends it, so lines from concurrent builds
// never mix, and no build waits for a lock that a stopped one might hold. At worst a line that is
// appended while its file is being compacted is lost.

namespace headroom {
namespace {

// A reader of one format never sees another's files.
constexpr std::string_view kHistoryFolder = "history-v1";
// Many builds may append to a file before one has compacted it, but a larger one is damaged.
constexpr Bytes kLargestShardRead = 1_MiB;

// Such as a copy, or a hit in ccache, which says nothing of what the compiler would need.
bool IsTrivialRun(const JobRecord& record) {
  if (record.peak >= History::kSmallestPeak || record.guarded) return false;
  return record.lower_bound || record.peak <= Bytes() || record.duration < 500ms;
}

void FoldRecord(std::optional<JobRecord>& known, const JobRecord& newer) {
  if (!known || !newer.lower_bound || newer.peak > known->peak ||
      (known->lower_bound && known->threads != newer.threads)) {
    known = newer;
  }
}

// The file's whole lines. A last one without its end is still being written, or was cut short.
std::string_view WholeLines(std::string_view text) { return text.substr(0, text.rfind('\n') + 1); }

std::string ReadShardFile(int directory, const std::string& path) {
  const Result<std::optional<FileContents>> file = ReadStored(directory, path, kLargestShardRead);
  return std::string(file.ok() && *file ? WholeLines((*file)->text()) : "");
}

}  // namespace

std::string CompactHistoryShard(std::string_view text) {
  std::unordered_map<std::string_view, std::optional<JobRecord>> records;
  std::vector<std::string_view> keys;
  for (text = WholeLines(text); !text.empty();) {
    std::string_view line = TakeUntil(text, '\n');
    const std::string_view key = TakeUntil(line, ' ');
    if (const Result<JobRecord> record = ParseJobRecord(line); record.ok()) {
      FoldRecord(records[key], *record);
      keys.push_back(key);
    }
  }
  std::string kept;
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const std::optional<JobRecord> record = std::exchange(records[*key], std::nullopt);
    if (!record) continue;
    const std::string line = Concat(*key, ' ', FormatJobRecord(*record), '\n');
    if (kept.size() + line.size() > History::kMaxShardBytes / 2) break;
    kept.insert(0, line);
  }
  return kept;
}

std::string History::DirectoryFor(std::string_view xdg_cache_home, std::string_view home) {
  return CachePath(kHistoryFolder, xdg_cache_home, home);
}

History History::ForThisUser() { return History(CachePath(kHistoryFolder)); }

std::optional<JobRecord> History::Find(const JobIdentity& job) {
  if (directory_.empty()) return std::nullopt;
  const uint64_t name_hash = Hash(PortableName(job));
  const Shard& shard = LoadShard(name_hash % kShards);
  auto line = std::lower_bound(shard.lines.begin(), shard.lines.end(), Shard::Line(name_hash, 0));
  if (line == shard.lines.end() || line->first != name_hash) return std::nullopt;

  const std::string fingerprint = Concat(Fingerprint(job));
  std::optional<JobRecord> known;
  for (; line != shard.lines.end() && line->first == name_hash; ++line) {
    std::string_view rest = std::string_view(shard.text).substr(line->second);
    if (TakeUntil(rest, ' ') != fingerprint) continue;
    const Result<JobRecord> record = ParseJobRecord(TakeUntil(rest, '\n'));
    if (record.ok()) FoldRecord(known, *record);
  }
  return known;
}

void History::Record(const JobIdentity& job, const JobRecord& record) {
  if (directory_.empty() || IsTrivialRun(record)) return;
  const uint64_t name_hash = Hash(PortableName(job));
  const std::string name = Concat(name_hash % kShards);
  const Result<CacheFolder> folder = CacheFolder::Make(directory_);
  const Result<Fd> file =
      folder.ok() ? folder->OpenFile(name, OpenFor::kAppending) : folder.error();
  if (!file.ok()) return;
  const std::string line =
      Concat(name_hash, ':', Fingerprint(job), ' ', FormatJobRecord(record), '\n');
  if (!WriteAll(file->get(), line).ok()) return;
  shards_[name_hash % kShards].reset();  // A guard may meet the same job again.

  if (const Result<uint64_t> size = SizeOf(*file); !size.ok() || *size <= kMaxShardBytes) return;
  const Directory& directory = folder->directory();
  const std::string text = ReadShardFile(directory.fd(), name);
  static_cast<void>(directory.Replace(name, CompactHistoryShard(text.empty() ? line : text)));
}

const History::Shard& History::LoadShard(size_t index) {
  std::optional<Shard>& shard = shards_[index];
  if (shard) return *shard;
  shard = Shard{.text = ReadShardFile(kNoDirectory, Concat(directory_, '/', index))};
  const char* const first = shard->text.data();
  const char* const last = first + shard->text.size();
  for (std::string_view text = shard->text; !text.empty();) {
    uint64_t name_hash = 0;
    const char* const colon = std::from_chars(TakeUntil(text, '\n').data(), last, name_hash).ptr;
    if (*colon == ':') shard->lines.emplace_back(name_hash, colon + 1 - first);
  }
  std::sort(shard->lines.begin(), shard->lines.end());
  return *shard;
}

}  // namespace headroom
