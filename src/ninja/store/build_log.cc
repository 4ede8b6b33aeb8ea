#include "ninja/store/build_log.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"
#include "base/text.h"
#include "ninja/graph/expand.h"

namespace headroom {
namespace {

constexpr std::string_view kVersionPrefix = "# ninja log v";
constexpr std::string_view kBuildLogHeader = "# ninja log v7\n";
constexpr int kBuildLogVersion = 7;
constexpr int kOldestBuildLogVersion = 5;

// Removes the number that `text` begins with, and returns it, or zero if there is none.
template <class T>
T TakeLeading(std::string_view& text, int base = 10) {
  T value = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), value, base).ptr -
                     text.data());
  return value;
}

std::optional<LogEntry> ParseLogLine(std::string_view line) {
  std::array<std::string_view, 4> fields;
  for (std::string_view& field : fields) {
    const size_t tab = line.find('\t');
    if (tab == std::string_view::npos) return std::nullopt;
    field = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  LogEntry entry{.output = fields[3],
                 .start_ms = TakeLeading<int32_t>(fields[0]),
                 .end_ms = TakeLeading<int32_t>(fields[1]),
                 .mtime = TakeLeading<Timestamp>(fields[2]),
                 .command_hash = TakeLeading<uint64_t>(line, 16)};
  if (line.starts_with(' ')) entry.notes = Trim(TakeUntil(line, '\t'));
  return entry;
}

void AppendLogLine(std::string& text, const LogEntry& entry) {
  std::array<char, 16> hex{};
  const char* const hex_end = std::to_chars(hex.begin(), hex.end(), entry.command_hash, 16).ptr;
  text += Concat(entry.start_ms, '\t', entry.end_ms, '\t', entry.mtime, '\t', entry.output, '\t',
                 std::string_view(hex.data(), hex_end), entry.notes.empty() ? "" : " ", entry.notes,
                 '\n');
}

template <class T>
std::optional<T> FindNote(std::string_view notes, std::string_view prefix) {
  while (!notes.empty()) {
    const std::string_view word = TakeUntil(notes, ' ');
    if (!word.starts_with(prefix)) continue;
    const std::optional<T> value = ParseInteger<T>(word.substr(prefix.size()));
    if (value && *value >= 0) return value;
  }
  return std::nullopt;
}

std::optional<Bytes> FindSizeNote(std::string_view notes, std::string_view prefix) {
  const std::optional<int64_t> count = FindNote<int64_t>(notes, prefix);
  if (!count || Bytes(*count) >= Bytes::Unlimited()) return std::nullopt;
  return Bytes(*count);
}

std::string_view FindTextNote(std::string_view notes, std::string_view name) {
  while (!notes.empty()) {
    std::string_view word = TakeUntil(notes, ' ');
    if (TakeUntil(word, '=') == name) return word;
  }
  return {};
}

std::string FormatNotes(const JobRecord& record) {
  std::string notes = Concat("peak=", record.peak.count());
  const auto note = [&notes](std::string_view name, int64_t value) {
    if (value > 0) notes += Concat(' ', name, '=', value);
  };
  // A job that was never sampled has no shape.
  const bool has_shape = record.mean_share > 0;
  note("mean", (record.peak * record.mean_share).count());
  note("work", has_shape ? static_cast<int32_t>(record.duration / 1ms) : 0);
  note("threads", record.threads);
  note("guarded", record.guarded ? 1 : 0);
  note("spread", static_cast<int>(record.spread * 100));
  if (has_shape && record.curve.is_known()) notes += Concat(" curve=", record.curve.Format());
  return notes;
}

}  // namespace

std::optional<JobRecord> LogEntry::record() const {
  const Bytes peak = FindSizeNote(notes, "peak=").value_or(Bytes());
  if (peak <= Bytes()) return std::nullopt;
  const int64_t wall_ms = std::max<int64_t>(int64_t{end_ms} - start_ms, 0);
  const std::optional<int32_t> work_ms = FindNote<int32_t>(notes, "work=");
  return JobRecord{
      .peak = peak,
      .duration = 1ms * (work_ms ? int64_t{*work_ms} : wall_ms),
      .mean_share = std::min(FindSizeNote(notes, "mean=").value_or(Bytes()) / peak, 1.0),
      .threads = FindNote<int>(notes, "threads=").value_or(0),
      .guarded = FindNote<int>(notes, "guarded=") == 1,
      .curve = Curve::Parse(FindTextNote(notes, "curve")).value_or(Curve()),
      .spread = std::min(FindNote<int>(notes, "spread=").value_or(0), 100) / 100.0};
}

BuildLog::BuildLog(const Directory& directory, std::string path)
    : file_(directory, std::move(path), kBuildLogHeader), version_(kBuildLogVersion) {}

Result<> BuildLog::Load(std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(contents_, ReadStored(file_.directory().fd(), path(), kLargestStateFile));
  if (!contents_) return {};
  existed_ = Parse(contents_->text());
  if (existed_) return {};
  warnings.push_back(Concat("build log version is too ",
                            version_ > kBuildLogVersion ? "new" : "old", "; starting over"));
  version_ = kBuildLogVersion;
  (void)file_.directory().Remove(path());  // A read-only folder can still be looked at.
  return {};
}

