#include "platform/address_space.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <array>

#include "base/text.h"
#include "platform/directory.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

// Of VmFlags. Any other, such as a later kernel's, makes a mapping special.
constexpr std::string_view kPlainFlags = "rd wr mr mw me ac nr sd hg nh mg dd gd rr sr dc";

Fd OpenOfProcess(pid_t thread, std::string_view name) {
  return Fd(::open(Concat("/proc/", thread, '/', name).c_str(), O_RDONLY | O_CLOEXEC));
}

bool IsAsynchronous(std::string_view name) {
  return Contains(name, "[io_uring]") || Contains(name, "[aio]") || Contains(name, "[userfaultfd]");
}

bool Transfer(decltype(::process_vm_readv)* call, pid_t thread,
              std::span<const AddressRange> ranges, void* bytes) {
  std::vector<iovec> remote;
  iovec local{bytes, 0};
  for (const AddressRange& range : ranges) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address.
    remote.push_back({reinterpret_cast<void*>(range.start), static_cast<size_t>(range.size())});
    local.iov_len += range.size();
  }
  return call(thread, &local, 1, remote.data(), remote.size(), 0) ==
         static_cast<ssize_t>(local.iov_len);
}

}  // namespace

uint64_t PageSize() {
  static const uint64_t size = ::getpagesize();
  return size;
}

AddressRange PagesOf(uint64_t start, uint64_t size) {
  return {start & -PageSize(), (start + size + PageSize() - 1) & -PageSize()};
}

void AddPage(uint64_t start, std::vector<AddressRange>& runs) {
  if (runs.empty() || runs.back().end != start) runs.push_back({start, start});
  runs.back().end += PageSize();
}

bool Mapping::IsWorthMoving() const {
  return protection == (PROT_READ | PROT_WRITE) && !is_shared && is_plain && anonymous > Bytes() &&
         range.bytes() < 1_GiB + anonymous * 1000;
}

void ParseMappingLine(std::string_view line, std::vector<Mapping>& mappings) {
  std::string_view first = TakeWord(line);
  if (first.ends_with(':')) {
    if (mappings.empty()) return;
    Mapping& mapping = mappings.back();
    if (first == "Anonymous:") {
      mapping.anonymous =
          Bytes(std::min<int64_t>(TakeNumber(line).value_or(0), INT64_MAX >> 16) << 10);
    } else if (first == "ProtectionKey:") {
      mapping.is_plain &= TakeNumber(line) == 0;
    } else if (first == "VmFlags:") {
      for (const std::string_view flag : Split(line, " ")) {
        mapping.is_plain &= Contains(kPlainFlags, flag);
        mapping.is_unforked |= flag == "dc";
        mapping.invites_writers |= mapping.has_file && (flag == "io" || flag == "pf");
      }
    }
    return;
  }
  const std::optional<uint64_t> start = ParseInteger<uint64_t>(TakeUntil(first, '-'), 16);
  const std::optional<uint64_t> end = ParseInteger<uint64_t>(first, 16);
  const std::string_view rights = TakeWord(line);
  if (!start || !end || rights.size() != 4) return;
  TakeWord(line);  // The offset.
  const bool has_file = TakeWord(line) != "00:00";
  TakeWord(line);  // The inode.
  const std::string_view name = Trim(line);
  mappings.push_back({.range = {*start, *end},
                      .protection = (rights[0] == 'r' ? PROT_READ : 0) |
                                    (rights[1] == 'w' ? PROT_WRITE : 0) |
                                    (rights[2] == 'x' ? PROT_EXEC : 0),
                      .is_shared = rights[3] == 's',
                      .has_file = has_file,
                      .is_heap = name == "[heap]",
                      .is_stack = name == "[stack]",
                      .is_vdso = name == "[vdso]",
                      .invites_writers = IsAsynchronous(name)});
}

std::vector<Mapping> AddressSpace::Mappings(bool with_details) const {
  const Fd file = OpenOfProcess(thread_, with_details ? "smaps" : "maps");
  std::vector<Mapping> mappings;
  std::string text;  // In pieces, since the whole can be tens of megabytes.
  std::array<char, 16384> piece{};
  for (ssize_t size = 0; (size = ::read(file.get(), piece.data(), piece.size())) != 0;) {
    if (size < 0) return {};
    text.append(piece.data(), size);
    const size_t whole = text.rfind('\n') + 1;
    for (std::string_view lines(text.data(), whole); !lines.empty();) {
      ParseMappingLine(TakeUntil(lines, '\n'), mappings);
    }
    text.erase(0, whole);
  }
  return mappings;
}

std::vector<PageState> AddressSpace::States(AddressRange range) {
  constexpr uint64_t kPresent = 1ULL << 63, kSwapped = 1ULL << 62, kOfFile = 1ULL << 61;
  constexpr uint64_t kExclusive = 1ULL << 56;
  if (!page_map_.valid()) page_map_ = OpenOfProcess(thread_, "pagemap");
  std::vector<uint64_t> entries(range.size() / PageSize());
  const auto size = static_cast<ssize_t>(entries.size() * sizeof(uint64_t));
  const auto offset = static_cast<off_t>(range.start / PageSize() * sizeof(uint64_t));
  if (::pread(page_map_.get(), entries.data(), size, offset) != size) return {};
  std::vector<PageState> states;
  states.reserve(entries.size());
  for (const uint64_t entry : entries) {
    const bool is_own = (entry & (kPresent | kOfFile | kExclusive)) == (kPresent | kExclusive);
    const bool exists = (entry & (kPresent | kSwapped)) != 0;
    states.push_back(is_own ? PageState::kOwn : exists ? PageState::kOther : PageState::kAbsent);
  }
  return states;
}

Result<> AddressSpace::CheckMovable(std::span<const Mapping> mappings) const {
  const std::string status = KernelFile(Concat("/proc/", thread_, "/status")).ReadAll();
  const std::string ours = KernelFile("/proc/self/status").ReadAll();
  for (const char* key : {"Seccomp:", "Seccomp_filters:"}) {
    if (FindNumber(status, key) > FindNumber(ours, key)) {
      return Error{"it has a seccomp filter of its own"};
    }
  }
  bool has_writers =
      FindNumber(status, "VmPin:") > 0 || std::ranges::any_of(mappings, &Mapping::invites_writers);
  ASSIGN_OR_RETURN(const Directory descriptors, Directory::Open(Concat("/proc/", thread_, "/fd")));
  for (const std::string& name : descriptors.List()) {
    std::array<char, 64> target{};
    has_writers |= ::readlinkat(descriptors.fd(), name.c_str(), target.data(), 63) > 0 &&
                   IsAsynchronous(target.data());
  }
  if (has_writers) return Error{"a device or asynchronous I/O may be using its memory"};
  return {};
}

bool AddressSpace::Read(std::span<const AddressRange> ranges, void* bytes) const {
  return Transfer(::process_vm_readv, thread_, ranges, bytes);
}

bool AddressSpace::Write(std::span<const AddressRange> ranges, const void* bytes) const {
  return Transfer(::process_vm_writev, thread_, ranges, const_cast<void*>(bytes));
}

}  // namespace headroom
