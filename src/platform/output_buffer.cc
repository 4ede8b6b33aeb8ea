#include "platform/output_buffer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <utility>

#include "base/text.h"

namespace headroom {
namespace {

constexpr size_t kOutputBlock = size_t{256} << 10;
constexpr size_t kKeptBlocks = 64;  // At either end.

Fd OpenFileOnDisk(int directory) {
  constexpr int kTmpfsMagic = 0x01021994;  // A file there is memory by another name.
  for (const char* const path : {".", "/var/tmp"}) {
    Fd file(::openat(directory, path, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
    struct statfs system {};
    if (::fstatfs(file.get(), &system) == 0 && system.f_type != kTmpfsMagic) return file;
  }
  return Fd();
}

bool WriteBlock(const Fd& file, const std::string& text, size_t offset) {
  rlimit limit{};  // To write beyond `ulimit -f` is fatal.
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || offset + text.size() > limit.rlim_cur) return false;
  const auto start = static_cast<off_t>(offset);
  if (::pwrite(file.get(), text.data(), text.size(), start) != std::ssize(text)) return false;
  // The kernel cannot take the pages back until they are written out.
  ::sync_file_range(file.get(), start, std::ssize(text), SYNC_FILE_RANGE_WRITE);
  return true;
}

}  // namespace

void OutputBuffer::Append(std::string_view text) {
  while (!text.empty()) {
    const std::string_view part = text.substr(0, kOutputBlock - tail_.size());
    tail_ += part;
    text.remove_prefix(part.size());
    if (tail_.size() == kOutputBlock) FinishBlock();
  }
}

void OutputBuffer::FinishBlock() {
  // After its first blocks the file is a ring.
  size_t place = blocks_.size() + omitted_blocks_;
  if (place >= kKeptBlocks) place = kKeptBlocks + (place - kKeptBlocks) % (2 * kKeptBlocks);
  Block& block = blocks_.emplace_back(Block{.offset = place * kOutputBlock});
  if (!file_.valid()) file_ = OpenFileOnDisk(directory_);
  if (!WriteBlock(file_, tail_, block.offset)) block.text = tail_;
  tail_.clear();

  if (omitted_blocks_ == 0 && blocks_.size() < 3 * kKeptBlocks) return;
  omitted_blocks_ += blocks_.size() - 2 * kKeptBlocks;
  blocks_.erase(blocks_.begin() + kKeptBlocks, blocks_.end() - kKeptBlocks);
}

std::string OutputBuffer::Take() {
  OutputBuffer taken = std::exchange(*this, OutputBuffer(directory_));
  if (taken.blocks_.empty()) return std::move(taken.tail_);
  std::string text;
  text.reserve((taken.blocks_.size() + 2) * kOutputBlock);
  const auto omit = [&text](size_t blocks) {
    if (blocks > 0) {
      text += Concat("\nninja: ", blocks * kOutputBlock, " bytes of output omitted\n");
    }
  };
  for (size_t i = 0; i < taken.blocks_.size(); ++i) {
    if (i == kKeptBlocks) omit(taken.omitted_blocks_);
    Block block = std::move(taken.blocks_[i]);
    if (block.text.empty()) {
      block.text.resize(kOutputBlock);
      if (::pread(taken.file_.get(), block.text.data(), kOutputBlock,
                  static_cast<off_t>(block.offset)) != std::ssize(block.text)) {
        omit(1);
        continue;
      }
    }
    text += block.text;
  }
  text += taken.tail_;
  return text;
}

}  // namespace headroom
