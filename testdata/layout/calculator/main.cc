// usage: calculator SEED COUNT. Evaluates random expressions, some of them wrong, and then the lines of its input.
#include <cstdio>
#include <cstdlib>

#include "calculator.h"

__attribute__((noinline)) static unsigned next(unsigned &state) { return (state = state * 1664525 + 1013904223) >> 16; }

int main(int, char **argv) {
  unsigned state = std::atoi(argv[1]);
  long total = 0, syntax_errors = 0, other_errors = 0;
  for (int left = std::atoi(argv[2]); left; left--) {
    std::string text = "1";
    while (next(state) % 8) text += "+-*/,"[next(state) % 5] + std::to_string(next(state) % 100);
    if (next(state) % 50 == 0) text += "?";
    try {
      total += evaluate(text);
    } catch (const SyntaxError &) {
      syntax_errors++;
    } catch (const std::exception &) {
      other_errors++;
    }
  }
  for (char line[100]; std::scanf("%99s", line) == 1;) total += is_digit(*line) ? evaluate(line) : 0;
  std::printf("%ld, %ld syntax errors, %ld others\n", total, syntax_errors, other_errors);
}
