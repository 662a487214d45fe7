// Mutates a SageMaker tree and Python profiles at random, and takes every view and the report. The sanitizers watch.
#include "harness.h"

#include "engine/report/report.h"
#include "scratch_folder.h"

#define SEGMENT "framework/pytorch/cprofile/5-a/train-1-stepstart-1700000050001000.5_train-1-stepend-1700000050001900"
#define TRACE "framework/tensorflow/detailed_profiling/1/000000001/plugins/profile/1/a.trace.json"
#define TRACK(pid, name) "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":" #pid ",\"args\":{\"name\":\"" name "\"}},\n"
#define SPAN(pid, name, ts, args)                                                                                      \
    "{\"name\":\"" name "\",\"pid\":" #pid ",\"ph\":\"X\",\"ts\":" #ts ",\"dur\":400,\"args\":{" args "}},\n"
#define BASE                                                                                                           \
    "[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":0,\"args\":{\"start_time_since_epoch_in_micros\":"             \
    "1700000050000000}},\n"
#define RECORD(time)                                                                                                   \
    "{\"Type\":\"cpu\",\"Name\":\"cpu0\",\"Dimension\":\"CPUUtilization\",\"Value\":4.76,\"NodeId\":\"a\","            \
    "\"Timestamp\":17000000" #time "}\n"
#define ONE "i\1\0\0\0"
#define SECONDS "g\0\0\0\0\0\0\xF0?"
#define FIGURES ONE ONE SECONDS SECONDS
#define TEXT(literal)                                                                                                  \
    { literal, sizeof(literal) - 1 }

// clang-format off
static const struct {
    const char *name;
    Str text;
} files[] = {
    {"system/incremental/1700000040.a.json", TEXT(RECORD(41.5) RECORD(42.5) RECORD(59.25))},
    {"framework/pevents/1/1700000050009000_5-a_pythontimeline.json", TEXT(BASE
        TRACK(1, "Step:ModeKeys.TRAIN") TRACK(2, "Step:ModeKeys.EVAL") TRACK(3, "DataLoaderIter")
        TRACK(4, "DataLoaderWorker") TRACK(5, "gpu_functions-dev:0")
        SPAN(1, "s", 0, "\"step_num\":\"0\"") SPAN(1, "s", 1000, "\"step_num\":\"1\"")
        SPAN(2, "s", 2000, "\"step_num\":\"0\"") SPAN(3, "GetNext", 500, "") SPAN(4, "w", 90, "\"worker_id\":1")
        SPAN(5, "k", 100, "\"tid\":1"))},
    {"framework/pevents/1/1700000050009000_5-a_horovod_timeline.json", TEXT(BASE TRACK(1, "grad")
        "{\"ph\":\"B\",\"name\":\"NEGOTIATE_ALLREDUCE\",\"ts\":5,\"pid\":1},\n{\"ph\":\"E\",\"ts\":9,\"pid\":1},\n"
        SPAN(1, "ALLREDUCE", 700, ""))},
    {TRACE, TEXT("{\"traceEvents\":[" TRACK(7, "/host:CPU") TRACK(1, "/device:GPU:0")
        SPAN(7, "train", 0, "\"step_num\":\"3\"") SPAN(7, "PjitFunction(f)", 10, "") SPAN(7, "$a.py:3 f", 20, "")
        SPAN(7, "dot", 30, "\"hlo_op\":\"dot\",\"hlo_module\":\"jit_f\",\"run_id\":\"-4\"")
        SPAN(7, "aws_marker-ApplyGradient/a:Add", 500, "") SPAN(1, "k", 40, "\"correlation_id\":\"2\"") "{}]}")},
    {SEGMENT "/python_stats", TEXT("\xFB\xA9\3\xDA\4a.py" ONE "z\1f)\5" FIGURES "{0"
        "\xA9\3r\2\0\0\0l\1\0\0\0\7\0z\1g)\5" FIGURES "{r\1\0\0\0)\4" FIGURES "r\3\0\0\0)\4" FIGURES "00")},
    {SEGMENT "/python_stats.json", TEXT("{\"start_time\":1700000050.1,\"root_frame\":{\"function\":\"f\","
        "\"file_path\":\"a.py\",\"line_no\":3,\"time\":0.9,\"children\":[{\"function\":\"[self]\",\"time\":0.2},"
        "{\"function\":\"g\",\"time\":0.5,\"children\":[]}]}}")},
    {"speedscope", TEXT("{\"shared\":{\"frames\":[{\"name\":\"f\",\"file\":\"a.py\",\"line\":3},{\"name\":\"g\"}]},"
        "\"profiles\":[{\"type\":\"sampled\",\"unit\":\"seconds\",\"samples\":[[0,1],[0]],\"weights\":[1,2]},"
        "{\"type\":\"evented\",\"unit\":\"none\",\"events\":[{\"type\":\"O\",\"at\":1,\"frame\":0},"
        "{\"type\":\"C\",\"at\":5,\"frame\":0}]}]}")},
    {"folded", TEXT("process 1:\"a;b\";thread (2): x;f (a.py:3);g (a.py:9) 12\nf (a.py:3);f (a.py:4) 7\n")},
};
// clang-format on

