// Mutates a small two-rank trace at random and takes every view and the report of it. The sanitizers watch.
#include "harness.h"

#include "engine/report/report.h"
#include "scratch_folder.h"

static const char *const events[] = {
    "\"X\", \"cat\": \"user_annotation\", \"name\": \"ProfilerStep#1\", \"pid\": 9, \"tid\": 9, \"ts\": 1000, \"dur\": "
    "900",
    "\"X\", \"cat\": \"user_annotation\", \"name\": \"ProfilerStep#2\", \"pid\": 9, \"tid\": 9, \"ts\": 1900.5, "
    "\"dur\": 900",
    "\"X\", \"cat\": \"python_function\", \"name\": \"train.py(3): main\", \"pid\": 9, \"tid\": 9, \"ts\": 990, "
    "\"dur\": 2000",
    "\"X\", \"cat\": \"python_function\", \"name\": \"nn.Module: Net_0\", \"pid\": 9, \"tid\": 9, \"ts\": 1290, "
    "\"dur\": 100",
    "\"X\", \"cat\": \"user_annotation\", \"name\": \"enumerate(DataLoader)#_SingleProcess\", \"pid\": 9, \"tid\": 9, "
    "\"ts\": 1010, \"dur\": 250",
    "\"X\", \"cat\": \"cpu_op\", \"name\": \"aten::conv2d\", \"pid\": 9, \"tid\": 9, \"ts\": 1300, \"dur\": 50, "
    "\"args\": {\"Sequence number\": 4, "
    "\"Input Dims\": [[2, 3, 9, 9], [4, 3, 3, 3]], \"Concrete Inputs\": [\"\", \"\", \"\", \"[1, 1]\", \"[0]\", "
    "\"[1]\"], \"Call stack\": \"a.py(1): f;b.py(2): g\"}",
    "\"X\", \"cat\": \"cuda_runtime\", \"name\": \"cudaLaunchKernel\", \"pid\": 9, \"tid\": 9, \"ts\": 1310, \"dur\": "
    "5, \"args\": {\"correlation\": 1}",
    "\"X\", \"cat\": \"kernel\", \"name\": \"gemm\", \"pid\": 0, \"tid\": 7, \"ts\": 1320, \"dur\": 200, \"args\": "
    "{\"correlation\": 1, \"blocks per SM\": 0.5}",
    "\"X\", \"cat\": \"cpu_op\", \"name\": \"autograd::engine::evaluate_function: A\", \"pid\": 9, \"tid\": 10, "
    "\"ts\": 1400, \"dur\": 90, \"args\": {\"Sequence number\": 4}",
    "\"X\", \"cat\": \"cuda_runtime\", \"name\": \"cudaLaunchKernel\", \"pid\": 9, \"tid\": 10, \"ts\": 1410, \"dur\": "
    "5, \"args\": {\"correlation\": 2}",
    "\"X\", \"cat\": \"kernel\", \"name\": \"ncclKernel_AllReduce\", \"pid\": 0, \"tid\": 8, \"ts\": 1520, \"dur\": "
    "100, \"args\": {\"correlation\": 2, "
    "\"In msg nelems\": 99, \"dtype\": \"Float\", \"Group size\": 2}",
    "\"X\", \"cat\": \"cuda_runtime\", \"name\": \"cudaMemcpyAsync\", \"pid\": 9, \"tid\": 9, \"ts\": 1550, \"dur\": "
    "99, \"args\": {\"correlation\": 3}",
    "\"X\", \"cat\": \"gpu_memcpy\", \"name\": \"Memcpy DtoH\", \"pid\": 0, \"tid\": 7, \"ts\": 1630, \"dur\": 2, "
    "\"args\": {\"correlation\": 3, \"bytes\": 4}",
    "\"X\", \"cat\": \"cuda_sync\", \"name\": \"Stream Wait Event\", \"pid\": 0, \"tid\": 8, \"ts\": 1405, \"dur\": 1, "
    "\"args\": {\"wait_on_stream\": 7, "
    "\"wait_on_cuda_event_record_corr_id\": 1}",
    "\"B\", \"cat\": \"user_annotation\", \"name\": \"Optimizer.step#SGD.step\", \"pid\": 9, \"tid\": 9, \"ts\": 1700, "
    "\"args\": {\"a\": 1}",
    "\"E\", \"pid\": 9, \"tid\": 9, \"ts\": 1800, \"args\": {\"b\": [2]}",
    "\"i\", \"name\": \"[memory]\", \"pid\": 9, \"tid\": 9, \"ts\": 1305, \"args\": {\"Bytes\": 64, \"Addr\": 8, "
    "\"Device Type\": 1, \"Device Id\": 0}",
    "\"C\", \"name\": \"load\", \"pid\": 9, \"ts\": 1305, \"args\": {\"value\": 1.5}",
    "\"M\", \"name\": \"thread_name\", \"pid\": 9, \"tid\": 9, \"args\": {\"name\": \"main\"}",
};

