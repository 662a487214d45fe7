#include "record/visible_devices.h"

#include "base/numbers.h"

int64_t place_among_visible(const char *list, int64_t number, int64_t count, const char *uuid) {
    if (!list) return number;
    int64_t place = 0;
    for (Str rest = str(list); rest.length; place++) {
        Str entry = str_trim(str_take(&rest, ','));
        int64_t given = parse_integer(entry);
        bool is_uuid = str_starts_any(entry, "GPU- MIG-") && entry.length > strlen("GPU-");
        // The list ends at its first wrong entry.
        if (!is_uuid && (given < 0 || given >= count)) break;
        if (is_uuid ? entry.length <= strlen(uuid) && str_equal(entry, (Str){uuid, entry.length}) : given == number)
            return place;
    }
    return UNKNOWN;
}
