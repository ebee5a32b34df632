// The thread of rank 0 that stands between the outside and the controller. It passes on users' requests,
// and turns SIGUSR1 and the job's time limit into a `stop`.
#pragma once

#include "comm/link.h"
#include "orchestrator/spec/job.h"

typedef struct Operator Operator;

// Every rank calls this before it has threads. A SIGUSR1 then harms none, and waits for the operator.
void operator_hold_signal(void);

// `link` is that of PARTY_OPERATOR. The run's folder must be ours by now.
Operator *operator_start(const Job *job, Link *link);
// Waits for the controller's MESSAGE_QUIT. To its users the job has then ended, so free the folder first.
// NULL is no operator.
void operator_stop(Operator *self);
