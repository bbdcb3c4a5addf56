// Decodes the 32-bit LEB128 varint at each of `starts`, as a parser does once it has indexed a message's fields.
// One that is cut off, or has more than five bytes, gets the length 0 and the value 0.
#include <stdint.h>
#include <string.h>

enum { MOST_BYTES = 5 };

// Near the end of the message, where a whole word cannot be loaded.
__attribute__((noinline)) static int decode_carefully(const uint8_t *bytes, int32_t left, uint32_t *value) {
  uint32_t sum = 0;
  for (int i = 0; i < left && i < MOST_BYTES; i++) {
    sum += (uint32_t)bytes[i] << 7 * i;
    if (bytes[i] < 0x80) return *value = sum, i + 1;
    sum -= 0x80u << 7 * i;
  }
  return *value = 0, 0;
}

// The first clear top bit in the word gives the length, and the groups of seven bits are packed with no loop.
static int decode_word(const uint8_t *bytes, uint32_t *value) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  const uint64_t stops = ~word & 0x8080808080;
  if (!stops) return *value = 0, 0;
  word &= (stops ^ (stops - 1)) & 0x7f7f7f7f7f;
  word = (word & 0x007f007f007f) | (word & 0x7f007f00) >> 1;
  *value = (word & 0x3fff) | (word >> 2 & 0xfffc000) | word >> 32 << 28;
  return __builtin_ctzll(stops) / 8 + 1;
}

void decode_varints(uint32_t *restrict values, uint8_t *restrict lengths, const uint8_t *restrict message,
                    const int32_t *restrict starts, int32_t size, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    const uint8_t *bytes = message + starts[i];
    const int32_t left = size - starts[i];
    if (bytes[0] < 0x80) {
      values[i] = bytes[0];
      lengths[i] = 1;
    } else if (left < 8) {
      lengths[i] = decode_carefully(bytes, left, &values[i]);
    } else if (bytes[1] < 0x80) {
      values[i] = bytes[0] - 0x80 + (bytes[1] << 7);
      lengths[i] = 2;
    } else {
      lengths[i] = decode_word(bytes, &values[i]);
    }
  }
}
