#include "read/nvidia_smi/fields.h"

#include "base/clock.h"
#include "read/csv.h"

#include <math.h>

#define MEBIBYTE 1048576.0
#define REASONS "clocks_event_reasons.active clocks_throttle_reasons.active"

static const SmiField fields[] = {
    {"utilization.gpu", "gpu_utilization", "percent", 1},
    {"utilization.memory", "gpu_memory_busy", "percent", 1},
    {"memory.used", "gpu_memory_used", "bytes", MEBIBYTE},
    {"memory.free", "gpu_memory_free", "bytes", MEBIBYTE},
    {"memory.total", "gpu_memory_total", "bytes", MEBIBYTE},
    {"power.draw power.draw.average power.draw.instant", "gpu_power", "watts", 1},
    {"power.limit enforced.power.limit", "gpu_power_limit", "watts", 1},
    {"temperature.gpu", "gpu_temperature", "celsius", 1},
    {"temperature.memory", "gpu_memory_temperature", "celsius", 1},
    {"clocks.current.sm clocks.sm", "gpu_clock", "MHz", 1},
    {"clocks.current.graphics clocks.gr", "gpu_graphics_clock", "MHz", 1},
    {"clocks.current.memory clocks.mem", "gpu_memory_clock", "MHz", 1},
    {"fan.speed", "gpu_fan_speed", "percent", 1},
    {REASONS, "gpu_throttled", "percent", .mask = 0xE8},
    {REASONS, "gpu_throttled_thermal", "percent", .mask = 0x60},
    {REASONS, "gpu_throttled_power_brake", "percent", .mask = 0x80},
    {REASONS, "gpu_power_capped", "percent", .mask = 0x4},
    {0},
};

// The sm column is the same figure as utilization.gpu. MB is MiB for memory.
static const SmiField dmon_fields[] = {
    {"sm", "gpu_utilization", "percent", 1},
    {"mem", "gpu_memory_busy", "percent", 1},
    {"enc", "gpu_encoder_busy", "percent", 1},
    {"dec", "gpu_decoder_busy", "percent", 1},
    {"jpg", "gpu_jpeg_busy", "percent", 1},
    {"ofa", "gpu_optical_flow_busy", "percent", 1},
    {"pwr", "gpu_power", "watts", 1},
    {"gtemp temp", "gpu_temperature", "celsius", 1},
    {"mtemp", "gpu_memory_temperature", "celsius", 1},
    {"pclk", "gpu_clock", "MHz", 1},
    {"mclk", "gpu_memory_clock", "MHz", 1},
    {"pviol", "gpu_power_capped", "percent", 1},
    {"tviol", "gpu_throttled", "percent", .is_flag = true},
    {"tviol", "gpu_throttled_thermal", "percent", .is_flag = true},
    {"fb", "gpu_memory_used", "bytes", MEBIBYTE},
    {"bar1", "gpu_bar1_used", "bytes", MEBIBYTE},
    {"ccpm", "gpu_protected_memory_used", "bytes", MEBIBYTE},
    {"sbecc", "gpu_ecc_corrected", "count", 1},
    {"dbecc", "gpu_ecc_uncorrected", "count", 1},
    {"pci", "gpu_pcie_replays", "count", 1},
    {"rxpci", "gpu_pcie_receive", "bytes/s", 1e6},
    {"txpci", "gpu_pcie_send", "bytes/s", 1e6},
    // With --gpm-metrics.
    {"smutil", "gpu_sm_active", "percent", 1},
    {"smocc", "gpu_sm_occupancy", "percent", 1},
    {"mmaact", "gpu_tensor_active", "percent", 1},
    {"dram", "gpu_memory_bandwidth", "percent", 1},
    {"pcirx", "gpu_pcie_receive", "bytes/s", MEBIBYTE},
    {"pcitx", "gpu_pcie_send", "bytes/s", MEBIBYTE},
    {"nvlrx", "gpu_nvlink_receive", "bytes/s", MEBIBYTE},
    {"nvltx", "gpu_nvlink_send", "bytes/s", MEBIBYTE},
    {0},
};

static const SmiField *find_field(const SmiField *field, Str given) {
    for (; field->names; field++)
        for (Str names = str(field->names); names.length;) {
            Str name = str_take_word(&names);
            if (name.length == given.length && !strncasecmp(name.data, given.data, name.length)) return field;
        }
    return NULL;
}

const SmiField *smi_field(Str heading) { return find_field(fields, smi_column_name(heading)); }
const SmiField *dmon_field(Str heading) { return find_field(dmon_fields, heading); }

const SmiField *smi_next_field(const SmiField *field) {
    return field[1].names && !strcmp(field[1].names, field->names) ? field + 1 : NULL;
}

static double value_of_reasons(Str text, uint64_t mask) {
    char digits[17] = "", *end;
    if (!str_starts(text, "0x") || text.length < 3 || text.length > 18) return NAN;
    memcpy(digits, text.data + 2, text.length - 2);
    uint64_t reasons = strtoull(digits, &end, 16);
    return *end ? NAN : reasons & mask ? 100 : 0;
}

// The end of a log may cut it short.
static bool is_unit_of(const SmiField *field, Str written) {
    static const char *const signs[][2] = {
        {"percent", "%"}, {"bytes", "MiB"}, {"watts", "W"}, {"celsius", "C"}, {"MHz", "MHz"}};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (!strcmp(field->unit, signs[i][0]))
            return !written.length ||
                   (written.length <= strlen(signs[i][1]) && !strncasecmp(written.data, signs[i][1], written.length));
    return !written.length;
}

bool smi_lacks_value(Str text) { return !text.length || str_is(text, "-") || str_starts_any(text, "[ N/A ERR!"); }

double smi_value(const SmiField *field, Str text) {
    if (field->mask) return value_of_reasons(text, field->mask);
    Str number = str_take_word(&text);
    if (str_ends(number, "%")) number.length--;
    // nvidia-smi groups no digits, so a comma is a spreadsheet's decimal mark.
    double value = parse_real_with_comma(number);
    value = !field->is_flag ? value * field->factor : value > 0 ? 100 : value;
    return isfinite(value) && is_unit_of(field, str_trim(text)) ? value : NAN;
}

// strptime has no fractions, so it stops before the seconds.
int64_t smi_time(Str text) {
    char copy[64] = "";
    struct tm date = {0};
    if (text.length == 0 || text.length >= sizeof copy) return UNKNOWN;
    memcpy(copy, text.data, text.length);
    const char *seconds = strptime(copy, str_has(text, "/") ? "%Y/%m/%d %H:%M:" : "%Y-%m-%d %H:%M:", &date);
    if (!seconds || date.tm_year <= 70 || date.tm_year > 200) return UNKNOWN;
    int64_t within_minute = parse_scaled(str_between(seconds, copy + text.length), 9);
    return within_minute >= 0 && within_minute < 61 * SECOND ? timegm(&date) * SECOND + within_minute : UNKNOWN;
}
