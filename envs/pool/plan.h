// Which kinds of process a job's rewards and tools need, and what each of them is told when it starts.
#pragma once

#include "base/memory.h"
#include "envs/spec.h"

typedef enum {
    SERVICE_NATIVE, // built-in rewards and tools, and plug-ins
    SERVICE_HTTP,
    SERVICE_PYTHON, // all of a job's Python shares one interpreter, and so its modules and environments
    SERVICE_PROGRAM,
} ServiceKind;

// One kind of process, with its part of the job in the job's order.
typedef struct {
    ServiceKind kind;
    const EnvSpec *spec;
    const External *program; // of SERVICE_PROGRAM
    VECTOR(const RewardSpec *) rewards;
    VECTOR(const ToolSpec *) tools;
    VECTOR(const ToolSpec *) environments;
} ServicePlan;

typedef VECTOR(ServicePlan) ServicePlans;

// They point into the spec.
ServicePlans plans_make(const EnvSpec *spec);
void plans_free(ServicePlans *plans);

// For messages, as in "the Python worker".
const char *plan_name(const ServicePlan *plan);
// The caller releases it.
json_t *plan_setup(const ServicePlan *plan);
