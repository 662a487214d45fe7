#include "library/call.h"

#include <locale.h>

static bool copy_words(const char *const *words, Arguments *arguments) {
    Arena *arena = &arguments->arena;
    for (; *words; words += 2) {
        OptionValue given = {text_copy(arena, str(words[0])), text_copy(arena, str(words[1]))};
        TRY(given.name && given.value);
        TRY(given.name[0] ? vec_push(arena, &arguments->options, given)
                          : vec_push(arena, &arguments->operands, given.value));
    }
    return true;
}

RunHandle *stepscope_private_new_opened(const char *const *words) {
    RunHandle *opened = calloc(1, sizeof *opened);
    if (!opened || copy_words(words, &opened->arguments)) return opened;
    stepscope_private_free_opened(opened);
    return NULL;
}

void stepscope_private_free_opened(RunHandle *opened) {
    shared_run_free(&opened->shared);
    if (opened->attachment) opened->close_attachment(opened->attachment);
    run_close(&opened->job.run);
    arena_free(&opened->arguments.arena);
    free(opened);
}

LibraryCall *stepscope_private_new_call(const char *const *words) {
    LibraryCall *call = calloc(1, sizeof *call);
    if (!call || copy_words(words, &call->arguments)) return call;
    stepscope_private_free_call(call);
    return NULL;
}

void stepscope_private_free_call(LibraryCall *call) {
    table_free(&call->table);
    arena_free(call_arena(call));
    free(call);
}

static void set_canceller(RunHandle *opened, const atomic_bool *is_cancelled) {
    if (opened) opened->job.run.options.is_cancelled = is_cancelled;
}

bool stepscope_private_perform(LibraryCall *call, bool (*work)(LibraryCall *, Error *), RunHandle *opened,
                               RunHandle *baseline, Error *error) {
    // The program may have chosen a locale with a decimal comma.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    TRY(plain);
    locale_t chosen = uselocale(plain);
    set_canceller(call->opened = opened, &call->is_cancelled);
    set_canceller(call->baseline = baseline, &call->is_cancelled);
    bool done = work(call, error);
    set_canceller(opened, NULL);
    set_canceller(baseline, NULL);
    call->opened = call->baseline = NULL;
    uselocale(chosen);
    freelocale(plain);
    return done;
}

void stepscope_private_cancel(LibraryCall *call) { call->is_cancelled = true; }

int stepscope_private_blame(const LibraryCall *call) { return (int)call->error_kind; }

Str stepscope_private_text(const LibraryCall *call) { return buffer_str(&call->text); }

bool call_question(LibraryCall *call, Question *question, Error *error) {
    *question = WHOLE_RUN;
    TRY(read_selection_options(&call->arguments, &question->selection, error) &&
        check_selection(&call->opened->job.run, &question->selection, error) &&
        (!call->baseline || check_selection(&call->baseline->job.run, &question->selection, error)));
    call->error_kind = ERROR_OF_INPUT;
    return true;
}

bool call_print(LibraryCall *call, bool (*print)(FILE *, void *, Error *), void *context, Error *error) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    TRY(out);
    bool done = print(out, context, error) && !ferror(out);
    done = fclose(out) == 0 && done && buffer_add(call_arena(call), &call->text, (Str){bytes, size});
    free(bytes);
    return done;
}
