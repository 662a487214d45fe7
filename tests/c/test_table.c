#include "harness.h"

#include "model/tables/table.h"

static const Column columns[] = {{"key", UNIT_TEXT, FOLD_KEY},
                                 {"sum", UNIT_COUNT, FOLD_SUM},
                                 {"least", UNIT_COUNT, FOLD_MIN},
                                 {"first", UNIT_ID, FOLD_FIRST}};

TEST(folding_merges_equal_keys_and_passes_over_nulls) {
    Table table;
    table_init(&table, columns, COUNT_OF(columns));
    assert_true(table_add(&table, word("a"), NO_VALUE, integer(5)) && table_add(&table, NO_VALUE, NO_VALUE) &&
                table_add(&table, word("a"), integer(INT64_MAX), NO_VALUE, integer(7)) &&
                table_add(&table, word(""), integer(1)) &&
                table_add(&table, word("a"), integer(2), integer(3), integer(8)) && table_fold(&table));
    assert_int_equal(table.row_count, 3);
    assert_int_equal(table_integer(&table, 0, 1), INT64_MAX);
    assert_int_equal(table_integer(&table, 0, 2), 3);
    assert_int_equal(table_integer(&table, 0, 3), 7);
    assert_int_equal(table_get(&table, 1, 1).type, VALUE_NULL);
    table_free(&table);
}

TEST(sorting_is_stable_and_puts_nulls_last) {
    uint64_t random = 5;
    for (int round = 0; round < 500; round++) {
        Table table;
        table_init(&table, columns, COUNT_OF(columns));
        size_t count = random_below(&random, 60);
        for (size_t row = 0; row < count; row++)
            assert_true(table_add(&table, NO_VALUE,
                                  random_below(&random, 6) ? count_of(random_below(&random, 5)) : NO_VALUE, NO_VALUE,
                                  count_of(row)));
        assert_true(table_sort(&table, "-sum"));
        assert_int_equal(table.row_count, count);
        for (size_t row = 1; row < count; row++) {
            int64_t above = table_integer(&table, row - 1, 1), below = table_integer(&table, row, 1);
            assert_true(above > below ||
                        (above == below && table_integer(&table, row - 1, 3) < table_integer(&table, row, 3)));
        }
        table_free(&table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(folding_merges_equal_keys_and_passes_over_nulls),
                                       cmocka_unit_test(sorting_is_stable_and_puts_nulls_last)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
