// The web UI, which the build puts into the executable. Each ends with a NUL.
#pragma once

// One HTML document with its script and style inside. Data for it may follow its last byte.
extern const char web_page[];
// The content security policy that lets just that script and style run.
extern const char web_policy[];
