// What the frame around the pages needs: the selectors' choices, and whether the run has changed.
#include "pages/ask.h"

static void put_captures(Ask *ask) {
    Json *json = &ask->answer;
    json_open(json, "captures", '[');
    for (size_t i = 0; i < ask->run->members.count; i++) {
        const Member *member = &ask->run->members.items[i];
        if (!member_is_asked(ask->run, member, &ask->question.selection, true)) continue;
        json_open(json, NULL, '{');
        json_put(json, "rank", integer(member->rank));
        json_put(json, "host", word(member->host));
        json_close(json, '}');
    }
    json_close(json, ']');
}

bool answer_about(Ask *ask, Error *error) {
    (void)error;
    Json *json = &ask->answer;
    json_put(json, "run", word(ask->run->found.name));
    json_put(json, "edition", integer(ask->subject->edition));
    json_flag(json, "live", run_is_live(ask->run));
    put_captures(ask);
    json_open(json, "views", '[');
    for (size_t i = 0; i < view_count; i++) {
        json_open(json, NULL, '{');
        json_put(json, "name", word(all_views[i]->name));
        json_put(json, "help", word(all_views[i]->help));
        json_close(json, '}');
    }
    json_close(json, ']');
    return true;
}
