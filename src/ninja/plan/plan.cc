#include "ninja/plan/plan.h"

#include <algorithm>

#include "base/text.h"
#include "ninja/plan/prefetch.h"
#include "ninja/plan/scanner.h"

namespace headroom {

Plan::Plan(Workspace& workspace, bool explain)
    : workspace_(workspace),
      graph_(workspace.graph()),
      scanner_(std::make_unique<Scanner>(workspace, explain)),
      items_(graph_.edge_count(), {}),
      ready_(graph_) {}

Plan::~Plan() = default;

void Plan::ForceDirty(EdgeId edge, std::string reason) {
  scanner_->ForceDirty(edge, std::move(reason));
}
Timestamp Plan::ScannedMtime(NodeId node) const { return scanner_->Mtime(node); }
bool Plan::IsDirty(NodeId node) const { return scanner_->IsDirty(node); }
std::vector<std::string> Plan::Explanations(EdgeId edge) const {
  return scanner_->Explanations(edge);
}

// Making the plan.

Result<> Plan::Scan(std::span<const NodeId> targets) {
  PhaseTimes* const times = workspace_.options().times;
  {
    const PhaseTimer timer(times, "stat");
    scanner_->UsePrefetched(PrefetchMtimes(workspace_, targets));
  }
  PlanChange change;
  {
    const PhaseTimer timer(times, "dirty scan");
    RETURN_IF_ERROR(IncludeTargets(targets, change));
    // This ends, because each pass that needs another has loaded a dyndep file.
    while (scanner_->MistookAnOutput()) {
      scanner_->StartOver();
      for (const EdgeId edge : std::exchange(planned_, {})) items_[edge] = {};
      command_count_ = unfinished_count_ = 0;
      RETURN_IF_ERROR(IncludeTargets(targets, change));
    }
    scanner_->UsePrefetched({});
  }
  if (planned_.empty()) return {};

  const PhaseTimer timer(times, "plan");
  std::sort(planned_.begin(), planned_.end());
  RegisterWaits(planned_);
  Prioritise();
  // Most urgent last, which is first to be taken, so that it gets any place in its pool.
  std::vector<EdgeId> candidates(planned_.rbegin(), planned_.rend());
  std::stable_sort(candidates.begin(), candidates.end(),
                   [this](EdgeId a, EdgeId b) { return items_[a].priority < items_[b].priority; });
  return Advance(std::move(candidates), change);
}

Result<> Plan::IncludeTargets(std::span<const NodeId> targets, PlanChange& change) {
  for (const NodeId target : targets) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> validations, scanner_->Scan(target));
    RETURN_IF_ERROR(Include(target, change));
    RETURN_IF_ERROR(IncludeValidations(validations, change));
  }
  return {};
}

Result<> Plan::Include(NodeId target, PlanChange& change) {
  ASSIGN_OR_RETURN(const bool is_new, IncludeProducer(target, kNone<NodeId>, change));
  return is_new ? IncludeInputs(target, change) : Result<>();
}

Result<> Plan::IncludeValidations(std::span<const NodeId> validations, PlanChange& change) {
  for (const NodeId node : validations) {
    if (graph_.Producer(node) != kNone<EdgeId>) RETURN_IF_ERROR(Include(node, change));
  }
  return {};
}

// Plans everything incomplete beneath the edge that makes `output`, depth first.
Result<> Plan::IncludeInputs(NodeId output, PlanChange& change) {
  struct Frame {
    NodeId output;
    size_t next_input = 0;
  };
  for (std::vector<Frame> stack = {{output}}; !stack.empty();) {
    Frame& frame = stack.back();
    const EdgeInputs inputs = scanner_->Inputs(graph_.Producer(frame.output));
    const size_t index =
        inputs.Skip(frame.next_input, [this](NodeId n) { return scanner_->IsSettled(n); });
    if (index == inputs.size()) {
      stack.pop_back();
      continue;
    }
    frame.next_input = index + 1;
    ASSIGN_OR_RETURN(const bool is_new, IncludeProducer(inputs[index], frame.output, change));
    if (is_new) stack.push_back({inputs[index]});
  }
  return {};
}

// Returns whether that added an edge to the plan.
Result<bool> Plan::IncludeProducer(NodeId node, NodeId needed_by, PlanChange& change) {
  const EdgeId edge = graph_.Producer(node);
  if (edge == kNone<EdgeId>) {
    if (!IsDirty(node) || !graph_.IsRequired(node)) return false;
    const std::string user =
        needed_by == kNone<NodeId> ? "" : Concat(", needed by '", graph_.Path(needed_by), "',");
    return Error{
        Concat('\'', graph_.Path(node), '\'', user, " missing and no known rule to make it")};
  }
  if (scanner_->IsComplete(edge)) return false;
  const bool is_new = items_[edge].stage == Stage::kUnplanned;
  if (is_new) {
    items_[edge].stage = Stage::kRelaying;
    planned_.push_back(edge);
  }
  if (IsDirty(node)) Want(edge, change);
  return is_new;
}

