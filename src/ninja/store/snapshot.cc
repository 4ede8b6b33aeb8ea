#include "ninja/store/snapshot.h"

#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "base/hash.h"
#include "base/text.h"
#include "base/version.h"

namespace headroom {
namespace {

// Raise the number whenever a row, or what the parser puts in it, changes.
constexpr std::string_view kSnapshotSignature = "# ninjagraph v1\n";
constexpr size_t kTableCount = 17;
constexpr size_t kTableAlignment = 8;

struct SnapshotHeader {
  std::array<char, kSnapshotSignature.size()> signature;
  uint64_t checksum;  // Of the rest of the header, and of the tables.
  uint64_t key;
  Timestamp read_at;
  std::array<uint64_t, kTableCount> table_bytes;
};

template <class SnapshotType, class Visit>
void ForEachSavedTable(SnapshotType& snapshot, Visit visit) {
  visit(snapshot.sources);
  ForEachTable(snapshot.tables, visit);
}

template <class Row, class Id>
std::string_view BytesOf(const Table<Row, Id>& table) {
  return {reinterpret_cast<const char*>(table.begin()), table.size() * sizeof(Row)};
}

std::string_view Padding(size_t table_size) {
  static constexpr std::array<char, kTableAlignment> kZeros{};
  return {kZeros.data(), -table_size % kTableAlignment};
}

uint64_t Checksum(const GraphSnapshot& snapshot) {
  uint64_t checksum = HashPair(snapshot.key, static_cast<uint64_t>(snapshot.read_at));
  ForEachSavedTable(
      snapshot, [&](const auto& table) { checksum = HashPair(checksum, Hash(BytesOf(table))); });
  return checksum;
}

}  // namespace

std::string SnapshotPath(std::string_view manifest) {
  // CMake's multi-config generator puts a manifest for each configuration in one folder.
  if (manifest == "build.ninja") return ".ninja_graph";
  return Concat(".ninja_graph.", static_cast<uint32_t>(Hash(manifest)));
}

uint64_t SnapshotKey(std::string_view manifest, bool phony_cycle_is_error) {
  return Hash(Concat(FullVersion(), phony_cycle_is_error ? " err " : " warn ", manifest));
}

std::optional<GraphSnapshot> DecodeUncheckedSnapshot(std::string_view bytes) {
  SnapshotHeader header{};
  if (bytes.size() < sizeof header || !bytes.starts_with(kSnapshotSignature)) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);

  GraphSnapshot snapshot{.key = header.key, .read_at = header.read_at};
  bool fits = true;
  size_t index = 0;
  ForEachSavedTable(snapshot, [&]<class Row, class Id>(Table<Row, Id>& table) {
    const uint64_t size = header.table_bytes.at(index++);
    fits = fits && size <= UINT32_MAX && size % sizeof(Row) == 0 &&
           size + Padding(size).size() <= bytes.size();
    if (!fits) return;
    table =
        Table<Row, Id>::Borrow({reinterpret_cast<const Row*>(bytes.data()), size / sizeof(Row)});
    fits = bytes.substr(size).starts_with(Padding(size));
    bytes.remove_prefix(size + Padding(size).size());
  });
  if (!fits || !bytes.empty() || snapshot.sources.empty() || !snapshot.tables.IsSound()) {
    return std::nullopt;
  }
  for (const SourceFile& source : snapshot.sources) {
    if (!snapshot.tables.text.Has(source.path)) return std::nullopt;
  }
  return snapshot;
}

std::optional<GraphSnapshot> DecodeSnapshot(std::string_view bytes) {
  std::optional<GraphSnapshot> snapshot = DecodeUncheckedSnapshot(bytes);
  if (!snapshot) return std::nullopt;
  uint64_t checksum = 0;
  std::memcpy(&checksum, bytes.data() + offsetof(SnapshotHeader, checksum), sizeof checksum);
  if (checksum != Checksum(*snapshot)) return std::nullopt;
  return snapshot;
}

Result<> SaveSnapshot(const Directory& directory, std::string_view path,
                      const GraphSnapshot& snapshot) {
  SnapshotHeader header{
      .checksum = Checksum(snapshot), .key = snapshot.key, .read_at = snapshot.read_at};
  kSnapshotSignature.copy(header.signature.data(), header.signature.size());
  std::vector<std::string_view> pieces = {{reinterpret_cast<const char*>(&header), sizeof header}};
  size_t index = 0;
  ForEachSavedTable(snapshot, [&](const auto& table) {
    const std::string_view bytes = BytesOf(table);
    header.table_bytes.at(index++) = bytes.size();
    pieces.push_back(bytes);
    pieces.push_back(Padding(bytes.size()));
  });
  return directory.Replace(path, pieces);
}

}  // namespace headroom
