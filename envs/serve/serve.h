// The inside of an environment worker.
#pragma once

// A ChildMain, whose context is a ServicePlan. It serves until the socket closes, or becomes what does.
int serve_plan(int socket, const void *context);
