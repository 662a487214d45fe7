// The interval algebra against a model in which a set is one bit for each of 64 instants.
#include "harness.h"

#include "model/intervals.h"

static uint64_t bits_of(Interval interval) {
    uint64_t bits = 0;
    for (int64_t time = interval.start; time < interval.end; time++) bits |= UINT64_C(1) << time;
    return bits;
}

static Interval random_interval(uint64_t *random) {
    int64_t start = (int64_t)random_below(random, 64);
    return (Interval){start, min_i64(64, start - 2 + (int64_t)random_below(random, 14))};
}

static uint64_t random_set(Arena *arena, uint64_t *random, Intervals *set) {
    uint64_t bits = 0;
    for (size_t count = random_below(random, 10); count--;) {
        Interval interval = random_interval(random);
        bits |= bits_of(interval);
        assert_true(intervals_add(arena, set, interval));
    }
    assert_true(intervals_normalize(arena, set));
    return bits;
}

static void assert_set(const Intervals *set, uint64_t expected) {
    uint64_t bits = 0;
    for (size_t i = 0; i < set->count; i++) {
        assert_true(set->items[i].start < set->items[i].end && (i == 0 || set->items[i - 1].end < set->items[i].start));
        bits |= bits_of(set->items[i]);
    }
    assert_int_equal(bits, expected);
    assert_int_equal(intervals_length(set), __builtin_popcountll(expected));
}

TEST(operations_match_the_model) {
    uint64_t random = 4;
    for (int i = 0; i < 20000; i++) {
        Arena arena = {0};
        Intervals a = {0}, b = {0}, result;
        uint64_t in_a = random_set(&arena, &random, &a), in_b = random_set(&arena, &random, &b);
        assert_set(&a, in_a);
        assert_true(intervals_union(&arena, &a, &b, &result));
        assert_set(&result, in_a | in_b);
        assert_true(intervals_intersect(&arena, &a, &b, &result));
        assert_set(&result, in_a & in_b);
        Interval window = random_interval(&random);
        assert_int_equal(intervals_length_within(&a, window), __builtin_popcountll(in_a & bits_of(window)));
        assert_int_equal(intervals_hold(&a, window.start), in_a >> window.start & 1);
        for (size_t j = 0, cursor = 0; j < b.count; j++)
            assert_int_equal(intervals_length_onwards(&a, b.items[j], &cursor),
                             intervals_length_within(&a, b.items[j]));
        assert_true(intervals_subtract(&arena, &a, &b, &a));
        assert_set(&a, in_a & ~in_b);
        assert_true(intervals_absorb(&arena, &result, &a) && intervals_absorb(&arena, &result, &b));
        assert_set(&result, in_a | in_b);
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(operations_match_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
