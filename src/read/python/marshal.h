// Reads the plain data of Python's marshal format: numbers, text, tuples and dictionaries. Code is refused, and
// memory is in proportion to the input.
#pragma once

#include "base/text.h"

typedef enum {
    MARSHAL_END,
    MARSHAL_NONE,
    MARSHAL_INTEGER,
    MARSHAL_REAL,
    MARSHAL_TEXT,
    MARSHAL_TUPLE,
    MARSHAL_DICT
} MarshalType;

typedef struct MarshalValue {
    MarshalType type;
    union {
        int64_t integer;
        double real;
        Str text; // a slice of the input
        struct {
            const struct MarshalValue *items; // of a dictionary, keys and values in turn
            size_t count;
        };
    };
} MarshalValue;

typedef struct {
    Arena *arena;
    Str rest;
    VEC(MarshalValue) shared; // the values that later ones may refer to
    bool lacks_memory;
} Unmarshaller;

// Steps into a dictionary, so that marshal_next gives its keys and values in turn, and then MARSHAL_END.
bool marshal_enter_dict(Unmarshaller *reader);

// False when the input is cut short or is not plain data, or with `lacks_memory`.
bool marshal_next(Unmarshaller *reader, MarshalValue *value);
