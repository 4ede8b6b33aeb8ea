#include "table.h"

const unsigned char kPart0[] = {BITS_17(0)};
