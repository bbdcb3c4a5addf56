#include "calculator.h"

// main.cc has a static function of the same name.
__attribute__((noinline)) static long next(const char *&at) {
  if (!is_digit(*at)) throw SyntaxError(std::string("unexpected ") + *at);
  long value = 0;
  while (is_digit(*at)) value = 10 * value + *at++ - '0';
  return value;
}

long evaluate(const std::string &text) {
  const char *at = text.c_str();
  long value = next(at);
  while (*at) {
    const char operation = *at++;
    const long operand = next(at);
    switch (operation) {
      case '+': value += operand; break;
      case ',': value = mix(value) ^ operand; break;
      case '-': value -= operand; break;
      case '*': value = value * operand % 1000003; break;
      case '/':
        if (!operand) throw std::domain_error("division by zero");
        value /= operand;
        break;
      default: throw SyntaxError("no such operation");
    }
  }
  return value;
}
