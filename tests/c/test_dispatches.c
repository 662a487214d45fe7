// Asynchronous work is seen only at polls, which may be many calls apart. Its lengths must still come out even.
#include "base/clock.h"
#include "harness.h"
#include "read/run/device_marks.h"

enum { CALLS = 200, WARM_UP = 40 };

// The host issues all its calls at once and the device does them in turn, each in `length`.
static void replay(Builder *builder, int64_t length, int64_t poll_period, uint64_t *random) {
    DeviceClock clock = {0};
    uint32_t label;
    assert_true(builder_label(builder, (Label){0}, &label));
    int64_t poll = 0, last_poll = 0;
    for (int64_t call = 0; call < CALLS; call++) {
        int64_t done = (call + 1) * length, pending = 0;
        while (poll < done) {
            pending = last_poll = poll;
            poll += poll_period / 2 + (int64_t)random_below(random, (size_t)poll_period);
        }
        assert_true(add_dispatch(builder, &clock, &(Record){.fields = {label, pending, poll}}, label));
        assert_in_range(clock.dispatches_done_at, last_poll, poll);
    }
}

TEST(equal_work_gets_nearly_equal_lengths) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        int64_t length = (int64_t)(1 + random_below(&random, 20)) * MILLISECOND;
        Capture capture = {0};
        Builder builder;
        assert_true(builder_init(&builder, &capture));
        replay(&builder, length, length * (int64_t)(1 + random_below(&random, 10)), &random);
        size_t near = 0;
        for (size_t i = 0; i < capture.spans.start.count; i++) {
            int64_t found = capture.spans.duration.items[i];
            near += capture.spans.start.items[i] >= WARM_UP * length && found > length / 2 && found < 2 * length;
        }
        assert_in_range(near, (CALLS - WARM_UP) * 3 / 4, CALLS);
        builder_free(&builder);
        capture_free(&capture);
    }
}

// The host waits for input between calls, and looks at a random time in each wait.
TEST(a_slow_first_call_does_not_hide_the_waits_after_it) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        int64_t wait = 30 * MILLISECOND, length = wait / 100, first = (int64_t)(1 + random_below(&random, 50)) * wait;
        Capture capture = {0};
        Builder builder;
        DeviceClock clock = {0};
        uint32_t label;
        assert_true(builder_init(&builder, &capture));
        assert_true(builder_label(&builder, (Label){0}, &label));
        assert_true(add_dispatch(&builder, &clock, &(Record){.fields = {label, first, first}}, label));
        int64_t busy = 0;
        for (int64_t call = 0; call < WARM_UP; call++) {
            int64_t done = length + (int64_t)random_below(&random, (size_t)(wait - length));
            Record dispatch = {.time = first + call * wait, .fields = {label, 0, done}};
            assert_true(add_dispatch(&builder, &clock, &dispatch, label));
            busy += clock.dispatches_done_at - dispatch.time;
        }
        assert_in_range(busy, WARM_UP * length, WARM_UP * wait / 3);
        builder_free(&builder);
        capture_free(&capture);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(equal_work_gets_nearly_equal_lengths),
                                       cmocka_unit_test(a_slow_first_call_does_not_hide_the_waits_after_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