static void write_mutated(Arena *arena, const char *path, Str text, uint64_t *random) {
    static const char *const splices[] = {"\"", "\\", "{", "}",   "[", "]",    ",", ":", ";",  "\n",
                                          "-",  "0",  "9", "e15", ".", "\xFF", "r", ")", "\1", "99999999999"};
    for (size_t mutations = random_below(random, 4); mutations && text.length; mutations--) {
        size_t at = random_below(random, text.length),
               cut = random_below(random, 20) ? random_below(random, 3) : text.length;
        for (bool wants_digit = random_below(random, 2);
             wants_digit && at + 1 < text.length && !is_digit(text.data[at]);)
            at++;
        Buffer changed = {0};
        assert_true(buffer_add(arena, &changed, (Str){text.data, at}) &&
                    buffer_add(arena, &changed, str(splices[random_below(random, COUNT_OF(splices))])) &&
                    buffer_add(arena, &changed, str_skip(text, at + cut)));
        text = buffer_str(&changed);
    }
    assert_true(make_folders(text_copy(arena, path_folder(str(path)))) && publish_file(path, text, true));
}

static bool opens(Arena *arena, const char *path) {
    Found found;
    Run run = {0};
    Error error = {0};
    bool is_open = find_runs(arena, &(TextVec){&path, 1, 0}, NULL, &found, &error) &&
                   run_open(&run, found.runs.items, (RunOptions){.threads = 1}, &error);
    if (is_open) {
        for (size_t i = 0; i < view_count; i++) {
            Table table;
            assert_true(run_views(&run, &WHOLE_RUN, &(Request){.view = all_views[i], .result = &table}, 1, &error));
            table_free(&table);
        }
        Report report;
        assert_true(make_report(&run, &WHOLE_RUN, &(RuleSettings){0}, &report, &error));
        arena_free(&report.arena);
    } else {
        assert_non_null(strstr(error.message, path));
        assert_null(strstr(error.message, "out of memory"));
    }
    run_close(&run);
    return is_open;
}

TEST(no_damage_crashes_a_view) {
    Arena outer = {0};
    const char *folder = make_scratch_folder(&outer);
    uint64_t random = 7;
    size_t opened[COUNT_OF(files)] = {0}, rounds = 300;
    for (size_t round = 0; round < rounds; round++) {
        Arena arena = {0};
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            const char *path = path_join(&arena, folder, files[i].name);
            write_mutated(&arena, path, files[i].text, &random);
            opened[i] += opens(&arena, path);
        }
        assert_true(opens(&arena, folder));
        arena_free(&arena);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) assert_true(opened[i] > rounds / 4);
    assert_true(remove_scratch_folder(folder));
    arena_free(&outer);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_damage_crashes_a_view)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
