#include "table.h"

const unsigned char kPart2[] = {BITS_17(1)};
