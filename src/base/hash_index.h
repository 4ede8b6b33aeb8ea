#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/ids.h"
#include "base/table.h"

namespace headroom {

// Finds the rows of a table by key. It holds only hashes and ids, so it can be mapped from a file;
// the caller hashes the key and says whether a row matches it.
template <class Id>
class HashIndex {
 public:
  struct Slot {
    uint32_t hash = 0;
    Id id = kNone<Id>;
  };

  // kNone if no row matches.
  template <class Matches>
  Id Find(uint64_t hash, Matches matches) const {
    if (slots_.empty()) return kNone<Id>;
    const auto tag = static_cast<uint32_t>(hash);
    for (uint32_t i = tag;; ++i) {
      const Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.id == kNone<Id> || (slot.hash == tag && matches(slot.id))) return slot.id;
    }
  }

  // In a large index nearly all of a search is spent waiting for memory. A caller that knows its
  // keys ahead of time can start that early.
  void Prefetch(uint64_t hash) const {
    if (!slots_.empty()) {
      __builtin_prefetch(&slots_[static_cast<uint32_t>(hash) & (slots_.size() - 1)]);
    }
  }

  // The key must not be there yet.
  void Insert(uint64_t hash, Id id) {
    Reserve(++count_);
    Place({static_cast<uint32_t>(hash), id});
  }

  void Reserve(uint32_t count) {
    const uint32_t needed = count + count / 2 + 1;
    if (needed <= slots_.size()) return;
    const Table<Slot> old =
        std::exchange(slots_, Table<Slot>(std::bit_ceil(std::max(needed, 64U)), Slot{}));
    for (const Slot& slot : old) {
      if (slot.id != kNone<Id>) Place(slot);
    }
  }

  // Whether slots read from a file are safe to search, for a table of `row_count` rows.
  bool IsSound(uint32_t row_count) const {
    bool has_gap = false;
    for (const Slot& slot : slots_) {
      has_gap |= slot.id == kNone<Id>;
      if (Index(slot.id) + 1 > row_count) return false;  // kNone wraps to zero.
    }
    return slots_.empty() || (has_gap && std::has_single_bit(slots_.size()));
  }

  Table<Slot>& slots() { return slots_; }
  const Table<Slot>& slots() const { return slots_; }

 private:
  void Place(Slot slot) {
    const uint32_t mask = slots_.size() - 1;
    uint32_t i = slot.hash & mask;
    while (slots_[i].id != kNone<Id>) i = (i + 1) & mask;
    slots_[i] = slot;
  }

  Table<Slot> slots_;
  uint32_t count_ = 0;
};

}  // namespace headroom