static void write_trace(Arena *arena, const char *path, int rank, uint64_t *random, size_t mutations) {
    static const char *const splices[] = {"\"", "\\", "{", "}",           "[",   "]", ",",    ":",    "\n",
                                          "-",  "0",  "9", "99999999999", "e15", ".", "\xFF", "null", "1"};
    Buffer text = {0};
    assert_true(buffer_format(arena, &text,
                              "{\"distributedInfo\": {\"rank\": %d, \"world_size\": 2}, \"baseTimeNanoseconds\": "
                              "1700000000000000000, \"traceEvents\": [",
                              rank));
    for (size_t i = 0; i < COUNT_OF(events); i++)
        assert_true(buffer_format(arena, &text, "%s\n  {\n    \"ph\": %s\n  }", i ? "," : "", events[i]));
    assert_true(buffer_add(arena, &text, STR("\n  ], \"deviceProperties\": [{\"id\": 0, \"name\": \"A100\"}]}")));
    while (mutations--) {
        size_t at = random_below(random, text.count),
               cut = random_below(random, 30) ? random_below(random, 3) : text.count;
        // Half of them go for the numbers, which keeps the JSON valid and tries the analyses instead.
        for (bool wants_digit = random_below(random, 2);
             wants_digit && at + 1 < text.count && !is_digit(text.items[at]);)
            at++;
        Buffer changed = {0};
        assert_true(buffer_add(arena, &changed, (Str){text.items, at}) &&
                    buffer_add(arena, &changed, str(splices[random_below(random, COUNT_OF(splices))])) &&
                    buffer_add(arena, &changed, str_skip(buffer_str(&text), at + cut)));
        text = changed;
    }
    assert_true(publish_file(path, buffer_str(&text), true));
}

static void assert_budget_sums_to_the_loop(Run *run) {
    Report report;
    Error error = {0};
    assert_true(make_report(run, &WHOLE_RUN, &(RuleSettings){0}, &report, &error));
    if (report.ranks == 1 && report.training_ns != UNKNOWN && run->capture_count == 1) {
        int64_t total = 0;
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++) total += report.budget[cause];
        assert_int_equal(total, report.training_ns);
    }
    arena_free(&report.arena);
}

TEST(no_damage_crashes_a_view) {
    Arena outer = {0};
    const char *folder = make_scratch_folder(&outer);
    uint64_t random = 6;
    size_t opened = 0, rounds = 1500;
    for (size_t round = 0; round < rounds; round++) {
        Arena arena = {0};
        const char *paths[] = {path_join(&arena, folder, "0.json"), path_join(&arena, folder, "1.json")};
        for (int rank = 0; rank < 2; rank++) write_trace(&arena, paths[rank], rank, &random, random_below(&random, 8));
        Found found;
        Run run = {0};
        Error error = {0};
        if (find_runs(&arena, &(TextVec){paths, 1 + round % 2, 0}, NULL, &found, &error) &&
            run_open(&run, found.runs.items, (RunOptions){.threads = 1}, &error)) {
            opened++;
            for (size_t i = 0; i < view_count; i++) {
                Table table;
                assert_true(run_views(&run, &WHOLE_RUN, &(Request){.view = all_views[i], .result = &table}, 1, &error));
                table_free(&table);
            }
            assert_budget_sums_to_the_loop(&run);
        } else {
            assert_non_null(strstr(error.message, folder));
        }
        run_close(&run);
        arena_free(&arena);
    }
    assert_true(opened > rounds * 8 / 10);
    assert_true(remove_scratch_folder(folder));
    arena_free(&outer);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_damage_crashes_a_view)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
