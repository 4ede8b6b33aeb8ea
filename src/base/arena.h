#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace headroom {

// Keeps copies of short arrays, at addresses that last as long as it does.
template <class T>
class Arena {
 public:
  std::span<const T> Copy(std::span<const T> items) {
    if (items.size() > free_.size()) {
      const size_t size = std::max(items.size(), kBlockBytes / sizeof(T));
      blocks_.push_back(std::make_unique_for_overwrite<T[]>(size));
      free_ = {blocks_.back().get(), size};
    }
    const std::span<T> copy = free_.first(items.size());
    free_ = free_.subspan(items.size());
    std::copy(items.begin(), items.end(), copy.begin());
    return copy;
  }

 private:
  static constexpr size_t kBlockBytes = size_t{64} << 10;

  std::vector<std::unique_ptr<T[]>> blocks_;
  std::span<T> free_;
};

inline std::string_view CopyText(Arena<char>& arena, std::string_view text) {
  return {arena.Copy(text).data(), text.size()};
}

}  // namespace headroom
