// smdebug ends each TFRecord with a constant in place of the checksum, and opens no record that has another footer.
// Everything else opens only records whose checksum holds. Ours satisfy both: their Event ends with a seal, a field
// that no reader knows, whose value is chosen to make the true checksum that constant.
#pragma once

#include "base/text.h"

#define CONSTANT_FOOTER UINT32_C(0x062DC0B3)

// Field 2047, of 32 bits.
#define SEAL_KEY "\xFD\x7F"
enum { SEAL_SIZE = 6 };

// Whether a constant footer is a true checksum. smdebug's own events end in text.
static inline bool is_sealed(Str event) {
    return event.length >= SEAL_SIZE && str_starts(str_skip(event, event.length - SEAL_SIZE), SEAL_KEY);
}
