#include <cstdint>
#include <cstdlib>

#include "base/text.h"
#include "ninja/store/journal.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using headroom::Concat;
  using headroom::ParseJournal;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  // Whatever is open can be struck out.
  std::string settled(text.substr(0, text.rfind('\n') + 1));
  for (const auto& [output, note] : ParseJournal(text)) {
    settled += Concat('-', note.run, ' ', output, '\n');
  }
  if (!ParseJournal(settled).empty()) std::abort();
  return 0;
}