bool BuildLog::Parse(std::string_view text) {
  if (text.empty()) return true;
  std::string_view number =
      text.starts_with(kVersionPrefix) ? text.substr(kVersionPrefix.size()) : "";
  version_ = TakeLeading<int>(number);
  if (version_ < kOldestBuildLogVersion || version_ > kBuildLogVersion) return false;
  text = text.substr(0, text.rfind('\n') + 1);  // A last line without its end is torn.
  // In batches, so that the index's slots have been fetched by the time they are needed.
  constexpr size_t kLinesPerBatch = 32;
  for (std::vector<LogEntry> batch; !text.empty(); batch.clear()) {
    while (!text.empty() && batch.size() < kLinesPerBatch) {
      if (const std::optional<LogEntry> entry = ParseLogLine(TakeUntil(text, '\n'))) {
        Prefetch(entry->output);
        batch.push_back(*entry);
      }
    }
    for (const LogEntry& entry : batch) Put(entry);
  }
  return true;
}

void BuildLog::Prefetch(std::string_view output) const { by_output_.Prefetch(Hash(output)); }

void BuildLog::Put(const LogEntry& entry) {
  ++line_count_;
  const uint64_t hash = Hash(entry.output);
  const uint32_t row = FindRow(entry.output, hash);
  if (row == kNone<uint32_t>) {
    by_output_.Insert(hash, entries_.Add(entry));
  } else {
    entries_[row] = entry;
  }
}

uint32_t BuildLog::FindRow(std::string_view output, uint64_t hash) const {
  return by_output_.Find(hash, [&](uint32_t row) { return entries_[row].output == output; });
}

const LogEntry* BuildLog::Find(std::string_view output) const {
  const uint32_t row = FindRow(output, Hash(output));
  return row == kNone<uint32_t> ? nullptr : &entries_[row];
}

Result<> BuildLog::Record(const Graph& graph, EdgeId edge, const EdgeRun& run) {
  LogEntry entry{.start_ms = run.start_ms,
                 .end_ms = run.end_ms,
                 .mtime = run.mtime,
                 .command_hash = graph.CommandHash(edge)};
  if (run.record && run.record->peak > Bytes()) {
    entry.notes = CopyText(text_, FormatNotes(*run.record));
  } else if (const LogEntry* last = Find(graph.Path(graph.Outputs(edge).front()))) {
    entry.notes = last->notes;
  }
  std::string lines;
  if (file_.IsOrphaned()) file_.Close();
  if (!file_.is_open()) {
    RETURN_IF_ERROR(file_.Open());
    ASSIGN_OR_RETURN(const char last_byte, file_.LastByte());
    if (last_byte != '\n') lines += '\n';  // Or the torn line would take ours with it.
  }
  for (const NodeId output : graph.Outputs(edge)) {
    entry.output = CopyText(text_, graph.Path(output));
    AppendLogLine(lines, entry);
    Put(entry);
  }
  return file_.Append(lines);
}

Result<> BuildLog::Close() {
  RETURN_IF_ERROR(file_.Open());
  file_.Close();
  return {};
}

bool BuildLog::IsLegacy() const { return version_ < kBuildLogVersion; }

// Matching by hash rather than by output also converts the outputs that dyndep files add.
void BuildLog::Migrate(const Graph& graph) {
  std::unordered_map<uint64_t, uint64_t> new_hashes;
  std::string text;
  for (const EdgeId edge : graph.Edges()) {
    if (!graph.IsPhony(edge) &&
        ExpandHashedText(graph.tables(), graph.tables().edges[edge], text).ok()) {
      new_hashes.emplace(LegacyHash(text), graph.CommandHash(edge));
    }
  }
  for (LogEntry& entry : entries_) {
    const auto found = new_hashes.find(entry.command_hash);
    if (found != new_hashes.end()) entry.command_hash = found->second;
  }
  version_ = kBuildLogVersion;
}

bool BuildLog::NeedsRecompaction() const {
  return line_count_ > 100 && line_count_ > size_t{3} * entries_.size();
}

Result<> BuildLog::Recompact(const Graph& graph) {
  const auto is_live = [&](const LogEntry& entry) {
    const NodeId node = graph.Find(entry.output);
    if (node != kNone<NodeId> && graph.Producer(node) != kNone<EdgeId>) return true;
    const Result<Timestamp> mtime = file_.directory().Mtime(entry.output);
    return !mtime.ok() || *mtime != 0;
  };
  const Table<LogEntry> old = std::exchange(entries_, {});
  by_output_ = {};
  line_count_ = 0;
  for (const LogEntry& entry : old) {
    if (is_live(entry)) Put(entry);
  }
  return Rewrite();
}

Result<> BuildLog::Restat(std::span<const std::string> outputs) {
  const std::unordered_set<std::string_view> selected(outputs.begin(), outputs.end());
  for (LogEntry& entry : entries_) {
    if (selected.empty() || selected.contains(entry.output)) {
      ASSIGN_OR_RETURN(entry.mtime, file_.directory().Mtime(entry.output));
    }
  }
  return Rewrite();
}

Result<> BuildLog::Rewrite() {
  std::string text = Concat(kVersionPrefix, version_, '\n');
  for (const LogEntry& entry : entries_) AppendLogLine(text, entry);
  file_.Close();
  return file_.directory().Replace(path(), text);
}

}  // namespace headroom
