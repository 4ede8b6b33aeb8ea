#include "base/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/text.h"

namespace headroom {
namespace {

// The Levenshtein distance, or `limit` if it is at least that.
size_t EditDistance(std::string_view a, std::string_view b, size_t limit) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) >= limit) return limit;
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
    if (*std::min_element(row.begin(), row.end()) >= limit) return limit;
  }
  return row.back();
}

}  // namespace

SpellChecker::SpellChecker(std::string_view word,
                           std::initializer_list<std::string_view> candidates)
    : word_(word) {
  for (const std::string_view candidate : candidates) Consider(candidate);
}

void SpellChecker::Consider(std::string_view candidate) {
  const size_t distance = EditDistance(word_, candidate, best_distance_);
  if (distance >= best_distance_) return;
  best_ = candidate;
  best_distance_ = distance;
}

std::string SpellChecker::Hint(size_t most_edits) const {
  return best_distance_ > std::min(most_edits, kMaxEdits) ? ""
                                                          : Concat(", did you mean '", best_, "'?");
}

}  // namespace headroom
