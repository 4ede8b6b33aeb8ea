// A stand-in for a compiler, whose use of memory and time is whatever the test asks for.
//
//   hog [OPTION]... -o OUTPUT
//
//   --size MIB      grow to this much private memory (default 0)
//   --rate MIB      at this much a second (default: at once)
//   --delay S       wait before growing
//   --after FILE    and then until FILE exists
//   --curve T:MIB,...  or else follow straight lines through these points, up and down
//   --mark FILE     create FILE on reaching full size
//   --hold S        stay at full size this long
//   --until FILE    and then until FILE exists
//   --burn          spin instead of sleeping
//   --text FILE     keep reading FILE through a mapping, as a compiler runs its own code
//   --partial       write half of OUTPUT at the start
//   --log FILE      append "EVENT OUTPUT PID SECONDS" for start, grown, end and term
//   --linger S      take this long to act on SIGTERM
//   --exit N        end with this status, leaving OUTPUT unfinished
//
// Time counts in steps that were really taken, so a hog that is stopped or stalled loses that time,
// as a compiler would. Other arguments are ignored, which lets a command look like a compiler's.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kPage = 4096;
constexpr double kMostLateness = 0.005;

volatile std::sig_atomic_t terminated = 0;  // NOLINT: a signal handler can reach nothing else.

double Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

void Sleep(double seconds) { usleep(static_cast<useconds_t>(seconds * 1e6)); }

[[noreturn]] void Die(const char* what) {
  std::perror(what);
  std::exit(1);
}

class Hog {
 public:
  explicit Hog(char** arguments) : arguments_(arguments) {}

  int Run() {
    struct sigaction action {};
    action.sa_handler = [](int) { terminated = 1; };
    sigaction(SIGTERM, &action, nullptr);
    Log("start");
    if (Find("--partial") != nullptr) Write(output_, "partial\n");
    MapText();

    Pass(Number("--delay"));
    Await(Text("--after"));
    Grow(static_cast<size_t>(Number("--size") * kMiB), Number("--rate") * kMiB);
    Follow(Text("--curve"));
    Log("grown");
    Write(Text("--mark"), "");
    Pass(Number("--hold"));
    Await(Text("--until"));

    const int status = static_cast<int>(Number("--exit"));
    if (status == 0) Write(output_, "complete\n");
    Log("end");
    return status;
  }

 private:
  char** Find(const char* option) const {
    for (char** argument = arguments_; *argument != nullptr; ++argument) {
      if (std::strcmp(*argument, option) == 0) return argument;
    }
    return nullptr;
  }

  const char* Text(const char* option) const {
    char** const found = Find(option);
    return found != nullptr ? found[1] : nullptr;
  }

  double Number(const char* option) const {
    const char* const text = Text(option);
    return text != nullptr ? std::strtod(text, nullptr) : 0;
  }

  void Log(const char* event) const {
    const char* const path = Text("--log");
    if (path == nullptr) return;
    const int log = open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
    if (log < 0) Die(path);
    dprintf(log, "%s %s %d %.4f\n", event, output_ != nullptr ? output_ : "-", getpid(), Now());
    close(log);
  }

  static void Write(const char* path, const char* content) {
    if (path == nullptr) return;
    FILE* const file = std::fopen(path, "w");
    if (file == nullptr || std::fputs(content, file) < 0 || std::fclose(file) != 0) Die(path);
  }

  void MapText() {
    const char* const path = Text("--text");
    if (path == nullptr) return;
    const int file = open(path, O_RDONLY);
    if (file < 0) Die(path);
    text_size_ = static_cast<size_t>(lseek(file, 0, SEEK_END));
    void* const text = mmap(nullptr, text_size_, PROT_READ, MAP_SHARED, file, 0);
    if (text == MAP_FAILED) Die(path);
    text_ = static_cast<const char*>(text);
    close(file);
  }

  // Code is not run in order, so reading ahead must not help.
  void ReadText() {
    constexpr size_t kPrime = 1009;
    const size_t pages = text_size_ / kPage;
    for (size_t i = 0; i < pages / 8 && terminated == 0; ++i) {
      text_page_ = (text_page_ + kPrime) % pages;
      sum_ += text_[text_page_ * kPage];
    }
  }

  // Does up to `seconds` of work, and returns how much.
  double Step(double seconds) {
    ReadText();
    const double start = Now();
    if (!burn_ && terminated == 0) Sleep(seconds);
    while (burn_ && terminated == 0 && Now() < start + seconds) continue;
    if (terminated != 0) {
      std::signal(SIGTERM, SIG_IGN);
      Sleep(Number("--linger"));
      Log("term");
      std::signal(SIGTERM, SIG_DFL);
      std::raise(SIGTERM);
    }
    return std::min(Now() - start, seconds + kMostLateness);
  }

  void Pass(double seconds) {
    while (seconds > 0) seconds -= Step(std::min(seconds, 0.025));
  }

  void Await(const char* path) {
    while (path != nullptr && access(path, F_OK) != 0) Step(0.02);
  }

  void Grow(size_t size, double rate) {
    if (size == 0) return;
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) Die("virtual memory exhausted");
    volatile char* const bytes = static_cast<char*>(memory);
    // Touching pages is work too. A step never makes up for lost time, so `rate` is a ceiling.
    constexpr double kStep = 0.005;
    const size_t stride = rate > 0 ? std::max(kPage, static_cast<size_t>(rate * kStep)) : 8 * kMiB;
    for (size_t grown = 0; grown < size;) {
      const double start = Now();
      for (const size_t end = std::min(size, grown + stride); grown < end; grown += kPage) {
        bytes[grown] = 1;
      }
      Step(rate > 0 ? std::max(0.0, start + kStep - Now()) : 0);
    }
  }

  void Follow(const char* curve) {
    if (curve == nullptr) return;
    constexpr size_t kMost = 4096 * kMiB;
    void* const memory = mmap(nullptr, kMost, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) Die("virtual memory exhausted");
    char* const bytes = static_cast<char*>(memory);
    size_t held = 0;
    double time = 0;
    for (char* rest = const_cast<char*>(curve); *rest != '\0'; rest += *rest == ',' ? 1 : 0) {
      const double due = std::strtod(rest, &rest);
      const double size = std::strtod(rest + 1, &rest) * kMiB;
      const double from = time;
      const auto had = static_cast<double>(held);
      while (time < due) {
        const double start = Now();
        const double step = std::min(due - time, 0.01);
        const double way = (time + step - from) / (due - from);
        const size_t wanted = static_cast<size_t>(had + (size - had) * way) / kPage * kPage;
        if (wanted < held) madvise(bytes + wanted, held - wanted, MADV_DONTNEED);
        for (held = std::min(held, wanted); held < wanted; held += kPage) bytes[held] = 1;
        Step(std::max(0.0, start + step - Now()));
        time += std::clamp(Now() - start, step, step + kMostLateness);
      }
    }
  }

  char** arguments_;
  const char* output_ = Text("-o");
  bool burn_ = Find("--burn") != nullptr;
  const volatile char* text_ = nullptr;
  size_t text_size_ = 0;
  size_t text_page_ = 0;
  unsigned sum_ = 0;
};

}  // namespace

int main(int /*count*/, char** arguments) { return Hog(arguments + 1).Run(); }
