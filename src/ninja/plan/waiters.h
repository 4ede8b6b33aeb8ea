#pragma once

#include "base/ids.h"
#include "base/table.h"

namespace headroom {

// For each node, the edges that wait for it, in the order they were added.
class Waiters {
 public:
  void Add(NodeId node, EdgeId edge) {
    lists_.GrowTo(Index(node) + 1, {});
    List& list = lists_[node];
    const uint32_t link = links_.Add({edge});
    (list.last == kNone<uint32_t> ? list.first : links_[list.last].next) = link;
    list.last = link;
  }

  template <class Visit>
  void ForEach(NodeId node, Visit visit) const {
    if (!lists_.Has(node)) return;
    for (uint32_t link = lists_[node].first; link != kNone<uint32_t>; link = links_[link].next) {
      visit(links_[link].edge);
    }
  }

 private:
  struct List {
    uint32_t first = kNone<uint32_t>;
    uint32_t last = kNone<uint32_t>;
  };
  struct Link {
    EdgeId edge;
    uint32_t next = kNone<uint32_t>;
  };

  Table<List, NodeId> lists_;
  Table<Link> links_;
};

}  // namespace headroom
