#include "harness.h"

#include "base/json/tokens.h"
#include "base/numbers.h"

#include <inttypes.h>
#include <stdio.h>

TEST(microseconds_become_exact_nanoseconds) {
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {{"0", 0},
                 {"12", 12000},
                 {"4.266999999999996", 4267},
                 {"1712195495537248.299", 1712195495537248299},
                 {"-1.5", -1500},
                 {"1.5e3", 1500000},
                 {"15E-4", 2},
                 {"1e-9", 0},
                 {"0.0004999999999999999999999", 0},
                 {"0.0005", 1},
                 {"1712195495537248.2995", 1712195495537248300},
                 {"9223372036854775.806", INT64_MAX - 1},
                 {"0e999999999", 0},
                 {"9223372036854775.808", UNKNOWN},
                 {"1e30", UNKNOWN},
                 {"", UNKNOWN},
                 {"-", UNKNOWN},
                 {"1.2.3", UNKNOWN},
                 {"1e", UNKNOWN},
                 {"nan", UNKNOWN}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_int_equal(parse_scaled(str(cases[i].text), 3), cases[i].ns);
}

TEST(any_time_survives_being_written_and_read) {
    uint64_t random = 2;
    for (int i = 0; i < 20000; i++) {
        int64_t ns = (int64_t)(random_below(&random, INT64_MAX) >> random_below(&random, 63));
        char text[40];
        snprintf(text, sizeof text, "%" PRId64 ".%03" PRId64, ns / 1000, ns % 1000);
        assert_int_equal(parse_scaled(str(text), 3), ns);
    }
}

TEST(the_median_of_two_is_between_them) {
    assert_int_equal(median_i64((int64_t[]){9, 1}, 2), 5);
    assert_int_equal(median_i64((int64_t[]){9, 1, 4}, 3), 4);
    assert_int_equal(median_i64((int64_t[]){INT64_MAX, -INT64_MAX}, 2), 0);
    assert_int_equal(median_i64(NULL, 0), UNKNOWN);
}

TEST(json_strings_round_trip_and_come_out_as_utf8) {
    Arena arena = {0};
    uint64_t random = 3;
    for (int i = 0; i < 3000; i++) {
        char text[64];
        size_t length = 0;
        while (length < 40) {
            uint32_t code =
                1 + (uint32_t)random_below(&random, (size_t[]){0x7F, 0x800, 0x10FFFF}[random_below(&random, 3)]);
            if (code < 0xD800 || code > 0xDFFF) length += utf8_encode(code, text + length);
        }
        Buffer encoded = {0}, decoded = {0};
        assert_true(json_encode(&arena, &encoded, (Str){text, length}) &&
                    json_decode(&arena, &decoded, buffer_str(&encoded)));
        assert_int_equal(json_value_length(buffer_str(&encoded)), encoded.count);
        assert_true(str_equal(buffer_str(&decoded), (Str){text, length}));
    }
    Buffer mended = {0};
    assert_true(json_decode(&arena, &mended, STR("\"\\ud83d\\ude00 \\ud83d \xFF \\u0000\"")));
    assert_string_equal(mended.items, "\xF0\x9F\x98\x80 \xEF\xBF\xBD \xEF\xBF\xBD \xEF\xBF\xBD");
    arena_free(&arena);
}

TEST(a_selected_median_is_the_sorted_one) {
    uint64_t random = 9;
    for (int round = 0; round < 5000; round++) {
        int64_t integers[40];
        double reals[40];
        size_t count = 1 + random_below(&random, 40), kinds = 1 + random_below(&random, 30);
        for (size_t i = 0; i < count; i++)
            reals[i] = (double)(integers[i] = 2 * (int64_t)random_below(&random, kinds) - 9);
        int64_t median = median_i64(integers, count);
        assert_true(median_real(reals, count) == (double)median);
        qsort(integers, count, sizeof *integers, compare_i64);
        assert_int_equal(2 * median, integers[(count - 1) / 2] + integers[count / 2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(microseconds_become_exact_nanoseconds),
                                       cmocka_unit_test(any_time_survives_being_written_and_read),
                                       cmocka_unit_test(the_median_of_two_is_between_them),
                                       cmocka_unit_test(a_selected_median_is_the_sorted_one),
                                       cmocka_unit_test(json_strings_round_trip_and_come_out_as_utf8)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
