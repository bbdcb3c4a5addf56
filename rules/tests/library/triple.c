#include <factor.h>

int triple(int x) { return FACTOR * x + OFFSET; }
