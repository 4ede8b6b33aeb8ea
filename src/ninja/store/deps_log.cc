#include "ninja/store/deps_log.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"

namespace headroom {
namespace {

constexpr std::string_view kDepsSignature = "# ninjadeps\n";
constexpr std::string_view kDepsHeader("# ninjadeps\n\4\0\0\0", 16);
static_assert(std::endian::native == std::endian::little, "the header holds a native integer");

constexpr size_t kWord = sizeof(uint32_t);
constexpr uint32_t kDepsRecordBit = 1U << 31;
constexpr uint32_t kMaxPayloadBytes = (1U << 19) - 1;
constexpr size_t kWordsAroundPath = 2;    // Kind and size, and the id's complement.
constexpr size_t kWordsBeforeInputs = 4;  // Kind and size, output, and two of mtime.

using Words = std::span<const uint32_t>;

bool IsPathRecord(Words record) { return (record.front() & kDepsRecordBit) == 0; }

// The record that `words` begin with; empty if it is cut short or its size cannot be right.
Words FirstRecord(Words words) {
  if (words.empty()) return {};
  const uint32_t payload_bytes = words.front() & ~kDepsRecordBit;
  const size_t size = 1 + payload_bytes / kWord;
  const bool is_possible =
      payload_bytes <= kMaxPayloadBytes && payload_bytes % kWord == 0 &&
      size >= (IsPathRecord(words) ? kWordsAroundPath + 1 : kWordsBeforeInputs);
  return is_possible && size <= words.size() ? words.first(size) : Words();
}

std::string_view PathIn(Words record) {
  std::string_view path(reinterpret_cast<const char*>(&record[1]),
                        (record.size() - kWordsAroundPath) * kWord);
  for (size_t i = 1; i < kWord && path.ends_with('\0'); ++i) path.remove_suffix(1);
  return path;
}

// Encodes records, numbering each path as it first appears.
class DepsEncoder {
 public:
  DepsEncoder(const Graph& graph, Table<uint32_t, NodeId>& ids, uint32_t next_id)
      : graph_(graph), ids_(ids), next_id_(next_id) {
    ids_.GrowTo(graph.node_count(), kNone<uint32_t>);
  }

  template <class Nodes>
  void Add(NodeId output, Timestamp mtime, const Nodes& inputs) {
    AddPath(output);
    for (const NodeId input : inputs) AddPath(input);
    const auto payload_bytes =
        static_cast<uint32_t>((kWordsBeforeInputs - 1 + inputs.size()) * kWord);
    words_.insert(words_.end(), {kDepsRecordBit | payload_bytes, ids_[output],
                                 static_cast<uint32_t>(mtime), static_cast<uint32_t>(mtime >> 32)});
    for (const NodeId input : inputs) words_.push_back(ids_[input]);
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * kWord};
  }

 private:
  void AddPath(NodeId node) {
    if (ids_[node] != kNone<uint32_t>) return;
    ids_[node] = next_id_++;
    const std::string_view path = graph_.Path(node);
    const size_t path_words = (path.size() + kWord - 1) / kWord;
    words_.push_back(static_cast<uint32_t>((path_words + 1) * kWord));
    words_.resize(words_.size() + path_words);
    std::memcpy(words_.data() + words_.size() - path_words, path.data(), path.size());
    words_.push_back(~ids_[node]);
  }

  const Graph& graph_;
  Table<uint32_t, NodeId>& ids_;
  uint32_t next_id_;
  std::vector<uint32_t> words_;
};

// Without a branch, and in blocks of a fixed size, so that compilers use vector instructions.
bool AreAllBelow(std::span<const uint32_t> ids, uint32_t limit) {
  constexpr size_t kBlock = 16;
  uint32_t beyond = 0;
  for (; ids.size() >= kBlock; ids = ids.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; ++i) beyond |= ids[i] >= limit;
  }
  for (const uint32_t id : ids) beyond |= id >= limit;
  return beyond == 0;
}

bool Repeats(const DepsRecord& record, Timestamp mtime, std::span<const NodeId> inputs) {
  if (record.mtime != mtime || record.inputs.size() != inputs.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (record.inputs[i] != inputs[i]) return false;
  }
  return true;
}

}  // namespace

