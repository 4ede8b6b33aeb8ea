#pragma once

#include <span>

#include "ninja/graph/tables.h"
#include "ninja/store/deps_log.h"

namespace headroom {

// All of an edge's inputs as one list, in the order they are scanned: explicit, implicit,
// discovered, order-only.
class EdgeInputs {
 public:
  EdgeInputs(const Links& links, DepList discovered)
      : named_(links.DirtyingInputs()),
        discovered_(discovered),
        order_only_(links.OrderOnlyInputs()) {}

  size_t size() const { return dirtying_count() + order_only_.size(); }
  size_t dirtying_count() const { return named_.size() + discovered_.size(); }  // They come first.
  bool IsDiscovered(size_t index) const {
    return index >= named_.size() && index < dirtying_count();
  }

  NodeId operator[](size_t index) const {
    if (index < named_.size()) return named_[index];
    if (index < dirtying_count()) return discovered_[index - named_.size()];
    return order_only_[index - dirtying_count()];
  }

  // Both return the first index, from `index` on, whose node `passes` rejects. They stop at
  // dirtying_count() and at size(). A build's millions of headers go through these loops.
  template <class Predicate>
  size_t SkipDirtying(size_t index, Predicate passes) const {
    index = SkipIn(named_, 0, index, passes);
    return index < named_.size() ? index : SkipIn(discovered_, named_.size(), index, passes);
  }
  template <class Predicate>
  size_t Skip(size_t index, Predicate passes) const {
    index = SkipDirtying(index, passes);
    return index < dirtying_count() ? index : SkipIn(order_only_, dirtying_count(), index, passes);
  }

 private:
  template <class List, class Predicate>
  static size_t SkipIn(const List& list, size_t offset, size_t index, Predicate passes) {
    size_t i = index - offset;
    while (i < list.size() && passes(list[i])) ++i;
    return offset + i;
  }

  std::span<const NodeId> named_;
  DepList discovered_;
  std::span<const NodeId> order_only_;
};

}  // namespace headroom
