#define REACH 40
