#include "read/python/marshal.h"

#include "base/numbers.h"

// A pstats entry nests three deep. Text is limited as a reference repeats it at no cost in input.
enum { IS_SHARED = 0x80, DEEPEST = 4, LONGEST_TUPLE = 16, LONGEST_TEXT = 1 << 14 };

static bool was_allocated(Unmarshaller *reader, bool done) {
    reader->lacks_memory |= !done;
    return done;
}

static bool take(Unmarshaller *reader, size_t length, Str *bytes) {
    TRY(length <= reader->rest.length);
    *bytes = (Str){reader->rest.data, length};
    reader->rest = str_skip(reader->rest, length);
    return true;
}

static bool take_unsigned(Unmarshaller *reader, size_t width, uint64_t *value) {
    Str bytes;
    TRY(take(reader, width, &bytes));
    for (*value = 0; width--;) *value = *value << 8 | (unsigned char)bytes.data[width];
    return true;
}

static bool read_text(Unmarshaller *reader, size_t width, MarshalValue *value) {
    uint64_t length;
    value->type = MARSHAL_TEXT;
    return take_unsigned(reader, width, &length) && length <= LONGEST_TEXT && take(reader, length, &value->text);
}

// A signed count of 15-bit digits, the lowest first.
static bool read_long(Unmarshaller *reader, MarshalValue *value) {
    uint64_t bits, digit;
    TRY(take_unsigned(reader, 4, &bits));
    int64_t count = (int32_t)bits;
    TRY(llabs(count) <= 4);
    *value = (MarshalValue){MARSHAL_INTEGER, .integer = 0};
    for (int i = 0; i < llabs(count); i++) {
        TRY(take_unsigned(reader, 2, &digit));
        value->integer |= (int64_t)(digit & 0x7FFF) << 15 * i;
    }
    if (count < 0) value->integer = -value->integer;
    return true;
}

static bool read_value(Unmarshaller *reader, int depth, MarshalValue *value);

static bool read_tuple(Unmarshaller *reader, size_t width, int depth, MarshalValue *value) {
    uint64_t count;
    TRY(take_unsigned(reader, width, &count) && count <= LONGEST_TUPLE);
    MarshalValue *items = arena_new(reader->arena, MarshalValue, count);
    TRY(was_allocated(reader, items));
    for (size_t i = 0; i < count; i++) TRY(read_value(reader, depth + 1, &items[i]) && items[i].type != MARSHAL_END);
    *value = (MarshalValue){MARSHAL_TUPLE, .items = items, .count = count};
    return true;
}

static bool read_dict(Unmarshaller *reader, int depth, MarshalValue *value) {
    VEC(MarshalValue) items = {0};
    for (MarshalValue item;;) {
        TRY(read_value(reader, depth + 1, &item));
        if (item.type == MARSHAL_END) break;
        TRY(was_allocated(reader, vec_push(reader->arena, &items, item)));
    }
    *value = (MarshalValue){MARSHAL_DICT, .items = items.items, .count = items.count};
    return items.count % 2 == 0;
}

static bool read_typed(Unmarshaller *reader, char code, int depth, MarshalValue *value) {
    uint64_t bits;
    switch (code) {
    case '0': value->type = MARSHAL_END; return true;
    case 'N': value->type = MARSHAL_NONE; return true;
    case 'i':
        TRY(take_unsigned(reader, 4, &bits));
        *value = (MarshalValue){MARSHAL_INTEGER, .integer = (int32_t)bits};
        return true;
    case 'l': return read_long(reader, value);
    case 'g':
        TRY(take_unsigned(reader, 8, &bits));
        value->type = MARSHAL_REAL;
        memcpy(&value->real, &bits, sizeof bits);
        return true;
    case 'z':
    case 'Z': return read_text(reader, 1, value);
    case 'a':
    case 'A':
    case 'u':
    case 't':
    case 's': return read_text(reader, 4, value);
    case ')': return read_tuple(reader, 1, depth, value);
    case '(': return read_tuple(reader, 4, depth, value);
    case '{': return read_dict(reader, depth, value);
    case 'r':
        TRY(take_unsigned(reader, 4, &bits) && bits < reader->shared.count);
        *value = reader->shared.items[bits];
        return value->type != MARSHAL_END;
    default: return false;
    }
}

// A reference to a dictionary is refused: a few bytes could then stand for any amount of work.
static bool may_be_shared(const MarshalValue *value) {
    if (value->type != MARSHAL_TUPLE) return value->type != MARSHAL_DICT;
    for (size_t i = 0; i < value->count; i++) TRY(value->items[i].type != MARSHAL_DICT);
    return true;
}

static bool read_value(Unmarshaller *reader, int depth, MarshalValue *value) {
    uint64_t code;
    TRY(depth <= DEEPEST && take_unsigned(reader, 1, &code));
    // A container takes its number before its items do.
    size_t number = reader->shared.count;
    if (code & IS_SHARED)
        TRY(was_allocated(reader, vec_push(reader->arena, &reader->shared, (MarshalValue){MARSHAL_END})));
    TRY(read_typed(reader, (char)(code & (IS_SHARED - 1)), depth, value));
    if ((code & IS_SHARED) && may_be_shared(value)) reader->shared.items[number] = *value;
    return true;
}

bool marshal_enter_dict(Unmarshaller *reader) {
    uint64_t code;
    return take_unsigned(reader, 1, &code) && (code & (IS_SHARED - 1)) == '{' &&
           (!(code & IS_SHARED) || vec_push(reader->arena, &reader->shared, (MarshalValue){MARSHAL_END}));
}

bool marshal_next(Unmarshaller *reader, MarshalValue *value) { return read_value(reader, 0, value); }
