#include "ninja/plan/scanner.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "ninja/parse/depfile.h"
#include "ninja/parse/dyndep.h"

namespace headroom {

Scanner::Scanner(Workspace& workspace, bool explain)
    : workspace_(workspace),
      graph_(workspace.graph()),
      explain_(explain),
      edges_(graph_.edge_count(), {}) {}

template <class... Pieces>
void Scanner::Explain(NodeId output, const Pieces&... pieces) {
  if (explain_) explanations_[output].push_back(Concat(pieces...));
}

std::vector<std::string> Scanner::Explanations(EdgeId edge) const {
  std::vector<std::string> lines;
  for (const NodeId output : graph_.Outputs(edge)) {
    const auto found = explanations_.find(output);
    if (found != explanations_.end()) {
      lines.insert(lines.end(), found->second.begin(), found->second.end());
    }
  }
  return lines;
}

void Scanner::TrackNewNodes() {
  nodes_.GrowTo(graph_.node_count(), {});
  settled_.GrowTo(graph_.node_count(), kUnknownMtime);
}

// The walk.

Result<std::vector<NodeId>> Scanner::Scan(NodeId target) {
  TrackNewNodes();
  // Each validation begins a walk of its own, so it may depend on the edge it validates.
  roots_ = {target};
  for (size_t i = 0; i < roots_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    RETURN_IF_ERROR(Enter(roots_[i]));
    while (!stack_.empty()) RETURN_IF_ERROR(Advance());
  }
  return std::vector<NodeId>(roots_.begin() + 1, roots_.end());
}

// True if the node has been judged; false if the stack has changed, and its top must be scanned.
Result<bool> Scanner::Enter(NodeId node) {
  const EdgeId edge = graph_.Producer(node);
  if (edge == kNone<EdgeId>) {
    RETURN_IF_ERROR(Examine(node));
    nodes_[node].dirty = !nodes_[node].exists;
    return true;
  }
  Visit& visit = edges_[edge].visit;
  if (visit == Visit::kDone) return true;
  if (visit == Visit::kUnderWay) {
    ASSIGN_OR_RETURN(const bool untangled, Untangle(edge));
    return untangled ? Result<bool>(false) : CycleThrough(node);
  }
  visit = Visit::kUnderWay;
  stack_.push_back({node, edge});
  workspace_.build_log().Prefetch(graph_.Path(node));
  const std::span<const NodeId> validations = graph_.Validations(edge);
  roots_.insert(roots_.end(), validations.begin(), validations.end());
  return false;
}

// Works on the top frame until it is concluded or another is pushed, which invalidates `frame`.
Result<> Scanner::Advance() {
  Frame& frame = stack_.back();
  if (!frame.prepared) {
    const NodeId dyndep = graph_.DyndepFile(frame.edge);
    if (!edges_[frame.edge].judged_before && graph_.IsPendingDyndep(dyndep)) {
      ASSIGN_OR_RETURN(const bool judged, Enter(dyndep));
      if (!judged) return {};
      const EdgeId producer = graph_.Producer(dyndep);
      if (producer == kNone<EdgeId> || IsComplete(producer)) RETURN_IF_ERROR(LoadDyndep(dyndep));
    }
    RETURN_IF_ERROR(Prepare(frame));
  }
  const EdgeInputs inputs = Inputs(frame.edge);
  while (true) {
    Timestamp newest = frame.newest_input;
    frame.next_input = inputs.SkipDirtying(frame.next_input, [&](NodeId input) {
      newest = std::max(newest, settled_[input]);
      return settled_[input] != kUnknownMtime;
    });
    frame.newest_input = newest;
    if (frame.next_input == inputs.size()) break;
    const NodeId input = inputs[frame.next_input];
    ASSIGN_OR_RETURN(const bool judged, Enter(input));
    if (!judged) return {};
    Account(frame, input, frame.next_input++ < inputs.dirtying_count());
  }
  Conclude(frame);
  stack_.pop_back();
  return {};
}

// Examines the outputs and reads the discovered inputs.
Result<> Scanner::Prepare(Frame& frame) {
  frame.prepared = true;
  const EdgeId edge = frame.edge;
  RETURN_IF_ERROR(graph_.CheckExpandable(edge));
  for (const NodeId output : graph_.Outputs(edge)) RETURN_IF_ERROR(Examine(output));
  EdgeState& state = edges_[edge];
  if (state.judged_before) return {};
  if (graph_.HasDeps(edge)) {
    state.deps_unknown = !LoadLoggedDeps(edge);
  } else if (graph_.HasDepfile(edge)) {
    ASSIGN_OR_RETURN(const bool loaded, LoadDepfile(edge));
    state.deps_unknown = !loaded;
  }
  if (state.discovered.size() > 0) discovery_order_.push_back(edge);
  frame.dirty = state.deps_unknown;
  return {};
}

void Scanner::Account(Frame& frame, NodeId input, bool dirtying) {
  const NodeState& node = nodes_[input];
  const EdgeId producer = graph_.Producer(input);
  const bool complete = producer == kNone<EdgeId> || IsComplete(producer);
  frame.waits |= !complete;
  if (complete && !node.dirty && workspace_.options().fast_paths != FastPaths::kOff) {
    settled_[input] = node.mtime;
  }
  if (!dirtying) return;
  if (node.dirty) {
    Explain(frame.via, graph_.Path(input), " is dirty");
    frame.dirty = true;
  } else {
    frame.newest_input = std::max(frame.newest_input, node.mtime);
  }
}

void Scanner::Conclude(const Frame& frame) {
  const EdgeId edge = frame.edge;
  EdgeState& state = edges_[edge];
  state.dirty |= frame.dirty || AreOutputsDirty(edge, frame.newest_input);
  if (!state.dirty && IsForced(edge)) {
    Explain(frame.via, forced_.at(edge));
    state.dirty = true;
  }
  if (state.dirty) {
    for (const NodeId output : graph_.Outputs(edge)) nodes_[output].dirty = true;
  }
  // A phony edge without inputs stands for a file that may be missing: dirty, but with no work.
  const bool has_work = state.dirty && !(graph_.IsPhony(edge) && Inputs(edge).size() == 0);
  if (!state.judged_before) state.complete = !frame.waits && !has_work;
  state.judged_before = true;
  state.visit = Visit::kDone;
}

// What an edge read when it last ran says little once it is out of date: two modules may have
// swapped which imports which. If the cycle back to `first` has such a link, this drops the link.
Result<bool> Scanner::Untangle(EdgeId first) {
  for (size_t depth = stack_.size(); depth-- > 0;) {
    Frame& frame = stack_[depth];
    const EdgeInputs inputs = Inputs(frame.edge);
    if (frame.prepared && inputs.IsDiscovered(frame.next_input)) {
      ASSIGN_OR_RETURN(const bool is_stale, IsKnownDirty(frame));
      if (is_stale) {
        std::vector<uint32_t> kept;
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (inputs.IsDiscovered(i) && i != frame.next_input) kept.push_back(Index(inputs[i]));
        }
        SetDiscovered(frame.edge, kept);
        edges_[frame.edge].deps_unknown = frame.dirty = true;
        for (; stack_.size() > depth + 1; stack_.pop_back()) {
          edges_[stack_.back().edge].visit = Visit::kNotYet;
        }
        return true;
      }
    }
    if (frame.edge == first) break;
  }
  return false;
}

