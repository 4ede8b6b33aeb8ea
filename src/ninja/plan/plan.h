#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "ninja/plan/ready_queue.h"
#include "ninja/plan/waiters.h"
#include "ninja/store/workspace.h"

namespace headroom {

class Scanner;

// How finishing one edge changed the set of commands to run. Phony edges are left out.
struct PlanChange {
  std::vector<EdgeId> dropped;  // By restat.
  std::vector<EdgeId> added;    // By a dyndep file.
};

// One build's work: which edges must run to bring some targets up to date, and which of them may
// start now. It runs nothing and writes nothing. A new Plan looks at the disk afresh.
//
//   RETURN_IF_ERROR(plan.Scan(targets));
//   while (plan.HasWork()) {
//     const EdgeId edge = plan.ready().front();
//     plan.Take(edge);
//     ...run it, unless it is phony...
//     ASSIGN_OR_RETURN(const PlanChange change, plan.Finish(edge));
//   }
class Plan {
 public:
  // With `explain`, keeps the reasons why each edge is dirty.
  Plan(Workspace& workspace, bool explain);
  ~Plan();

  // Before Scan: if the targets need `edge`, it runs whatever its timestamps say, as do its
  // dependents; restat drops neither. `reason` is for -d explain.
  void ForceDirty(EdgeId edge, std::string reason);

  // Finds what is dirty and fills the ready queue. Call it once.
  Result<> Scan(std::span<const NodeId> targets);

  // The non-phony edges to run in all, finished ones included: the status line's total.
  size_t command_count() const { return command_count_; }
  // False once every wanted edge has succeeded, and from the start if there is no command to run.
  bool HasWork() const { return unfinished_count_ > 0 && command_count_ > 0; }

  // A wanted command that has not succeeded, or kNone. It looks at every edge and trusts no count.
  EdgeId FindUnbuilt() const;

  // Includes phony edges, which are taken and finished like any other.
  const ReadyQueue& ready() const { return ready_; }
  std::vector<EdgeId> TakeArrivals() { return ready_.TakeArrivals(); }  // New in ready().
  void Take(EdgeId edge);                                               // Any edge in ready().
  void PutBack(EdgeId edge);  // A taken edge, which has kept its place in its pool.

  // A taken edge succeeded. For a restat edge, `unchanged_outputs` are those whose mtime still
  // equals ScannedMtime. Loads any dyndep files it made, which is how it can fail.
  Result<PlanChange> Finish(EdgeId edge, std::span<const NodeId> unchanged_outputs = {});
  // A taken edge failed: its place in its pool is freed, and its dependents never become ready.
  void Fail(EdgeId edge);

  // The mtime that the scan saw; zero if the file was missing.
  Timestamp ScannedMtime(NodeId node) const;
  // Whether the node was out of date and restat has not since found it unchanged.
  bool IsDirty(NodeId node) const;
  // The -d explain lines for an edge, without their prefix.
  std::vector<std::string> Explanations(EdgeId edge) const;

  // Every edge that has yet to succeed, each before the edges that wait for it. It includes phony
  // edges, and clean ones that only pass a wait along.
  std::vector<EdgeId> Unfinished() const;
  bool WillRunCommand(EdgeId edge) const;  // Tells the rest of Unfinished() from those.
  // The unfinished edges that wait directly for `edge`, possibly with repeats.
  std::vector<EdgeId> Dependents(EdgeId edge) const;

 private:
  enum class Stage : uint8_t {
    kUnplanned,
    kRelaying,  // Clean, but its dependents must wait for something beneath it.
    kWanted,    // Dirty, and waiting for its inputs.
    kReleased,  // In the ready queue, running, or failed.
    kDone,
  };

  struct Item {
    Stage stage = Stage::kUnplanned;
    int32_t priority = -1;  // Edges that a dyndep file brings in keep this, and so rank last.
    // Inputs before these are known to be made, and to be clean. Resuming there keeps an edge
    // with thousands of inputs from being checked in full as each one finishes.
    uint32_t first_unmade_input = 0;
    uint32_t first_dirty_input = 0;
  };

  Result<> IncludeTargets(std::span<const NodeId> targets, PlanChange& change);
  Result<> Include(NodeId target, PlanChange& change);
  Result<> IncludeValidations(std::span<const NodeId> validations, PlanChange& change);
  Result<> IncludeInputs(NodeId output, PlanChange& change);
  Result<bool> IncludeProducer(NodeId node, NodeId needed_by, PlanChange& change);
  void Want(EdgeId edge, PlanChange& change);
  void RegisterWaits(std::span<const EdgeId> edges);
  void RegisterWait(NodeId input, EdgeId edge);
  void Prioritise();

  bool IsUnfinished(EdgeId edge) const;
  template <class Visit>
  void ForEachDependent(EdgeId edge, Visit visit) const;

  bool AreInputsMade(EdgeId edge);
  Result<> Advance(std::vector<EdgeId> candidates, PlanChange& change);
  Result<> Complete(EdgeId edge, std::vector<EdgeId>& candidates, PlanChange& change);
  void Prune(std::span<const NodeId> unchanged, PlanChange& change);
  Result<std::vector<EdgeId>> Replan(std::span<const NodeId> dyndep_files, PlanChange& change);

  Workspace& workspace_;
  const Graph& graph_;
  std::unique_ptr<Scanner> scanner_;
  Table<Item, EdgeId> items_;
  std::vector<EdgeId> planned_;
  Waiters waiters_;
  ReadyQueue ready_;
  size_t command_count_ = 0;
  size_t unfinished_count_ = 0;
};

}  // namespace headroom
