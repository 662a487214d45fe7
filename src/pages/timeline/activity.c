// What ran in a range of time: its steps, operators and functions, each with only its main columns.
#include "pages/request.h"

enum { MOST_ROWS = 2000 };

static const struct {
    const char *view, *columns;
} parts[] = {{"steps", "rank step mode duration_ns"},
             {"ops", "name calls self_ns device_ns"},
             {"functions", "function file self_ns"}};

bool answer_activity(PageRequest *request, Error *error) {
    Interval window;
    Table tables[COUNT_OF(parts)] = {0};
    Request requests[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        requests[i] = (Request){.most_rows = MOST_ROWS, .result = &tables[i]};
        TRY(find_view(parts[i].view, NULL, &requests[i].view, error));
    }
    TRY(request_window(request, &window, error));
    json_put(&request->answer, "start", integer(window.start));
    json_put(&request->answer, "end", integer(window.end));
    bool done = run_views(request->run, &request->question, requests, COUNT_OF(parts), error);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        json_open(&request->answer, parts[i].view, '{');
        if (done) put_table(&request->answer, &tables[i], parts[i].columns, MOST_ROWS);
        json_close(&request->answer, '}');
        table_free(&tables[i]);
    }
    return done;
}