// By the inputs that were scanned so far, and the sources among the rest.
Result<bool> Scanner::IsKnownDirty(const Frame& frame) {
  if (frame.dirty || edges_[frame.edge].dirty || IsForced(frame.edge)) return true;
  const EdgeInputs inputs = Inputs(frame.edge);
  Timestamp newest = frame.newest_input;
  for (size_t i = frame.next_input; i < inputs.dirtying_count(); ++i) {
    if (graph_.Producer(inputs[i]) != kNone<EdgeId>) continue;
    RETURN_IF_ERROR(Examine(inputs[i]));
    if (!nodes_[inputs[i]].exists) return true;
    newest = std::max(newest, Mtime(inputs[i]));
  }
  return AreOutputsDirty(frame.edge, newest);
}

Error Scanner::CycleThrough(NodeId node) const {
  const EdgeId edge = graph_.Producer(node);
  auto frame =
      std::find_if(stack_.begin(), stack_.end(), [edge](const Frame& f) { return f.edge == edge; });
  const LinkCounts counts = graph_.LinksOf(edge).counts();
  const bool is_phony_self_reference = frame + 1 == stack_.end() && graph_.IsPhony(edge) &&
                                       counts.explicit_outputs == 1 &&
                                       counts.implicit_outputs + counts.implicit_inputs == 0;
  std::string message = Concat("dependency cycle: ", graph_.Path(node), " -> ");
  while (++frame != stack_.end()) message += Concat(graph_.Path(frame->via), " -> ");
  message += graph_.Path(node);
  if (is_phony_self_reference) message += " [-w phonycycle=err]";
  return {message};
}

