// What ran in a range of time: its steps, operators and functions, each with only its main columns.
#include "pages/ask.h"

enum { MOST_ROWS = 2000 };

static bool put_part(Ask *ask, const char *view, const char *columns, Error *error) {
    Table table;
    bool done = ask_view(ask, view, &table, error);
    json_open(&ask->answer, view, '{');
    if (done) put_table(&ask->answer, &table, columns, MOST_ROWS);
    json_close(&ask->answer, '}');
    table_free(&table);
    return done;
}

bool answer_activity(Ask *ask, Error *error) {
    Interval window;
    TRY(ask_window(ask, &window, error));
    json_put(&ask->answer, "start", integer(window.start));
    json_put(&ask->answer, "end", integer(window.end));
    return put_part(ask, "steps", "rank step mode duration_ns", error) &&
           put_part(ask, "ops", "name calls self_ns device_ns", error) &&
           put_part(ask, "functions", "function file self_ns", error);
}
