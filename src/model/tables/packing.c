#include "model/tables/packing.h"

#include <isa-l/crc.h>

void pack_bytes(Packer *packer, const void *bytes, size_t size) {
    packer->failed = packer->failed || (size && !buffer_add(&packer->arena, &packer->bytes, (Str){bytes, size}));
}

void pack_integer(Packer *packer, int64_t value) { pack_value(packer, value); }

void pack_str(Packer *packer, Str text) {
    pack_integer(packer, text.data ? (int64_t)text.length : UNKNOWN);
    pack_bytes(packer, text.data, text.length);
}

void pack_table(Packer *packer, const Table *table) {
    pack_integer(packer, (int64_t)interner_count(&table->strings));
    for (uint32_t id = 0; id < interner_count(&table->strings); id++) pack_str(packer, interned(&table->strings, id));
    pack_integer(packer, (int64_t)table->rows_left_out);
    pack_vec(packer, &table->types);
    pack_vec(packer, &table->cells);
}

static uint32_t checksum_of(Str bytes) { return crc32_gzip_refl(0, (const unsigned char *)bytes.data, bytes.length); }

bool pack_seal(Packer *packer) {
    uint32_t checksum = checksum_of(buffer_str(&packer->bytes));
    pack_value(packer, checksum);
    return !packer->failed;
}

Unpacker unpack_sealed(Str bytes) {
    uint32_t checksum;
    if (bytes.length < sizeof checksum) return (Unpacker){.failed = true};
    bytes.length -= sizeof checksum;
    memcpy(&checksum, bytes.data + bytes.length, sizeof checksum);
    return (Unpacker){.rest = bytes, .failed = checksum != checksum_of(bytes)};
}

static Str take(Unpacker *unpacker, size_t size) {
    unpacker->failed |= size > unpacker->rest.length;
    if (unpacker->failed) return (Str){0};
    Str taken = {unpacker->rest.data, size};
    unpacker->rest = str_skip(unpacker->rest, size);
    return taken;
}

void unpack_bytes(Unpacker *unpacker, void *bytes, size_t size) {
    Str taken = take(unpacker, size);
    if (taken.data)
        memcpy(bytes, taken.data, size);
    else
        memset(bytes, 0, size);
}

int64_t unpack_integer(Unpacker *unpacker) {
    int64_t value;
    unpack_value(unpacker, value);
    return value;
}

size_t unpack_count(Unpacker *unpacker) {
    size_t count = (size_t)unpack_integer(unpacker);
    unpacker->failed |= count > unpacker->rest.length;
    return unpacker->failed ? 0 : count;
}

Str unpack_str(Unpacker *unpacker) {
    int64_t length = unpack_integer(unpacker);
    return length == UNKNOWN ? (Str){0} : take(unpacker, (size_t)length);
}

const char *unpack_text(Unpacker *unpacker, Arena *arena) {
    Str packed = unpack_str(unpacker);
    const char *copy = packed.data ? text_copy(arena, packed) : NULL;
    unpacker->failed |= packed.data && !copy;
    return copy;
}

void *unpack_items(Unpacker *unpacker, Arena *arena, size_t item_size, size_t *count) {
    Str packed = unpack_str(unpacker);
    void *items = packed.length && packed.length % item_size == 0 ? arena_alloc(arena, packed.length, 1) : NULL;
    unpacker->failed |= packed.length && !items;
    *count = items ? packed.length / item_size : 0;
    return items ? memcpy(items, packed.data, packed.length) : NULL;
}

static bool unpack_rows(Unpacker *unpacker, Arena *arena, Table *table) {
    size_t string_count = unpack_count(unpacker), width = table->column_count;
    Str *strings = arena_new(arena, Str, string_count);
    Value *row = arena_new(arena, Value, width);
    TRY(strings && row);
    for (size_t i = 0; i < string_count; i++) TRY((strings[i] = unpack_str(unpacker)).data);
    table->rows_left_out += (size_t)unpack_integer(unpacker);
    Str types = unpack_str(unpacker), cells = unpack_str(unpacker);
    TRY(!unpacker->failed && cells.length == types.length * sizeof(int64_t));
    TRY(types.length == 0 || (cells.data && width && types.length % width == 0));
    for (size_t cell = 0; cell < types.length; cell++) {
        Value *value = &row[cell % width];
        value->type = (uint8_t)types.data[cell];
        memcpy(&value->integer, cells.data + cell * sizeof(int64_t), sizeof(int64_t));
        TRY(value->type <= VALUE_TEXT && (value->type != VALUE_TEXT || (uint64_t)value->integer < string_count));
        if (value->type == VALUE_TEXT) *value = text(strings[value->integer]);
        if (cell % width == width - 1) TRY(table_add_row(table, row, width));
    }
    return true;
}

void unpack_table(Unpacker *unpacker, Table *table) {
    Arena arena = {0};
    unpacker->failed |= !unpack_rows(unpacker, &arena, table);
    arena_free(&arena);
}
