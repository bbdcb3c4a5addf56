#define INSIDE(i, n) ((i) < (n))
