#include "pages/export.h"
#include "options/reading.h"

static const Option options[] = {{"output", 'o', "FILE", "the file to write; - for standard output"}, {0}};

static bool work(RunAccess *job, Arguments *arguments, int *status, Error *error) {
    *status = EXIT_DONE;
    if (!option_value(arguments, "output")) return fail(error, "give the file to write with -o FILE");
    return job_find_runs(job, arguments, 0, error) && job_open_run(job, error) &&
           job_open_output(job, arguments, error) && export_timeline(job->out, &job->run, &job->question, error);
}

static int run(Arguments *arguments, Error *error) { return run_reading(arguments, work, error); }

const Command export_command = {
    .name = "export",
    .summary =
        "Writes all ranks as one clock-aligned timeline, in Chrome trace JSON.\n"
        "It includes system metrics, and an arrow from each kernel launch to its GPU kernel. Open it in Perfetto.",
    .usage = "PATH... -o FILE [options]",
    .examples = "  stepscope export logs/ -o timeline.json\n"
                "  stepscope export logs/ --steps 5:7 --ranks 0,1 -o two-steps.json\n",
    .options = options,
    .shared_options = reading_options,
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
