#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/arena.h"
#include "ninja/plan/edge_inputs.h"
#include "ninja/plan/prefetch.h"
#include "ninja/store/workspace.h"

namespace headroom {

// Decides what is out of date, by Ninja's rules. It walks the graph depth first on a stack of its
// own, and looks at each file once.
class Scanner {
 public:
  Scanner(Workspace& workspace, bool explain);

  void ForceDirty(EdgeId edge, std::string reason) { forced_.emplace(edge, std::move(reason)); }
  bool IsForced(EdgeId edge) const { return !forced_.empty() && forced_.contains(edge); }

  // Mtimes for Scan to use instead of asking the disk. Pass an empty table once commands may run.
  void UsePrefetched(Table<Timestamp, NodeId> mtimes) { prefetched_ = std::move(mtimes); }

  // Judges `target` and all it needs. Returns the validations it meets, which it also judges.
  Result<std::vector<NodeId>> Scan(NodeId target);

  // Whether a file that was judged as a source has since been given, by a dyndep file, an edge
  // that is not complete. Its users may then have been taken for clean.
  bool MistookAnOutput() const;
  // Forgets every judgement. The graph keeps what dyndep files have added.
  void StartOver();

  bool IsDirty(NodeId node) const { return nodes_.Has(node) && nodes_[node].dirty; }
  Timestamp Mtime(NodeId node) const { return nodes_.Has(node) ? nodes_[node].mtime : 0; }
  // Whether the edge was scanned, and it and everything beneath it needs no more work.
  bool IsComplete(EdgeId edge) const { return edges_[edge].complete; }
  // A shortcut: if true, the node is clean and any edge that makes it is complete.
  bool IsSettled(NodeId node) const { return settled_[node] != kUnknownMtime; }
  const DepList& Discovered(EdgeId edge) const { return edges_[edge].discovered; }
  EdgeInputs Inputs(EdgeId edge) const { return {graph_.LinksOf(edge), edges_[edge].discovered}; }
  // The edges with discovered inputs, in the order those were read since the last call.
  std::vector<EdgeId> TakeDiscoveryOrder() { return std::exchange(discovery_order_, {}); }
  std::vector<std::string> Explanations(EdgeId edge) const;

  // What the plan reports back as the build goes on.
  void MarkComplete(EdgeId edge) { edges_[edge].complete = true; }
  void MarkClean(NodeId node) { nodes_[node].dirty = false; }
  // For a dirty edge whose inputs all turned out clean: whether it can now be dropped.
  bool Reprieve(EdgeId edge);
  Result<> LoadDyndep(NodeId file);
  // Makes the next Scan that reaches an incomplete edge judge it again. It can only get dirtier,
  // and stays incomplete. False if it was open already.
  bool Reopen(EdgeId edge) {
    return std::exchange(edges_[edge].visit, Visit::kNotYet) != Visit::kNotYet;
  }

 private:
  struct NodeState {
    Timestamp mtime = 0;  // For a phony output that does not exist, that of its newest input.
    bool examined = false;
    bool exists = false;
    bool dirty = false;
  };

  enum class Visit : uint8_t { kNotYet, kUnderWay, kDone };

  struct EdgeState {
    DepList discovered;
    Visit visit = Visit::kNotYet;
    bool judged_before = false;
    bool deps_unknown = false;  // The depfile or deps record is missing or stale.
    bool dirty = false;
    bool complete = false;
  };

  // An edge whose inputs are being scanned.
  struct Frame {
    NodeId via;  // The output by which it was reached.
    EdgeId edge;
    bool prepared = false;
    bool dirty = false;
    bool waits = false;  // Some input's edge is not complete.
    size_t next_input = 0;
    Timestamp newest_input = kUnknownMtime;
  };

  Result<bool> Enter(NodeId node);
  Result<> Advance();
  Result<> Prepare(Frame& frame);
  void Account(Frame& frame, NodeId input, bool dirtying);
  void Conclude(const Frame& frame);
  Result<bool> Untangle(EdgeId first);
  Result<bool> IsKnownDirty(const Frame& frame);
  Error CycleThrough(NodeId node) const;

  Result<> Examine(NodeId node);
  bool LoadLoggedDeps(EdgeId edge);
  Result<bool> LoadDepfile(EdgeId edge);
  void SetDiscovered(EdgeId edge, const std::vector<uint32_t>& nodes);
  bool AreOutputsDirty(EdgeId edge, Timestamp newest_input);
  bool IsPhonyOutputDirty(EdgeId edge, NodeId output, Timestamp newest_input);
  bool IsOutputDirty(EdgeId edge, NodeId output, Timestamp newest_input);
  std::string_view InputWithMtime(EdgeId edge, Timestamp mtime) const;
  void TrackNewNodes();

  template <class... Pieces>
  void Explain(NodeId output, const Pieces&... pieces);

  Workspace& workspace_;
  Graph& graph_;
  const bool explain_;
  Table<NodeState, NodeId> nodes_;
  Table<EdgeState, EdgeId> edges_;
  // The mtime of each node known to be clean and complete, else kUnknownMtime. Nearly every input
  // is such a node, and then costs one load from this small table.
  Table<Timestamp, NodeId> settled_;
  Table<Timestamp, NodeId> prefetched_;
  std::vector<NodeId> former_sources_;
  std::vector<NodeId> roots_;
  std::vector<Frame> stack_;
  std::vector<EdgeId> discovery_order_;
  std::unordered_map<EdgeId, std::string> forced_;
  std::unordered_map<NodeId, std::vector<std::string>> explanations_;

  // Lists from depfiles hold node ids as they are, so they translate through an identity.
  Arena<uint32_t> depfile_ids_;
  Table<NodeId> identity_;
};

}  // namespace headroom