DepsLog::DepsLog(const Directory& directory, std::string path, Graph& graph)
    : file_(directory, std::move(path), kDepsHeader), graph_(&graph), numberings_(1) {}

// Repairs may fail here, so that a read-only folder can be looked at. Record insists on them.
Result<> DepsLog::Load(std::vector<std::string>& warnings) {
  Numbering& log = numbering();
  const Directory& directory = file_.directory();
  const auto load = detached_ ? ReadStored : MapStored;
  ASSIGN_OR_RETURN(log.contents, load(directory.fd(), path(), kLargestStateFile));
  if (!log.contents) return {};
  const std::string_view bytes = log.contents->text();
  if (!bytes.starts_with(kDepsHeader)) {
    const bool is_version_1 =
        bytes.size() >= kDepsHeader.size() &&
        bytes.substr(kDepsSignature.size(), kWord) == std::string_view("\1\0\0\0", kWord);
    warnings.emplace_back(is_version_1 ? "deps log version change; rebuilding"
                                       : "bad deps log signature or version; starting over");
    log.contents.reset();
    (void)directory.Remove(path());
    return {};
  }
  log.sound_size = kDepsHeader.size() + Parse(bytes.substr(kDepsHeader.size()));
  const size_t damaged = bytes.size() - log.sound_size;
  if (damaged >= kWord) warnings.emplace_back("premature end of file; recovering");
  if (damaged > 0) (void)file_.Truncate(log.sound_size);
  return {};
}

void DepsLog::Detach() {
  detached_ = true;
  for (Numbering& log : numberings_) {
    if (log.contents) log.contents->Detach();
  }
}

size_t DepsLog::Parse(std::string_view bytes) {
  constexpr size_t kWordsOfLookahead = 2048;
  const Words all(reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / kWord);
  Words rest = all;
  Words ahead = all;
  for (Words record; !(record = FirstRecord(rest)).empty(); rest = rest.subspan(record.size())) {
    for (Words later;
         rest.size() - ahead.size() < kWordsOfLookahead && !(later = FirstRecord(ahead)).empty();
         ahead = ahead.subspan(later.size())) {
      if (IsPathRecord(later)) graph_->tables().nodes_by_path.Prefetch(Hash(PathIn(later)));
    }
    if (!(IsPathRecord(record) ? ParsePath(record) : ParseDeps(record))) break;
  }
  return (all.size() - rest.size()) * kWord;
}

bool DepsLog::ParsePath(std::span<const uint32_t> record) {
  Numbering& log = numbering();
  const uint32_t id = log.nodes.size();
  if (record.back() != ~id) return false;
  const NodeId node = graph_->Intern(PathIn(record));
  log.ids.GrowTo(graph_->node_count(), kNone<uint32_t>);
  if (log.ids[node] < id) return false;  // Seen twice: two writers were at work.
  log.ids[node] = id;
  log.nodes.Add(node);
  log.records.Add(nullptr);
  return true;
}

bool DepsLog::ParseDeps(std::span<const uint32_t> record) {
  Numbering& log = numbering();
  if (!log.nodes.Has(record[1]) ||
      !AreAllBelow(record.subspan(kWordsBeforeInputs), log.nodes.size())) {
    return false;
  }
  ++log.record_count;
  if (std::exchange(log.records[record[1]], record.data()) == nullptr) ++log.output_count;
  return true;
}

size_t DepsLog::ParseCopy(std::string_view bytes) {
  const std::span<const uint32_t> copy =
      appended_.Copy({reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / kWord});
  return Parse({reinterpret_cast<const char*>(copy.data()), copy.size_bytes()});
}

std::optional<DepsRecord> DepsLog::Find(NodeId output) const {
  const Numbering& log = numbering();
  if (!log.ids.Has(output) || !log.records.Has(log.ids[output])) return std::nullopt;
  const uint32_t* const words = log.records[log.ids[output]];
  if (words == nullptr) return std::nullopt;
  const uint32_t* const end = words + 1 + (words[0] & ~kDepsRecordBit) / kWord;
  return DepsRecord{static_cast<Timestamp>(uint64_t{words[3]} << 32 | words[2]),
                    DepList({words + kWordsBeforeInputs, end}, log.nodes)};
}

