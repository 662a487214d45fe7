#pragma once

#include "read/chrome/events.h"

// Parses the skeleton in parser->split. The template's phase is 0 if it is not valid JSON.
bool compile_template(EventParser *parser, EventTemplate *template);
