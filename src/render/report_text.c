#include "base/files.h"
#include "render/reports.h"

#include <ctype.h>
#include <inttypes.h>

enum { BAR_WIDTH = 72, MOST_CAUSES = 7, MOST_FINDINGS = 3 };

typedef struct {
    FILE *out;
    Arena arena;
    Screen screen;
    const Report *report;
} Page;

static bool print_paragraph(const Page *page, const char *style, const char *indent, const char *text) {
    return print_wrapped(page->out, page->screen, style, indent, text);
}

static Figure show_speedup(double speedup) {
    Figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*fx", speedup < 1.095 ? 2 : speedup < 9.95 ? 1 : 0, speedup);
    return figure;
}

static const char *describe_finding(Page *page, const Finding *finding) {
    const Location *location = &finding->location;
    Buffer text = {0};
    bool done = buffer_add(&page->arena, &text, str(finding->summary));
    if (location->file) {
        Str file = path_name(str(location->file));
        bool is_named = strcmp(location->function, "<module>") != 0;
        done = done && buffer_format(&page->arena, &text, ", %s%s%s%.*s", is_named ? "in " : "at ",
                                     is_named ? location->function : "", is_named ? " (" : "", STR_ARGS(file));
        if (location->line != UNKNOWN) done = done && buffer_format(&page->arena, &text, ":%" PRId64, location->line);
        done = done && buffer_add(&page->arena, &text, is_named ? STR(")") : STR(""));
    }
    if (finding->action) done = done && buffer_format(&page->arena, &text, ". %s", finding->action);
    if (!isnan(finding->speedup.likely))
        done =
            done && buffer_format(&page->arena, &text, ": about %s faster", show_speedup(finding->speedup.likely).text);
    return done && buffer_add(&page->arena, &text, STR(".")) ? text.items : NULL;
}

static bool print_verdict(Page *page, const Finding *finding) {
    TRY(print_paragraph(page, "1", "", describe_finding(page, finding)));
    if (!finding->reason) return true;
    Figure low = show_speedup(finding->speedup.low), high = show_speedup(finding->speedup.high);
    const char *range = isnan(finding->speedup.likely) || !strcmp(low.text, high.text)
                            ? ""
                            : text_format(&page->arena, " Expect %s to %s.", low.text, high.text);
    return range && print_paragraph(page, "", "",
                                    text_format(&page->arena, "%c%s.%s", toupper((unsigned char)finding->reason[0]),
                                                finding->reason + 1, range));
}

static bool print_all_clear(Page *page, Cause largest) {
    const Report *report = page->report;
    double useful = (double)(report->budget[CAUSE_COMPUTE] + report->budget[CAUSE_OPTIMIZER]) / budget_total(report);
    double share = (double)report->budget[largest] / budget_total(report);
    const char *span = report->steps ? "loop" : "capture";
    if (report->is_coarse && largest == CAUSE_COMPUTE)
        return print_paragraph(page, "1", "",
                               text_format(&page->arena,
                                           "No bottleneck is visible, but this source does not measure all of a step: "
                                           "the %.0f%% shown as compute may hold other work.",
                                           100 * share));
    // Saying that all is well takes more than no rule having fired.
    if (useful >= 0.7 && report->steps)
        return print_paragraph(
            page, "1", "",
            text_format(&page->arena, "No bottleneck found: %.0f%% of the loop is forward, backward and update work.",
                        100 * useful));
    return print_paragraph(page, "1", "",
                           text_format(&page->arena, "%sThe largest part of the %s is %s, at %.0f%%.",
                                       report->steps ? "" : "No steps were found. ", span, cause_name(largest),
                                       100 * share));
}

static const char *meaning_of(Cause cause) {
    static const char *const meanings[CAUSE_COUNT] = {"profiling itself",
                                                      "collecting garbage",
                                                      "compiling",
                                                      "saving",
                                                      "validating",
                                                      "waiting for a slower rank",
                                                      "collectives that nothing hides",
                                                      "getting the next batch",
                                                      "copies to and from the device",
                                                      "the update",
                                                      "forward and backward",
                                                      "the device waits for launches",
                                                      "other code in the loop"};
    return meanings[cause];
}

// Colours go by cause, from a palette that colour-blind readers can tell apart. Without colour, fills go by place.
static void print_fill(const Page *page, Cause cause, size_t place, size_t count) {
    static const int colours[CAUSE_COUNT] = {240, 137, 141, 101, 175, 160, 205, 214, 227, 74, 32, 36, 166};
    static const char *const shades[] = {"█", "▒", "▓", "░"}, *const marks[] = {"#", "=", "+", "~", ":", "o", "x", "."};
    const char *fill = !page->screen.unicode ? marks[min_size(place, MOST_CAUSES)]
                       : page->screen.colour ? "█"
                                             : shades[place % 4];
    if (page->screen.colour) fprintf(page->out, "\033[38;5;%dm", colours[cause]);
    for (size_t i = 0; i < count; i++) fputs(fill, page->out);
    if (page->screen.colour) fputs("\033[0m", page->out);
}

