#include <stdexcept>
#include <string>

struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

extern "C" long mix(long value);

// In both C++ files, so the linker has to choose one copy.
__attribute__((noinline)) inline bool is_digit(char letter) {
  if (letter == '_') throw SyntaxError("a separator");
  return letter >= '0' && letter <= '9';
}

long evaluate(const std::string &text);
