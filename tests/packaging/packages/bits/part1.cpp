#include "table.h"

const unsigned char kPart1[] = {BITS_17(1)};
