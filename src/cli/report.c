#include "options/reading.h"
#include "pages/html_report.h"
#include "render/markdown.h"
#include "render/reports.h"
#include "supervisor/policy.h"

static const Option options[] = {
    {"format", 0, "F", "text (default), json, markdown, or html: the web UI as one file", "text json markdown html"},
    {"output", 'o', "FILE", "write to this file"},
    {"fail-on", 0, "LEVEL", "exit 1 if a finding has this severity or worse: warning or critical", "warning critical"},
    RULE_OPTIONS,
    {"peak-tflops", 0, "N", "one GPU's peak TFLOP/s, for model FLOPs utilisation (MFU)"},
    {0},
};

enum { AS_TEXT, AS_JSON, AS_MARKDOWN, AS_HTML };

static bool print_report(FILE *out, const Report *report, int format) {
    if (format == AS_TEXT) return print_report_text(out, report, describe_screen(out));
    return format == AS_JSON ? print_report_json(out, report) : print_report_markdown(out, report);
}

// The page makes its own report, from the run.
static bool print_html(RunAccess *job, const Arguments *arguments, const Rulebook *rules, Error *error) {
    for (size_t i = 0; i < job->found.warnings.count; i++)
        TRY(vec_push(&job->run.arena, &job->run.warnings, job->found.warnings.items[i]));
    return print_html_report(job->out, &job->run, &job->question, rules, &arguments->operands, error);
}

static bool work(RunAccess *job, Arguments *arguments, int *status, Error *error) {
    int format = AS_TEXT, gate = -1;
    Policy policy;
    TRY(option_choice(arguments, "format", &format, error) && option_choice(arguments, "fail-on", &gate, error) &&
        option_real(arguments, "peak-tflops", &job->question.peak_tflops, error) &&
        read_policy(arguments, false, &policy, error));
    if (format == AS_HTML) job->options.kept_bytes = KEPT_FOR_MANY_QUESTIONS;
    TRY(job_find_runs(job, arguments, 0, error) && job_open_run(job, error) && job_open_output(job, arguments, error));
    Report report;
    bool done = judge_run(&job->run, &job->question, &policy.rules, &report, error);
    for (size_t i = job->run.warnings.count; i < report.warnings.count; i++)
        print_message("warning: ", report.warnings.items[i]);
    for (size_t i = 0; i < job->found.warnings.count && done; i++)
        done = vec_push(&report.arena, &report.warnings, job->found.warnings.items[i]);
    done = done && (format == AS_HTML ? print_html(job, arguments, &policy.rules, error)
                                      : print_report(job->out, &report, format));
    if (gate >= 0 && report.findings.count && (int)report.findings.items[0].severity >= SEVERITY_WARNING + gate)
        *status = EXIT_GATE_FAILED;
    if (done && gate >= 0 && !gate_saw_all("--fail-on", &job->run)) *status = EXIT_BAD_INPUT;
    arena_free(&report.arena);
    return done;
}

static int run(Arguments *arguments, Error *error) { return run_reading(arguments, work, error); }

const Command report_command = {
    .name = "report",
    .summary = "Says where the time of a run or a trace goes, what slows it most, and what to change.",
    .usage = "PATH... [options]",
    .examples = "  stepscope report stepscope-runs/20260105-100000\n"
                "  stepscope report trace.pt.trace.json.gz --format json\n"
                "  stepscope report runs/a --format html -o report.html\n"
                "  stepscope report logs/ --steps 5:8 --fail-on warning\n",
    .options = options,
    .shared_options = reading_options,
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
