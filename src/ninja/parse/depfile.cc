#include "ninja/parse/depfile.h"

#include "base/hash.h"
#include "base/hash_index.h"
#include "ninja/parse/depfile_word.h"

namespace headroom {
namespace {

// Adds words to a list, once each.
class UniqueWords {
 public:
  explicit UniqueWords(std::vector<std::string>& words) : words_(words) {}

  bool Has(const std::string& word, uint64_t hash) const {
    return index_.Find(hash, [&](uint32_t i) { return words_[i] == word; }) != kNone<uint32_t>;
  }

  void Add(const std::string& word, uint64_t hash) {
    index_.Insert(hash, static_cast<uint32_t>(words_.size()));
    words_.push_back(word);
  }

 private:
  std::vector<std::string>& words_;
  HashIndex<uint32_t> index_;
};

}  // namespace

Result<Depfile> ParseDepfile(std::string_view text) {
  Depfile depfile;
  UniqueWords targets(depfile.targets);
  UniqueWords prerequisites(depfile.prerequisites);
  bool saw_word = false;
  bool saw_colon = false;
  bool after_colon = false;
  bool target_is_prerequisite = false;  // As in the empty rules that -MP writes.
  std::string word;
  for (const char* cursor = text.data(); cursor < text.data() + text.size();) {
    const bool ends_line = ReadDepfileWord(cursor, word);
    const bool is_prerequisite = after_colon;
    if (word.ends_with(':')) {
      word.pop_back();
      saw_colon = after_colon = true;
    }
    if (!word.empty()) {
      saw_word = true;
      const uint64_t hash = Hash(word);
      if (prerequisites.Has(word, hash)) {
        target_is_prerequisite |= !is_prerequisite;
      } else if (is_prerequisite) {
        if (target_is_prerequisite) return Error{"inputs may not also have inputs"};
        prerequisites.Add(word, hash);
      } else if (!targets.Has(word, hash)) {
        targets.Add(word, hash);
      }
    }
    if (ends_line) after_colon = target_is_prerequisite = false;
  }
  if (saw_word && !saw_colon) return Error{"expected ':' in depfile"};
  return depfile;
}

}  // namespace headroom
