// Holds this processor's splitter and the portable one to a byte-by-byte model, on seeded random text.
#include "base/json/masks.h"
#include "base/json/split.h"
#include "random.h"

#include <stdio.h>

enum { CASES = 100000, LONGEST = 700 };

typedef struct {
    char skeleton[LONGEST + 64];
    size_t skeleton_length, numbers, length;
    Str number[LONGEST];
} Model;

static SplitResult split_slowly(Str text, Model *model) {
    bool in_string = false, is_escaped = false, after_colon = false;
    size_t depth = 0;
    model->skeleton_length = model->numbers = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.data[at];
        if (after_colon && (is_digit(c) || c == '-')) {
            size_t length = scalar_number_length(text.data + at);
            model->number[model->numbers++] = (Str){text.data + at, length};
            at += length - 1;
            c = JSON_HOLE;
        } else if ((unsigned char)c < ' ' && (in_string || !is_space(c))) {
            return SPLIT_INVALID;
        }
        model->skeleton[model->skeleton_length++] = c;
        if (c == '"' && !is_escaped) in_string = !in_string;
        is_escaped = c == '\\' && !is_escaped;
        after_colon = !in_string && (c == ':' || (after_colon && is_space(c)));
        if (!in_string && c == '{') depth++;
        if (!in_string && c == '}' && --depth == 0) {
            model->length = at + 1;
            return SPLIT_DONE;
        }
    }
    return SPLIT_UNFINISHED;
}

static Str make_text(uint64_t *random, char *text) {
    static const char *const pieces[] = {"\"key\":",
                                         "\"k\": ",
                                         ":",
                                         "12",
                                         "-3.5e+7",
                                         "1234567890123456789012345678901234567890",
                                         ",",
                                         " ",
                                         "\r\n\t",
                                         "\"a{b}:1\"",
                                         "\"q\\\"\"",
                                         "\"\\\\\"",
                                         "\"\xC3\xA9\"",
                                         "[1, 2]",
                                         "{\"n\":0}",
                                         "true",
                                         "                                                                      "};
    static const char *const rare[] = {"\"", "\\", "{", "}", "}", "\x01", "\x7F", "\xFF", "/", "\x0B"};
    size_t length = 1, wanted = random_below(random, LONGEST - 100);
    text[0] = '{';
    while (length < wanted) {
        const char *piece = random_below(random, 40) ? pieces[random_below(random, COUNT_OF(pieces))]
                                                     : rare[random_below(random, COUNT_OF(rare))];
        length = (size_t)(stpcpy(text + length, piece) - text);
    }
    if (random_below(random, 8)) text[length++] = '}';
    text[length] = '\0';
    // What lies in the padding must make no difference.
    memset(text + length + 1, "}\":"[random_below(random, 3)], JSON_SPLIT_PADDING);
    return (Str){text, length};
}

static bool agrees(JsonSplitter splitter, JsonSplit *split, Str text, SplitResult expected, const Model *model) {
    TRY(splitter(split, text) == expected);
    return expected != SPLIT_DONE ||
           (split->length == model->length &&
            str_equal(buffer_str(&split->skeleton), (Str){model->skeleton, model->skeleton_length}) &&
            split->numbers.count == model->numbers &&
            !memcmp(split->numbers.items, model->number, model->numbers * sizeof(Str)));
}

int main(void) {
    Arena arena = {0};
    JsonSplit split = {.arena = &arena};
    Model model;
    char text[LONGEST + 2 * JSON_SPLIT_PADDING];
    size_t outcomes[SPLIT_NO_MEMORY] = {0}, failures = 0;
    uint64_t random = 1;
    for (size_t i = 0; i < CASES; i++) {
        Str sample = make_text(&random, text);
        SplitResult expected = split_slowly(sample, &model);
        outcomes[expected]++;
        if (agrees(json_best_splitter(), &split, sample, expected, &model) &&
            agrees(json_split_portable, &split, sample, expected, &model))
            continue;
        if (failures++ == 0) printf("case %zu differs: %s\n", i, text);
    }
    arena_free(&arena);
    printf("%s splitter: %zu of %d cases differ (%zu whole, %zu unfinished, %zu invalid)\n",
           json_best_splitter() == json_split_portable ? "portable" : "vector", failures, CASES, outcomes[SPLIT_DONE],
           outcomes[SPLIT_UNFINISHED], outcomes[SPLIT_INVALID]);
    return failures || outcomes[SPLIT_DONE] < CASES / 10 || outcomes[SPLIT_UNFINISHED] < CASES / 100 ||
           outcomes[SPLIT_INVALID] < CASES / 100;
}