void Plan::Want(EdgeId edge, PlanChange& change) {
  if (items_[edge].stage != Stage::kRelaying) return;
  items_[edge].stage = Stage::kWanted;
  ++unfinished_count_;
  if (graph_.IsPhony(edge)) return;
  ++command_count_;
  change.added.push_back(edge);
}

// Edges that become ready together enter their pool in the order of registration. Ninja's is the
// manifest's, and then that in which inputs were discovered.
void Plan::RegisterWaits(std::span<const EdgeId> edges) {
  for (const EdgeId edge : edges) {
    for (const NodeId input : graph_.Inputs(edge)) RegisterWait(input, edge);
  }
  for (const EdgeId edge : scanner_->TakeDiscoveryOrder()) {
    if (items_[edge].stage == Stage::kUnplanned) continue;
    for (const NodeId input : scanner_->Discovered(edge)) RegisterWait(input, edge);
  }
}

void Plan::RegisterWait(NodeId input, EdgeId edge) {
  const EdgeId producer = graph_.Producer(input);
  // A dyndep file may yet give a source an edge.
  if (producer == kNone<EdgeId> ? graph_.UsesDyndep() : IsUnfinished(producer)) {
    waiters_.Add(input, edge);
  }
}

// An edge's priority is the most commands on any chain from it up to a target.
void Plan::Prioritise() {
  const std::vector<EdgeId> order = Unfinished();
  for (auto edge = order.rbegin(); edge != order.rend(); ++edge) {
    int32_t above = 0;
    ForEachDependent(
        *edge, [&](EdgeId dependent) { above = std::max(above, items_[dependent].priority); });
    items_[*edge].priority = above + (graph_.IsPhony(*edge) ? 0 : 1);
  }
}

// Looking at it.

bool Plan::IsUnfinished(EdgeId edge) const {
  return items_[edge].stage != Stage::kUnplanned && items_[edge].stage != Stage::kDone;
}

bool Plan::WillRunCommand(EdgeId edge) const {
  return IsUnfinished(edge) && items_[edge].stage != Stage::kRelaying && !graph_.IsPhony(edge);
}

EdgeId Plan::FindUnbuilt() const {
  const auto found = std::find_if(planned_.begin(), planned_.end(),
                                  [this](EdgeId edge) { return WillRunCommand(edge); });
  return found != planned_.end() ? *found : kNone<EdgeId>;
}

template <class Visit>
void Plan::ForEachDependent(EdgeId edge, Visit visit) const {
  for (const NodeId output : graph_.Outputs(edge)) {
    waiters_.ForEach(output, [&](EdgeId waiter) {
      if (IsUnfinished(waiter)) visit(waiter);
    });
  }
}

std::vector<EdgeId> Plan::Dependents(EdgeId edge) const {
  std::vector<EdgeId> dependents;
  ForEachDependent(edge, [&](EdgeId dependent) { dependents.push_back(dependent); });
  return dependents;
}

std::vector<EdgeId> Plan::Unfinished() const {
  Table<uint32_t, EdgeId> waits(graph_.edge_count(), 0);
  for (const EdgeId edge : planned_) {
    if (IsUnfinished(edge)) ForEachDependent(edge, [&](EdgeId dependent) { ++waits[dependent]; });
  }
  std::vector<EdgeId> order;
  for (const EdgeId edge : planned_) {
    if (IsUnfinished(edge) && waits[edge] == 0) order.push_back(edge);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    ForEachDependent(order[i], [&](EdgeId dependent) {
      if (--waits[dependent] == 0) order.push_back(dependent);
    });
  }
  return order;
}

// Carrying it out.

void Plan::Take(EdgeId edge) { ready_.Remove(edge, items_[edge].priority); }
void Plan::PutBack(EdgeId edge) { ready_.Restore(edge, items_[edge].priority); }
void Plan::Fail(EdgeId edge) { ready_.Release(edge); }

Result<PlanChange> Plan::Finish(EdgeId edge, std::span<const NodeId> unchanged_outputs) {
  if (items_[edge].stage != Stage::kReleased) {
    return Error{Concat("internal error: '", graph_.Path(graph_.Outputs(edge).front()),
                        "' was finished out of turn")};
  }
  PlanChange change;
  // A forced edge's old outputs cannot be trusted, nor can what was made from them.
  if (!scanner_->IsForced(edge)) Prune(unchanged_outputs, change);
  ready_.Release(edge);
  --unfinished_count_;
  std::vector<EdgeId> candidates;
  RETURN_IF_ERROR(Complete(edge, candidates, change));
  RETURN_IF_ERROR(Advance(std::move(candidates), change));
  return change;
}

// Releases those of `candidates`, last first, whose inputs are made.
Result<> Plan::Advance(std::vector<EdgeId> candidates, PlanChange& change) {
  while (!candidates.empty()) {
    const EdgeId edge = candidates.back();
    candidates.pop_back();
    Item& item = items_[edge];
    if ((item.stage != Stage::kWanted && item.stage != Stage::kRelaying) || !AreInputsMade(edge)) {
      continue;
    }
    if (item.stage == Stage::kRelaying) {
      RETURN_IF_ERROR(Complete(edge, candidates, change));
    } else {
      item.stage = Stage::kReleased;
      ready_.Add(edge, item.priority);
    }
  }
  return {};
}