// Reading the disk.

Result<> Scanner::Examine(NodeId node) {
  NodeState& state = nodes_[node];
  if (state.examined) return {};
  state.mtime = prefetched_.Has(node) ? prefetched_[node] : kUnknownMtime;
  if (state.mtime == kUnknownMtime) {
    ASSIGN_OR_RETURN(state.mtime, workspace_.directory().Mtime(graph_.Path(node)));
  }
  state.examined = true;
  state.exists = state.mtime != 0;
  return {};
}

Result<> Scanner::LoadDyndep(NodeId file) {
  RETURN_IF_ERROR(LoadDyndepFile(workspace_.directory(), graph_, file));
  TrackNewNodes();
  for (const EdgeId edge : graph_.EdgesBoundTo(file)) {
    // What was taken for a source may now have an edge.
    for (const NodeId output : graph_.Outputs(edge)) settled_[output] = kUnknownMtime;
    const size_t declared = graph_.tables().LinksOf(graph_.tables().edges[edge]).Outputs().size();
    for (const NodeId output : graph_.Outputs(edge).subspan(declared)) {
      if (nodes_[output].examined) former_sources_.push_back(output);
    }
  }
  return {};
}

bool Scanner::MistookAnOutput() const {
  return std::any_of(former_sources_.begin(), former_sources_.end(),
                     [this](NodeId node) { return !IsComplete(graph_.Producer(node)); });
}

void Scanner::StartOver() {
  nodes_ = {};
  edges_ = {graph_.edge_count(), {}};
  settled_ = {};
  former_sources_.clear();
  discovery_order_.clear();
  explanations_.clear();
}

bool Scanner::LoadLoggedDeps(EdgeId edge) {
  const NodeId output = graph_.Outputs(edge).front();
  const std::optional<DepsRecord> record = workspace_.deps_log().Find(output);
  if (!record) {
    Explain(output, "deps for '", graph_.Path(output), "' are missing");
    return false;
  }
  if (Mtime(output) > record->mtime) {
    Explain(output, "stored deps info out of date for '", graph_.Path(output), "' (", record->mtime,
            " vs ", Mtime(output), ')');
    return false;
  }
  edges_[edge].discovered = record->inputs;
  return true;
}

Result<bool> Scanner::LoadDepfile(EdgeId edge) {
  const std::span<const NodeId> outputs = graph_.Outputs(edge);
  ASSIGN_OR_RETURN(const std::string path, graph_.Evaluate(edge, Key::kDepfile));
  const Result<std::optional<FileContents>> file = workspace_.directory().Read(path);
  if (!file.ok()) return Error{Concat("loading '", path, "': ", file.error().message)};
  const std::optional<FileContents>& contents = *file;
  if (!contents || contents->text().empty()) {
    Explain(outputs.front(), "depfile '", path, "' is missing");
    return false;
  }
  const Result<Depfile> depfile = ParseDepfile(contents->text());
  if (!depfile.ok()) return Error{Concat(path, ": ", depfile.error().message)};
  if (depfile->targets.empty()) return Error{path + ": no outputs declared"};

  const std::string first_target = CanonicalPath(depfile->targets.front());
  if (first_target != graph_.Path(outputs.front())) {
    Explain(outputs.front(), "expected depfile '", path, "' to mention '",
            graph_.Path(outputs.front()), "', got '", first_target, '\'');
    return false;
  }
  for (const std::string& target : std::span(depfile->targets).subspan(1)) {
    if (std::find(outputs.begin(), outputs.end(), graph_.Find(target)) == outputs.end()) {
      return Error{Concat(path, ": depfile mentions '", target,
                          "' as an output, but no such output was declared")};
    }
  }
  std::vector<uint32_t> ids;
  std::string buffer;
  for (const std::string& prerequisite : depfile->prerequisites) {
    ids.push_back(Index(graph_.Intern(CanonicalPath(prerequisite, buffer))));
  }
  TrackNewNodes();
  SetDiscovered(edge, ids);
  return true;
}

