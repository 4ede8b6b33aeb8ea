// The program when it is called `headroom`.
#pragma once

namespace headroom {

// Returns only if it is called by another name.
void RunIfCalledHeadroom(int argc, char** argv);

}  // namespace headroom
