#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

namespace headroom {

// A run of consecutive rows in some table.
struct Range {
  uint32_t first = 0;
  uint32_t size = 0;
};

// An array of plain rows indexed by `Id`. It owns its rows, or else borrows them from a mapped
// file and is then read-only. It grows by realloc, which moves a large table without copying it.
template <class Row, class Id = uint32_t>
class Table {
  static_assert(std::is_trivially_copyable_v<Row>);

 public:
  using RowType = Row;

  Table() = default;
  Table(uint32_t size, const Row& row) { GrowTo(size, row); }
  Table(Table&& other) noexcept { Swap(other); }
  Table& operator=(Table&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Table() {
    if (capacity_ != 0) std::free(rows_);
  }

  static Table Borrow(std::span<const Row> rows) {
    Table table;
    table.rows_ = const_cast<Row*>(rows.data());
    table.size_ = static_cast<uint32_t>(rows.size());
    return table;
  }

  uint32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool Has(Id id) const { return static_cast<uint32_t>(id) < size_; }
  bool Has(Range range) const { return uint64_t{range.first} + range.size <= size_; }

  const Row& operator[](Id id) const { return rows_[static_cast<uint32_t>(id)]; }
  Row& operator[](Id id) { return rows_[static_cast<uint32_t>(id)]; }
  std::span<const Row> operator[](Range range) const { return {rows_ + range.first, range.size}; }
  const Row* begin() const { return rows_; }
  const Row* end() const { return rows_ + size_; }
  Row* begin() { return rows_; }
  Row* end() { return rows_ + size_; }

  Id Add(Row row) {
    Reserve(size_ + size_t{1});
    rows_[size_] = row;
    return Id(size_++);
  }

  // `rows` must lie outside this table.
  Range Append(std::span<const Row> rows) {
    const Range range{size_, static_cast<uint32_t>(rows.size())};
    Reserve(size_ + rows.size());
    std::copy(rows.begin(), rows.end(), end());
    size_ += range.size;
    return range;
  }

  void GrowTo(uint32_t size, const Row& row) {
    if (size <= size_) return;
    Reserve(size);
    std::fill(end(), rows_ + size, row);
    size_ = size;
  }

 private:
  void Reserve(size_t size) {
    if (size <= capacity_) return;
    capacity_ = std::max({size, capacity_ + capacity_ / 2, size_t{16}});
    rows_ = static_cast<Row*>(std::realloc(rows_, capacity_ * sizeof(Row)));
    if (rows_ == nullptr) std::abort();
  }

  void Swap(Table& other) {
    std::swap(rows_, other.rows_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Row* rows_ = nullptr;
  uint32_t size_ = 0;
  size_t capacity_ = 0;  // Zero while the rows are borrowed.
};

}  // namespace headroom
