long mix(long value) {
  while (__builtin_expect(value % 7 != 0, 0)) value += value % 2 ? 3 : 10;
  return value;
}
