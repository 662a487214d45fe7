// What the frame around the pages needs: the selectors' choices, and whether the run has changed.
#include "pages/request.h"

static void put_captures(PageRequest *request) {
    Json *json = &request->answer;
    json_open(json, "captures", '[');
    for (size_t i = 0; i < request->run->members.count; i++) {
        const Member *member = &request->run->members.items[i];
        if (!member_is_asked(request->run, member, &request->question.selection, true)) continue;
        json_open(json, NULL, '{');
        json_put(json, "rank", integer(member->rank));
        json_put(json, "host", word(member->host));
        json_close(json, '}');
    }
    json_close(json, ']');
}

bool answer_about(PageRequest *request, Error *error) {
    (void)error;
    Json *json = &request->answer;
    json_put(json, "run", word(request->run->found.name));
    json_put(json, "edition", integer(request->shared->edition));
    json_flag(json, "live", run_is_live(request->run));
    put_captures(request);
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