std::vector<NodeId> DepsLog::Outputs() const {
  const Numbering& log = numbering();
  std::vector<NodeId> outputs;
  for (uint32_t id = 0; id < log.records.size(); ++id) {
    if (log.records[id] != nullptr) outputs.push_back(log.nodes[id]);
  }
  return outputs;
}

bool DepsLog::IsLive(NodeId output) const {
  const EdgeId edge = graph_->Producer(output);
  return edge != kNone<EdgeId> && graph_->HasDeps(edge);
}

Result<> DepsLog::Record(NodeId output, Timestamp mtime, std::span<const NodeId> inputs) {
  const auto is_too_long = [&](NodeId node) {
    return graph_->Path(node).size() > kMaxPayloadBytes - 2 * kWord;
  };
  if ((kWordsBeforeInputs - 1 + inputs.size()) * kWord > kMaxPayloadBytes || is_too_long(output) ||
      std::any_of(inputs.begin(), inputs.end(), is_too_long)) {
    return Error{ErrnoText(ERANGE)};
  }
  if (const auto last = Find(output); last && Repeats(*last, mtime, inputs)) return {};
  RETURN_IF_ERROR(CatchUp());
  Numbering& log = numbering();
  DepsEncoder encoder(*graph_, log.ids, log.nodes.size());
  encoder.Add(output, mtime, inputs);
  Result<> appended = file_.Append(encoder.bytes());
  if (appended.ok()) {
    log.sound_size += ParseCopy(encoder.bytes());
  } else {
    open_inode_ = 0;  // We have numbered paths that the file lacks, so must read it again.
  }
  return appended;
}

// A command may itself run ninja here, which appends to the log or renumbers it. Our ids would
// then name the wrong headers, so before each append we make sure that we know the file as it is.
Result<> DepsLog::CatchUp() {
  const Directory& directory = file_.directory();
  ASSIGN_OR_RETURN(std::optional<FileInfo> info, directory.Stat(path()));
  if (!file_.is_open() || !info || info->inode != open_inode_ ||
      info->size < numbering().sound_size) {
    const std::optional<FileContents>& loaded = numbering().contents;
    if (file_.is_open() || !loaded || info != loaded->info()) RETURN_IF_ERROR(Reload());
    // Only a bad header that could not be removed leaves a file with no sound part.
    if (numbering().sound_size == 0) (void)file_.Truncate(0);
    RETURN_IF_ERROR(file_.Open());
    ASSIGN_OR_RETURN(info, directory.Stat(path()));
    if (!info) return Error{ErrnoText(ENOENT)};
    open_inode_ = info->inode;
  }
  uint64_t& sound_size = numbering().sound_size;
  sound_size = std::max<uint64_t>(sound_size, kDepsHeader.size());
  if (info->size <= sound_size) return {};
  ASSIGN_OR_RETURN(const FileContents contents, directory.ReadExisting(path(), kLargestStateFile));
  const std::string_view bytes = contents.text();
  sound_size += ParseCopy(bytes.substr(std::min<size_t>(sound_size, bytes.size())));
  return sound_size < bytes.size() ? file_.Truncate(sound_size) : Result<>();
}

Result<> DepsLog::Reload() {
  file_.Close();
  numberings_.emplace_back();
  std::vector<std::string> warnings;  // Damage that is new since start-up is repaired quietly.
  return Load(warnings);
}

bool DepsLog::NeedsRecompaction() const {
  return numbering().record_count > 1000 && numbering().record_count > 3 * numbering().output_count;
}

Result<> DepsLog::Recompact() {
  Table<uint32_t, NodeId> new_ids;
  DepsEncoder encoder(*graph_, new_ids, 0);
  for (const NodeId output : Outputs()) {
    const std::optional<DepsRecord> record = Find(output);
    if (record && IsLive(output)) encoder.Add(output, record->mtime, record->inputs);
  }
  RETURN_IF_ERROR(file_.directory().Replace(path(), std::array{kDepsHeader, encoder.bytes()}));
  return Reload();
}

}  // namespace headroom
