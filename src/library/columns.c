// Gives a call's table to Python a column at a time, in memory that Python owns. Any threads may do this at once.
#include "library/call.h"
#include "render/tables.h"

// python/stepscope/_column.py has the same.
typedef enum { HOLDS_NULL, HOLDS_INTEGER, HOLDS_REAL, HOLDS_TEXT, HOLDS_FLAG, HOLDS_MIXED } ColumnType;

size_t stepscope_private_row_count(const LibraryCall *call);
// NULL past the last one.
const char *stepscope_private_column_name(const LibraryCall *call, size_t column);
// Copies a column, and returns its Holding. `types` gets each cell's ValueType, and
// `cells` its integer, its double or its text's number. In a column of reals, integers become doubles. Null is -1 in
// a column of text, NaN in one of reals, and otherwise 0.
//
// `texts` gets the distinct texts as valid UTF-8, each followed by the byte 0xFF. The result is -1 if memory ran out.
int stepscope_private_copy_column(const LibraryCall *call, size_t column, uint8_t *types, int64_t *cells,
                                  LibraryCall *texts);
// Puts the first rows into the text of `output`, as `stepscope show` prints them.
bool stepscope_private_print_table(const LibraryCall *call, size_t limit, size_t width, LibraryCall *output);

size_t stepscope_private_row_count(const LibraryCall *call) { return call->table.row_count; }

const char *stepscope_private_column_name(const LibraryCall *call, size_t column) {
    const Table *table = &call->table;
    return column < table->column_count && column_is_shown(&table->columns[column]) ? table->columns[column].name
                                                                                    : NULL;
}

static ColumnType holding_of_unit(Unit unit) {
    switch (unit) {
    case UNIT_TEXT: return HOLDS_TEXT;
    case UNIT_FLAG: return HOLDS_FLAG;
    case UNIT_REAL:
    case UNIT_SHARE:
    case UNIT_BYTES_PER_S:
    case UNIT_FLOPS:
    case UNIT_FLOPS_PER_S: return HOLDS_REAL;
    case UNIT_ANY: return HOLDS_NULL;
    default: return HOLDS_INTEGER;
    }
}

static bool integers_fit_doubles(const uint8_t *types, const int64_t *cells, size_t count) {
    const int64_t most = INT64_C(1) << 53;
    for (size_t row = 0; row < count; row++)
        if (types[row] == VALUE_INTEGER && (cells[row] > most || cells[row] < -most)) return false;
    return true;
}

// A query's column has no unit, and may hold anything.
static ColumnType find_holding(Unit unit, const uint8_t *types, const int64_t *cells, size_t count) {
    bool has[VALUE_TEXT + 1] = {0};
    for (size_t row = 0; row < count; row++) has[types[row]] = true;
    ColumnType declared = holding_of_unit(unit);
    if (has[VALUE_TEXT]) return has[VALUE_INTEGER] || has[VALUE_REAL] ? HOLDS_MIXED : HOLDS_TEXT;
    if (has[VALUE_REAL] || declared == HOLDS_REAL) {
        if (integers_fit_doubles(types, cells, count)) return HOLDS_REAL;
        if (has[VALUE_REAL]) return HOLDS_MIXED;
    }
    if (has[VALUE_INTEGER]) return declared == HOLDS_FLAG ? HOLDS_FLAG : HOLDS_INTEGER;
    return declared;
}

static void make_doubles(const uint8_t *types, int64_t *cells, size_t count) {
    for (size_t row = 0; row < count; row++) {
        if (types[row] == VALUE_REAL) continue;
        double value = types[row] == VALUE_INTEGER ? (double)cells[row] : NAN;
        memcpy(&cells[row], &value, sizeof value);
    }
}

static bool add_valid_text(Arena *arena, Buffer *out, Str text) {
    while (text.length) {
        size_t valid = 0;
        for (size_t length = 1; valid < text.length && length; valid += length)
            length = (unsigned char)text.data[valid] < 0x80 ? 1 : utf8_length(str_skip(text, valid));
        TRY(buffer_add(arena, out, (Str){text.data, valid}) &&
            (valid == text.length || buffer_add(arena, out, STR("\uFFFD"))));
        text = str_skip(text, min_size(valid + 1, text.length));
    }
    return buffer_add(arena, out, STR("\xFF"));
}

// The table numbers the texts of all its columns together.
static bool renumber_texts(const Table *table, const uint8_t *types, int64_t *cells, LibraryCall *texts) {
    Arena *arena = call_arena(texts);
    uint32_t *numbers = arena_new(arena, uint32_t, interner_count(&table->strings)), count = 0; // counting from 1
    TRY(numbers);
    for (size_t row = 0; row < table->row_count; row++) {
        if (types[row] == VALUE_NULL) cells[row] = -1;
        if (types[row] != VALUE_TEXT) continue;
        uint32_t id = (uint32_t)cells[row];
        if (!numbers[id]) {
            numbers[id] = ++count;
            TRY(add_valid_text(arena, &texts->text, interned(&table->strings, id)));
        }
        cells[row] = numbers[id] - 1;
    }
    return true;
}

int stepscope_private_copy_column(const LibraryCall *call, size_t column, uint8_t *types, int64_t *cells,
                                  LibraryCall *texts) {
    const Table *table = &call->table;
    for (size_t row = 0, at = column; row < table->row_count; row++, at += table->column_count) {
        types[row] = table->types.items[at];
        cells[row] = table->cells.items[at];
    }
    ColumnType holding = find_holding(table->columns[column].unit, types, cells, table->row_count);
    if (holding == HOLDS_REAL) make_doubles(types, cells, table->row_count);
    if ((holding == HOLDS_TEXT || holding == HOLDS_MIXED) && !renumber_texts(table, types, cells, texts)) return -1;
    return (int)holding;
}

typedef struct {
    const Table *table;
    size_t limit, width;
} TablePreview;

static bool print_excerpt(FILE *out, void *context, Error *error) {
    (void)error;
    const TablePreview *excerpt = context;
    return print_table_text(out, excerpt->table, excerpt->limit, (Screen){.width = excerpt->width});
}

bool stepscope_private_print_table(const LibraryCall *call, size_t limit, size_t width, LibraryCall *output) {
    return call_print(output, print_excerpt, &(TablePreview){&call->table, limit, width}, NULL);
}
