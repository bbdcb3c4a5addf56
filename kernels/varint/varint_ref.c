#include <stdint.h>

void decode_varints_ref(uint32_t *values, uint8_t *lengths, const uint8_t *message, const int32_t *starts, int32_t size,
                        int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    uint32_t value = 0;
    values[i] = lengths[i] = 0;
    for (int n = 0; n < 5 && starts[i] + n < size; n++) {
      const uint8_t byte = message[starts[i] + n];
      value |= (uint32_t)(byte & 0x7f) << 7 * n;
      if (!(byte & 0x80)) {
        values[i] = value;
        lengths[i] = n + 1;
        break;
      }
    }
  }
}
