// Asynchronous work is seen only at polls, which may be many calls apart. Its lengths must still come out even.
#include "base/clock.h"
#include "base/numbers.h"
#include "harness.h"
#include "read/run/device_marks.h"

enum { CALLS = 200, WARM_UP = 40 };
#define WAIT (30 * MILLISECOND)
#define SHORT_CALL (WAIT / 100)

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

// The host waits for input between calls. It looks at each call, and at random times that are `poll_period` apart.
// One call takes `slow`, and the result is what the calls after it were taken to last.
static int64_t busy_after(int64_t slow_call, int64_t slow, int64_t poll_period, uint64_t *random) {
    Capture capture = {0};
    Builder builder;
    DeviceClock clock = {0};
    uint32_t label;
    assert_true(builder_init(&builder, &capture));
    assert_true(builder_label(&builder, (Label){0}, &label));
    int64_t time = 0, busy = 0;
    for (int64_t call = 0; call <= slow_call + WARM_UP; call++) {
        int64_t done = min_i64(SHORT_CALL + (int64_t)random_below(random, (size_t)poll_period), WAIT);
        Record dispatch = {.time = time, .fields = {label, 0, done}};
        if (call == slow_call) dispatch.fields[1] = dispatch.fields[2] = slow;
        assert_true(add_dispatch(&builder, &clock, &dispatch, label));
        if (call > slow_call) busy += max_i64(clock.dispatches_done_at - time, 0);
        time += call == slow_call ? slow : WAIT;
    }
    builder_free(&builder);
    capture_free(&capture);
    return busy;
}

// Compiling slows the sampler down, so polls are rarest just after a first call.
TEST(a_slow_first_call_does_not_hide_the_waits_after_it) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        int64_t slow = (int64_t)(1 + random_below(&random, 50)) * WAIT;
        assert_in_range(busy_after(0, slow, 3 * WAIT, &random), 0, WARM_UP * SHORT_CALL);
    }
}

TEST(polls_overrule_a_later_slow_call) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        int64_t slow = (int64_t)(1 + random_below(&random, 50)) * WAIT;
        assert_in_range(busy_after(1, slow, WAIT - SHORT_CALL, &random), WARM_UP * SHORT_CALL, WARM_UP * WAIT / 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(equal_work_gets_nearly_equal_lengths),
                                       cmocka_unit_test(a_slow_first_call_does_not_hide_the_waits_after_it),
                                       cmocka_unit_test(polls_overrule_a_later_slow_call)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
