void straight(int *y, const int *x) { y[0] = x[0] ^ x[1]; }
