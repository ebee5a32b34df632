// The program's commands. Each takes main's arguments, of which argv[1] is its name, and returns the
// exit status.
#pragma once

int command_export(int argc, char **argv);
int command_reward(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_run(int argc, char **argv);
int command_status(int argc, char **argv);
int command_rescale(int argc, char **argv);
int command_checkpoint(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_metrics(int argc, char **argv);
int command_report(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_score(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_settings(int argc, char **argv);
int command_completion(int argc, char **argv);
