// Builds with Headroom as a library, and prints a line for each event.
//
//   embed DIRECTORY BUDGET_MIB [TARGET...]
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "engine/headroom.h"

namespace {

class EventPrinter : public headroom::BuildListener {
 public:
  void OnMessage(Severity /*severity*/, std::string_view text) override {
    std::cerr << text << '\n';
  }

  void OnJobStarted(const headroom::JobInfo& job,
                    const headroom::BuildProgress& /*progress*/) override {
    std::cout << "started " << job.outputs.front() << '\n';
  }

  void OnJobFinished(const headroom::JobInfo& job, const headroom::JobResult& result,
                     const headroom::BuildProgress& /*progress*/) override {
    std::cout << (result.code == 0 ? "finished " : "failed ") << job.outputs.front() << '\n'
              << result.output;
  }

  void OnEvicted(const headroom::Setback& setback) override {
    std::cout << "evicted " << setback.output << '\n';
  }

  void OnRetried(const headroom::Setback& setback) override {
    std::cout << "retried " << setback.output << '\n';
  }
};

// The library handles no signals, so Ctrl-C is for the host to pass on.
std::atomic<headroom::Builder*> current_builder;  // NOLINT: a handler can reach nothing else.

void CancelBuild(int signal) { current_builder.load()->Cancel(signal); }

}  // namespace

int main(int argc, char** argv) {
  const int budget_mib = argc >= 3 ? std::atoi(argv[2]) : 0;
  if (budget_mib <= 0) {
    std::cerr << "usage: embed DIRECTORY BUDGET_MIB [TARGET...]\n";
    return 2;
  }
  headroom::BuildOptions options;
  options.directory = argv[1];
  options.memory.budget.bytes = int64_t{budget_mib} << 20;

  std::cout << std::unitbuf;
  EventPrinter printer;
  headroom::Builder builder(options, printer);
  current_builder = &builder;
  std::signal(SIGINT, CancelBuild);
  const headroom::BuildResult result = builder.Build({argv + 3, argv + argc});
  std::signal(SIGINT, SIG_DFL);

  if (result.exit_code != 0) std::cerr << result.message << '\n';
  return result.exit_code;
}
