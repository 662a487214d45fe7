// What ran in a range of time: its steps, operators and functions, each with only its main columns.
#include "pages/ask.h"

enum { MOST_ROWS = 2000 };

static const struct {
    const char *view, *columns;
} parts[] = {{"steps", "rank step mode duration_ns"},
             {"ops", "name calls self_ns device_ns"},
             {"functions", "function file self_ns"}};

bool answer_activity(Ask *ask, Error *error) {
    Interval window;
    Table tables[COUNT_OF(parts)] = {0};
    Request requests[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        requests[i] = (Request){.most_rows = MOST_ROWS, .result = &tables[i]};
        TRY(find_view(parts[i].view, NULL, &requests[i].view, error));
    }
    TRY(ask_window(ask, &window, error));
    json_put(&ask->answer, "start", integer(window.start));
    json_put(&ask->answer, "end", integer(window.end));
    bool done = run_views(ask->run, &ask->question, requests, COUNT_OF(parts), error);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        json_open(&ask->answer, parts[i].view, '{');
        if (done) put_table(&ask->answer, &tables[i], parts[i].columns, MOST_ROWS);
        json_close(&ask->answer, '}');
        table_free(&tables[i]);
    }
    return done;
}
