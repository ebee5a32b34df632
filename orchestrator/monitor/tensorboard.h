// Writes a run's curves and samples as a TensorBoard event file, in RUN/tensorboard.
//
// Each launch writes the whole run again, in place of the file before it. So no reader meets a step twice,
// and a TensorBoard that is open takes the new file's steps for the ones that it had.
#pragma once

#include "orchestrator/monitor/run_view.h"

typedef struct {
    const RunView *run;
    char *path;
    FILE *file;
    CurveReader curves;
    LogReader samples, eval_samples;
    double wall_time;
} Tensorboard;

// Close it after a failure too.
bool tensorboard_open(Tensorboard *board, const RunView *run, Error *error);
// Writes what has been logged since the last call.
bool tensorboard_catch_up(Tensorboard *board, Error *error);
void tensorboard_close(Tensorboard *board);
