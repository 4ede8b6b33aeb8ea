#include "ninja/build/child.h"

#include <csignal>

#include "base/text.h"

namespace headroom {
namespace {

// Of a command that prints without end, this much of the start and of the end is kept.
constexpr size_t kKeptOutput = size_t{16} << 20;

}  // namespace

Child::~Child() {
  if (tree_) meter_->Forget(*tree_);
  process_.Release();
}

int Child::Spawn(const SpawnOptions& options) {
  console_ = options.console;
  spawned_at_ = std::time(nullptr);
  const int error = process_.Spawn(command_, options);
  if (error == 0 && meter_ != nullptr) tree_ = meter_->Watch(process_.pid(), !console_);
  return error;
}

void Child::ReadOutput() {
  process_.ReadOutput(output_);
  if (output_.size() < 3 * kKeptOutput) return;
  const size_t excess = output_.size() - 2 * kKeptOutput;
  output_.erase(kKeptOutput, excess);
  omitted_bytes_ += excess;
}

std::string Child::TakeOutput() {
  if (omitted_bytes_ > 0) {
    output_.insert(kKeptOutput, Concat("\nninja: ", omitted_bytes_, " bytes of output omitted\n"));
  }
  return std::move(output_);
}

void Child::Signal(int signal) {
  if (console_) return;
  if (tree_) return meter_->Signal(*tree_, signal);
  // Unwatched jobs are signalled only before they are reaped, while the number is surely theirs.
  ::kill(-process_.pid(), signal);
}

void Child::End(Seconds deadline) {
  deadline_ = deadline;
  pids_when_ended_ = meter_->Pids(tree());
  // SIGTERM lets compilers remove their temporary files, but a stopped process cannot act on it.
  Signal(SIGTERM);
  Signal(SIGCONT);
}

bool Child::IsGone(Seconds now, bool hurry) {
  if (hurry || now >= deadline_) Signal(SIGKILL);
  if (meter_->AnyAlive(tree())) return false;
  // A server that the job started may hold the pipe for good.
  if (meter_->available()) process_.CloseOutput();
  return process_.TryReap().has_value();
}

}  // namespace headroom
