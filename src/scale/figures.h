// itwinai's six figures, drawn by matplotlib in python/stepscope/services/figures.py.
#pragma once

#include "scale/scalability.h"

#define FIGURES_SERVICE "figures.draw"

// Makes the folder if need be. `skipped` gets the name of each figure that has no data.
bool draw_figures(Scalability *result, const char *folder, const char *suffix, TextVec *skipped, Error *error);
