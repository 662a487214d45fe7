#include "render/words.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

PRINTF_LIKE(1, 2) static Figure figure(const char *format, ...) {
    Figure result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static int decimals_for(double value) { return fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2; }

static Figure with_prefix(double value, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t prefix = 0;
    for (; fabs(value) >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++) value /= 1000;
    return figure("%.*f %s%s", prefix ? decimals_for(value) : 0, value, prefixes[prefix], unit);
}

static Figure show_duration(double ns) {
    static const struct {
        double from, size;
        const char *name;
    } units[] = {
        {7200e9, 3600e9, "h"}, {600e9, 60e9, "min"}, {999.5e6, 1e9, "s"}, {999.5e3, 1e6, "ms"}, {1e3, 1e3, "us"}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (fabs(ns) >= units[i].from)
            return figure("%.*f %s", decimals_for(ns / units[i].size), ns / units[i].size, units[i].name);
    return ns == 0 ? figure("0") : figure("%.0f ns", ns);
}

Figure show_figure(Value value, Unit unit) {
    if (value.type == VALUE_NULL) return figure("-");
    double number = value.type == VALUE_REAL ? value.real : (double)value.integer;
    switch (unit) {
    case UNIT_FLAG: return figure("%s", number != 0 ? "yes" : "no");
    case UNIT_DURATION: return show_duration(number);
    case UNIT_TIME: return figure("%.6f s", number / 1e9);
    case UNIT_BYTES: return with_prefix(number, "B");
    case UNIT_SHARE: return figure("%.1f%%", 100 * number);
    case UNIT_BYTES_PER_S: return with_prefix(number, "B/s");
    case UNIT_FLOPS: return with_prefix(number, "FLOP");
    case UNIT_FLOPS_PER_S: return with_prefix(number, "FLOP/s");
    default: break;
    }
    if (value.type == VALUE_INTEGER) return figure("%" PRId64, value.integer);
    if (unit == UNIT_ANY || fabs(number) >= 1e18) return figure("%.12g", number);
    return number != 0 && fabs(number) < 0.005 ? figure("%.2g", number) : figure("%.*f", decimals_for(number), number);
}

Figure exact_real(double value) {
    Figure result = figure("%.15g", value);
    for (int digits = 16; digits <= 17 && strtod(result.text, NULL) != value; digits++)
        result = figure("%.*g", digits, value);
    return result;
}

static uint32_t code_point(Str character) {
    uint32_t code = (unsigned char)character.data[0] & (character.length == 1 ? 0xFFu : 0x7Fu >> character.length);
    for (size_t i = 1; i < character.length; i++) code = code << 6 | ((unsigned char)character.data[i] & 0x3Fu);
    return code;
}

// Takes one character, and gives what to print for it.
static Figure take_printable(Str *text, size_t *columns) {
    size_t length = utf8_length(*text);
    Str character = {text->data, length ? length : 1};
    uint32_t code = code_point(character);
    *text = str_skip(*text, character.length);
    bool is_control = !length || code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool steers_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    bool is_wide = (code >= 0x2E80 && code <= 0xD7A3) || (code >= 0xFF00 && code <= 0xFF60) || code >= 0x1F300;
    *columns = is_control ? 4 : steers_text ? 6 : is_wide ? 2 : code < 0x300 || code > 0x36F;
    return is_control    ? figure("\\x%02x", code)
           : steers_text ? figure("\\u%04x", code)
                         : figure("%.*s", STR_ARGS(character));
}

bool add_printable(Arena *arena, Buffer *out, Str text, size_t most, size_t *columns) {
    size_t cut_count = out->count, cut_columns = 0, width;
    for (*columns = 0; text.length; *columns += width) {
        if (*columns + 3 <= most) {
            cut_count = out->count;
            cut_columns = *columns;
        }
        Figure piece = take_printable(&text, &width);
        if (*columns + width > most) {
            out->count = cut_count;
            *columns = cut_columns + 3;
            return buffer_add(arena, out, STR("..."));
        }
        TRY(buffer_add(arena, out, str(piece.text)));
    }
    return true;
}

void print_printable(FILE *out, const char *text) {
    size_t columns;
    for (Str rest = str(text); rest.length;) fputs(take_printable(&rest, &columns).text, out);
}

void print_message(const char *label, const char *text) {
    Arena arena = {0};
    Buffer line = {0};
    size_t columns;
    // One write, so that the lines of several ranks do not mix.
    if (add_printable(&arena, &line, str(text), SIZE_MAX / 2, &columns))
        fprintf(stderr, "stepscope: %s%s\n", label, buffer_str(&line).data);
    else
        fprintf(stderr, "stepscope: %sout of memory\n", label);
    arena_free(&arena);
}

Screen describe_screen(FILE *out) {
    Str locale = {0};
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables) && !locale.length; i++) locale = str(getenv(variables[i]));
    if (!isatty(fileno(out))) return (Screen){0};
    struct winsize size;
    return (Screen){.width = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col >= 40 ? size.ws_col : 80,
                    .colour = !str(getenv("NO_COLOR")).length && !str_is(str(getenv("TERM")), "dumb"),
                    .unicode = str_has_any(locale, "UTF-8 utf8 utf-8 UTF8")};
}

bool print_wrapped(FILE *out, Screen screen, const char *style, const char *indent, const char *text) {
    enum { WIDEST = 100 };
    TRY(text);
    size_t width = screen.width ? min_size(screen.width, WIDEST) : SIZE_MAX / 2, used = 0, columns;
    Arena arena = {0};
    Buffer piece = {0};
    bool is_styled = screen.colour && style[0], done = true;
    if (is_styled) fprintf(out, "\033[%sm", style);
    for (Str rest = str(text); rest.length; used += columns) {
        piece.count = 0;
        done = add_printable(&arena, &piece, str_take(&rest, ' '), SIZE_MAX / 2, &columns);
        if (!done) break;
        bool starts_line = used == 0 || used + 1 + columns > width;
        fprintf(out, "%s%s%s", used && starts_line ? "\n" : "", starts_line ? indent : " ", buffer_str(&piece).data);
        used = starts_line ? strlen(indent) : used + 1;
    }
    fputs(is_styled ? "\033[0m\n" : "\n", out);
    arena_free(&arena);
    return done;
}
