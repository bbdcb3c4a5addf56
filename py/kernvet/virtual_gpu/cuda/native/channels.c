// The one function of the runtime that returns a struct, which a trampoline cannot.
struct channels {
  int x, y, z, w, kind;
};

struct channels cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return (struct channels){x, y, z, w, kind}; }
