// A log that is followed in pieces reads as the file does.
#include "harness.h"

#include "base/clock.h"
#include "log/tail.h"
#include "log/writer.h"
#include "scratch_folder.h"

#include <fcntl.h>
#include <unistd.h>

enum { BLOCKS = 6, RECORDS_PER_BLOCK = 8 };

// Times count up from `start`, and every fourth record defines a label. Blocks need no header of their own log.
static Str make_log(Arena *arena, const char *folder, int64_t start) {
    Buffer whole = {0};
    assert_true(make_folders(path_join(arena, folder, PROCESSES_FOLDER)));
    for (int64_t block = 0; block < BLOCKS; block++) {
        LogWriter *writer = log_open(folder, PROCESSES_FOLDER, &(Manifest){.role = "process"});
        const char *path = text_format(arena, "%s/" PROCESSES_FOLDER "/%s.log", folder, log_name(writer));
        for (int64_t i = block * RECORDS_PER_BLOCK; i < (block + 1) * RECORDS_PER_BLOCK; i++)
            log_write(writer, &(Record){i % 4 ? RECORD_SAMPLE : RECORD_LABEL, start + i, FIELDS(i), .text = STR("x")});
        log_close(writer);
        Buffer bytes = {0};
        assert_true(read_file(arena, path, &bytes) &&
                    buffer_add(arena, &whole, str_skip(buffer_str(&bytes), block ? sizeof(LogHeader) : 0)));
    }
    return buffer_str(&whole);
}

static void assert_same_records(LogTails *tails, const char *path, int64_t cut) {
    LogReader file, tail;
    Error error = {0};
    log_tails_expire(tails);
    assert_true(log_reader_open(&file, path, &error) && log_tail_open(tails, path, &tail, &error));
    Record wanted, found;
    while (log_read(&file, &wanted)) {
        if (wanted.time <= cut && !record_lasts(&wanted)) continue;
        assert_true(log_read(&tail, &found) && found.kind == wanted.kind && found.fields[0] == wanted.fields[0]);
        assert_true(found.time == (wanted.time > cut ? wanted.time : cut) && str_equal(found.text, wanted.text));
    }
    assert_true(!log_read(&tail, &found) && tail.damaged_blocks == file.damaged_blocks && tail.torn_at == file.torn_at);
    log_reader_close(&file);
    log_reader_close(&tail);
}

TEST(however_it_grows_is_damaged_or_is_forgotten) {
    Arena arena = {0};
    const char *folder = make_scratch_folder(&arena), *path = path_join(&arena, folder, "growing.log");
    int64_t start = monotonic_ns() + 3600 * SECOND;
    Str log = make_log(&arena, folder, start);
    if (log.length <= sizeof(LogHeader)) abort();
    for (uint64_t trial = 0, seed = 0; trial < 200; trial++) {
        char *bytes = text_copy(&arena, log);
        if (trial % 2) bytes[sizeof(LogHeader) + random_below(&seed, log.length - sizeof(LogHeader))] ^= 0x10;
        LogTails *tails = log_tails_new();
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
        int64_t cut = 0;
        for (size_t written = 0, end = sizeof(LogHeader); written < log.length; end += 1 + random_below(&seed, 90)) {
            if (end > log.length) end = log.length;
            assert_true(write_all(fd, bytes + written, end - written));
            written = end;
            assert_same_records(tails, path, cut);
            if (random_below(&seed, 3)) continue;
            cut = (cut ? cut : start) + (int64_t)random_below(&seed, (size_t)2 * RECORDS_PER_BLOCK);
            assert_true(log_tail_forget(tails, path, cut, 0));
        }
        close(fd);
        log_tails_free(tails);
    }
    assert_true(remove_scratch_folder(folder));
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(however_it_grows_is_damaged_or_is_forgotten)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
