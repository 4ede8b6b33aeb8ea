// `headroom doctor`: what a build would find here.
#pragma once

#include <string>

#include "base/result.h"
#include "engine/memory_events.h"

namespace headroom {

struct Diagnosis {
  bool governed = false;  // A build that is started here would be kept within memory.
  std::string text;
  std::string json;
};

Result<Diagnosis> Diagnose(const MemorySettings& settings);

}  // namespace headroom