bool Plan::AreInputsMade(EdgeId edge) {
  const EdgeInputs inputs = scanner_->Inputs(edge);
  uint32_t& first_unmade = items_[edge].first_unmade_input;
  first_unmade = inputs.Skip(first_unmade, [this](NodeId input) {
    const EdgeId producer = graph_.Producer(input);
    return producer == kNone<EdgeId> || !IsUnfinished(producer);
  });
  return first_unmade == inputs.size();
}

// Adds to `candidates` the edges that may have become ready.
Result<> Plan::Complete(EdgeId edge, std::vector<EdgeId>& candidates, PlanChange& change) {
  items_[edge].stage = Stage::kDone;
  scanner_->MarkComplete(edge);
  const size_t old_candidates = candidates.size();
  std::vector<NodeId> dyndep_files;
  for (const NodeId output : graph_.Outputs(edge)) {
    if (graph_.IsPendingDyndep(output)) dyndep_files.push_back(output);
  }
  std::vector<EdgeId> judged_again;
  if (!dyndep_files.empty()) {
    const size_t old_planned = planned_.size();
    ASSIGN_OR_RETURN(judged_again, Replan(dyndep_files, change));
    candidates.insert(candidates.end(), planned_.begin() + static_cast<ptrdiff_t>(old_planned),
                      planned_.end());
  }
  ForEachDependent(edge, [&](EdgeId dependent) { candidates.push_back(dependent); });
  // One of them may have lost the outdated input that it was waiting for.
  candidates.insert(candidates.end(), judged_again.begin(), judged_again.end());
  std::reverse(candidates.begin() + static_cast<ptrdiff_t>(old_candidates), candidates.end());
  return {};
}

// Drops the edges that were dirty only because of outputs that restat found unchanged.
void Plan::Prune(std::span<const NodeId> unchanged, PlanChange& change) {
  std::vector<NodeId> clean(unchanged.rbegin(), unchanged.rend());
  while (!clean.empty()) {
    const NodeId node = clean.back();
    clean.pop_back();
    scanner_->MarkClean(node);
    waiters_.ForEach(node, [&](EdgeId edge) {
      Item& item = items_[edge];
      if (item.stage != Stage::kWanted) return;
      const EdgeInputs inputs = scanner_->Inputs(edge);
      item.first_dirty_input = inputs.SkipDirtying(
          item.first_dirty_input, [this](NodeId input) { return !IsDirty(input); });
      if (item.first_dirty_input < inputs.dirtying_count() || !scanner_->Reprieve(edge)) return;
      item.stage = Stage::kRelaying;
      --unfinished_count_;
      const std::span<const NodeId> outputs = graph_.Outputs(edge);
      clean.insert(clean.end(), outputs.rbegin(), outputs.rend());
      if (graph_.IsPhony(edge)) return;
      --command_count_;
      change.dropped.push_back(edge);
    });
  }
}

// Loads dyndep files that have just been made, and judges everything downstream of them again.
// Returns those edges.
Result<std::vector<EdgeId>> Plan::Replan(std::span<const NodeId> dyndep_files, PlanChange& change) {
  for (const NodeId file : dyndep_files) RETURN_IF_ERROR(scanner_->LoadDyndep(file));

  std::vector<EdgeId> downstream;
  const auto reopen = [&](EdgeId edge) {
    if (IsUnfinished(edge) && scanner_->Reopen(edge)) downstream.push_back(edge);
  };
  for (const NodeId file : dyndep_files) waiters_.ForEach(file, reopen);
  for (size_t i = 0; i < downstream.size(); ++i) ForEachDependent(downstream[i], reopen);
  std::sort(downstream.begin(), downstream.end());

  const size_t old_planned = planned_.size();
  std::vector<NodeId> validations;
  for (const EdgeId edge : downstream) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> met, scanner_->Scan(graph_.Outputs(edge).front()));
    validations.insert(validations.end(), met.begin(), met.end());
  }
  std::vector<EdgeId> with_new_inputs;
  for (const EdgeId edge : downstream) {
    const NodeId output = graph_.Outputs(edge).front();
    items_[edge].first_unmade_input = items_[edge].first_dirty_input = 0;
    if (IsDirty(output)) Want(edge, change);
    RETURN_IF_ERROR(IncludeInputs(output, change));
    if (std::count(dyndep_files.begin(), dyndep_files.end(), graph_.DyndepFile(edge)) > 0) {
      with_new_inputs.push_back(edge);
    }
  }
  RETURN_IF_ERROR(IncludeValidations(validations, change));
  with_new_inputs.insert(with_new_inputs.end(),
                         planned_.begin() + static_cast<ptrdiff_t>(old_planned), planned_.end());
  RegisterWaits(with_new_inputs);
  return downstream;
}

}  // namespace headroom