void Scanner::SetDiscovered(EdgeId edge, const std::vector<uint32_t>& nodes) {
  while (identity_.size() < graph_.node_count()) identity_.Add(NodeId(identity_.size()));
  edges_[edge].discovered = DepList(depfile_ids_.Copy(nodes), identity_);
}

// Judging the outputs of an edge whose inputs are clean.

bool Scanner::Reprieve(EdgeId edge) {
  EdgeState& state = edges_[edge];
  if (state.deps_unknown || IsForced(edge)) return false;
  Timestamp newest = kUnknownMtime;
  Inputs(edge).SkipDirtying(0, [&](NodeId input) {
    newest = std::max(newest, Mtime(input));
    return true;
  });
  state.dirty = AreOutputsDirty(edge, newest);
  return !state.dirty;
}

bool Scanner::AreOutputsDirty(EdgeId edge, Timestamp newest_input) {
  const std::span<const NodeId> outputs = graph_.Outputs(edge);
  return std::any_of(outputs.begin(), outputs.end(), [&](NodeId output) {
    return graph_.IsPhony(edge) ? IsPhonyOutputDirty(edge, output, newest_input)
                                : IsOutputDirty(edge, output, newest_input);
  });
}

bool Scanner::IsPhonyOutputDirty(EdgeId edge, NodeId output, Timestamp newest_input) {
  NodeState& node = nodes_[output];
  if (node.exists) return false;
  node.mtime = std::max(node.mtime, newest_input);  // So that changes pass through an alias.
  return Inputs(edge).size() == 0;
}

bool Scanner::IsOutputDirty(EdgeId edge, NodeId output, Timestamp newest_input) {
  const std::string_view path = graph_.Path(output);
  const auto dirty_because = [&](const auto&... pieces) {
    Explain(output, pieces...);
    return true;
  };
  const auto dirty_because_older = [&](std::string_view what, Timestamp mtime) {
    return !explain_ || dirty_because(what, path, " older than most recent input ",
                                      InputWithMtime(edge, newest_input), " (", mtime, " vs ",
                                      newest_input, ')');
  };
  const NodeState& node = nodes_[output];
  if (!node.exists) return dirty_because("output ", path, " doesn't exist");
  const LogEntry* const entry = workspace_.build_log().Find(path);
  // A restat edge may rightly have left its output alone; the log says when it last ran.
  if (node.mtime < newest_input && !(entry != nullptr && graph_.IsRestat(edge))) {
    return dirty_because_older("output ", node.mtime);
  }
  if (entry == nullptr) {
    return !graph_.IsGenerator(edge) && dirty_because("command line not found in log for ", path);
  }
  if (entry->command_hash != graph_.CommandHash(edge) && !graph_.IsGenerator(edge)) {
    return dirty_because("command line changed for ", path);
  }
  return entry->mtime < newest_input && dirty_because_older("recorded mtime of ", entry->mtime);
}

std::string_view Scanner::InputWithMtime(EdgeId edge, Timestamp mtime) const {
  const EdgeInputs inputs = Inputs(edge);
  return graph_.Path(
      inputs[inputs.SkipDirtying(0, [&](NodeId input) { return Mtime(input) != mtime; })]);
}

}  // namespace headroom
