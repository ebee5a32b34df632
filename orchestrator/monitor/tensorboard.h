// Writes a run's curves and samples as a TensorBoard event file, in RUN/tensorboard.
//
// Each launch writes the whole run again, in place of the file before it. So no reader meets a step twice,
// and a TensorBoard that is open takes the new file's steps for the ones that it had.
#pragma once

#include "orchestrator/monitor/run_view.h"

// Returns once the descriptor `ending` can be read and the last step is written.
bool tensorboard_follow(const RunView *run, int ending, Error *error);