static void print_budget(const Page *page, const Cause *causes, size_t count) {
    const Report *report = page->report;
    size_t width = page->screen.width ? min_size(page->screen.width - 4, BAR_WIDTH) : BAR_WIDTH, drawn = 0;
    double total = budget_total(report), so_far = 0, rest = 0;
    fputs("\n  ", page->out);
    for (size_t i = 0; i < count; i++) {
        so_far += (double)report->budget[causes[i]];
        size_t end = (size_t)lround(so_far / total * (double)width);
        print_fill(page, causes[i], i, end - drawn);
        drawn = end;
    }
    fputs("\n", page->out);
    for (size_t i = 0; i < count; i++) {
        double share = (double)report->budget[causes[i]] / total;
        if (i >= MOST_CAUSES || share < 0.0005) {
            rest += share;
            continue;
        }
        fputs("  ", page->out);
        print_fill(page, causes[i], i, 2);
        fprintf(page->out, " %-13s %5.1f%% %9s  %s\n", cause_name(causes[i]), 100 * share,
                show_figure(integer(report->budget[causes[i]] / max_i64(report->budget_ranks, 1)), UNIT_DURATION).text,
                meaning_of(causes[i]));
    }
    if (rest >= 0.0005) fprintf(page->out, "     %-13s %5.1f%%\n", "the rest", 100 * rest);
}

static const char *describe_job(Page *page) {
    const Report *report = page->report;
    Arena *arena = &page->arena;
    Buffer text = {0};
    bool done = true;
    if (report->steps)
        done = buffer_format(arena, &text, "%" PRId64 " step%s of %s, ", report->steps, report->steps == 1 ? "" : "s",
                             show_figure(integer(report->step_ns), UNIT_DURATION).text);
    if (!isnan(report->samples_per_s))
        done = done &&
               buffer_format(arena, &text, "%s samples/s, ", show_figure(real(report->samples_per_s), UNIT_REAL).text);
    if (!isnan(report->tokens_per_s))
        done = done &&
               buffer_format(arena, &text, "%s tokens/s, ", show_figure(real(report->tokens_per_s), UNIT_REAL).text);
    if (!isnan(report->mfu)) done = done && buffer_format(arena, &text, "%.1f%% of peak FLOPs, ", 100 * report->mfu);
    const char *basis = !strcmp(report->basis, "host")           ? "the host"
                        : !strcmp(report->basis, "device_trace") ? "the device's trace"
                                                                 : "device events";
    done = done && buffer_format(arena, &text, "%" PRId64 " rank%s, timed by %s.", report->ranks,
                                 report->ranks == 1 ? "" : "s", basis);
    if (report->initialization_ns != UNKNOWN)
        done = done && buffer_format(arena, &text, " Initialization %s, training %s",
                                     show_figure(integer(report->initialization_ns), UNIT_DURATION).text,
                                     show_figure(integer(report->training_ns), UNIT_DURATION).text);
    if (report->finalization_ns != UNKNOWN)
        done = done && buffer_format(arena, &text, ", finalization %s",
                                     show_figure(integer(report->finalization_ns), UNIT_DURATION).text);
    if (report->initialization_ns != UNKNOWN) done = done && buffer_add(arena, &text, STR("."));
    if (report->status > STATUS_FINISHED && !report->ending.kind)
        done = done && buffer_format(arena, &text, " The job %s.",
                                     report->status == STATUS_FAILED   ? "failed"
                                     : report->status == STATUS_KILLED ? "was killed"
                                                                       : "is still running");
    return done ? text.items : NULL;
}

static bool print_failure(Page *page) {
    const char *summary = page->report->ending.summary;
    if (!summary || page->report->status == STATUS_FINISHED) return true;
    TRY(print_paragraph(page, "1", "",
                        text_format(&page->arena, "The job %s%s", summary, str_ends(str(summary), ".") ? "" : ".")));
    fputs("\n", page->out);
    return true;
}

static bool print_page(Page *page) {
    const Findings *findings = &page->report->findings;
    Cause causes[CAUSE_COUNT];
    size_t count = causes_by_time(page->report, causes),
           shown = findings->count &&
                   (findings->items[0].severity > SEVERITY_INFO || !strcmp(findings->items[0].rule, "python_profile"));
    TRY(print_failure(page));
    bool has_only_tensors = count == 0 && page->report->has_tensors;
    if (has_only_tensors && !shown)
        TRY(print_paragraph(page, "1", "",
                            "No fault found in the saved tensors, which `stepscope show tensors` lists."));
    else if (count == 0 && findings->count == 0)
        return print_paragraph(page, "1", "", "There is no training to report on.");
    for (size_t i = 0; count == 0 && i < findings->count; i++) TRY(print_verdict(page, &findings->items[i]));
    if (count == 0) return true;
    TRY(shown ? print_verdict(page, &findings->items[0]) : print_all_clear(page, causes[0]));
    print_budget(page, causes, count);
    fputs("\n", page->out);
    TRY(print_paragraph(page, "2", "", describe_job(page)));
    for (; shown < findings->count && shown < MOST_FINDINGS; shown++) {
        const char *finding = describe_finding(page, &findings->items[shown]);
        TRY(finding &&
            print_paragraph(page, "", "",
                            text_format(&page->arena, "%s: %s",
                                        findings->items[shown].severity == SEVERITY_INFO ? "Minor" : "Also", finding)));
    }
    if (!isnan(page->report->combined.likely))
        fprintf(page->out, "With all the fixes together: about %s faster.\n",
                show_speedup(page->report->combined.likely).text);
    if (shown < findings->count)
        fprintf(page->out, "%zu more finding%s in --format json.\n", findings->count - shown,
                findings->count - shown == 1 ? " is" : "s are");
    return true;
}

bool print_report_text(FILE *out, const Report *report, Screen screen) {
    Page page = {.out = out, .screen = screen, .report = report};
    bool done = print_page(&page);
    arena_free(&page.arena);
    return done;
}
