#pragma once

#include <chrono>

namespace headroom {

using Seconds = std::chrono::duration<double>;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

}  // namespace headroom
