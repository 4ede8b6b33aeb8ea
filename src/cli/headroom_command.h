// The program when it is called `headroom`, or is being the hook's shim.
#pragma once

namespace headroom {

// Returns only if it is called by another name.
void RunIfCalledHeadroom(int argc, char** argv);

}  // namespace headroom
