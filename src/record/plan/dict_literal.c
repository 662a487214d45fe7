#include "record/plan/dict_literal.h"

#include "base/numbers.h"

#include <math.h>

static bool take_sign(Str *rest, char sign) {
    *rest = str_trim(*rest);
    TRY(rest->length && rest->data[0] == sign);
    *rest = str_trim(str_skip(*rest, 1));
    return true;
}

static bool take_string(Str *rest, Str *content) {
    TRY(str_starts_any(*rest, "' \""));
    size_t end = 1;
    while (end < rest->length && rest->data[end] != rest->data[0]) end += rest->data[end] == '\\' ? 2 : 1;
    TRY(end < rest->length);
    *content = (Str){rest->data + 1, end - 1};
    *rest = str_skip(*rest, end + 1);
    return true;
}

static json_t *take_value(Str *rest) {
    Str word = {rest->data, 0};
    if (take_string(rest, &word)) return json_stringn(word.data, word.length);
    while (word.length < rest->length && !strchr(",} \t\r\n", word.data[word.length])) word.length++;
    bool is_none = str_is_any(word, "None null");
    if (!is_none && isnan(parse_real(word))) return NULL;
    *rest = str_skip(*rest, word.length);
    return is_none ? json_null() : json_real(parse_real(word));
}

static bool take_members(Str *rest, json_t *object) {
    TRY(take_sign(rest, '{'));
    while (!take_sign(rest, '}')) {
        Str key;
        TRY(take_string(rest, &key) && take_sign(rest, ':') &&
            json_object_setn_new(object, key.data, key.length, take_value(rest)) == 0 &&
            (take_sign(rest, ',') || str_starts(*rest, "}")));
    }
    return rest->length == 0;
}

bool parse_dict_literal(Str text, json_t *object, Error *error) {
    if (take_members(&text, object)) return true;
    if (text.length == 0) return fail(error, "is not a dict of plain numbers and strings: it ends too soon");
    return fail(error, "is not a dict of plain numbers and strings, from here on: %.*s", (int)min_size(text.length, 40),
                text.data);
}
