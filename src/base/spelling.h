#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace headroom {

// Picks the candidate that a mistyped word is nearest to, if any is within three edits.
// Of equals it keeps the first. The word and the candidates must outlive it.
class SpellChecker {
 public:
  explicit SpellChecker(std::string_view word,
                        std::initializer_list<std::string_view> candidates = {});

  void Consider(std::string_view candidate);

  // ", did you mean 'X'?", or nothing.
  std::string Hint(size_t most_edits = kMaxEdits) const;

 private:
  static constexpr size_t kMaxEdits = 3;

  std::string_view word_;
  std::string_view best_;
  size_t best_distance_ = kMaxEdits + 1;
};

}  // namespace headroom
