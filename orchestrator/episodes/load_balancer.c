#include "orchestrator/episodes/load_balancer.h"

#include "base/integers.h"
#include "base/memory.h"

#include <math.h>

LoadBalancer balancer_create(int32_t replicas) {
    return (LoadBalancer){NEW(ReplicaLoad, replicas), replicas};
}

void balancer_free(LoadBalancer *balancer) {
    free(balancer->replicas);
    *balancer = (LoadBalancer){0};
}

// With a margin: all would wait for a slow replica's last group, which a fast one hardly feels.
static double time_to_finish(const ReplicaLoad *replica, int32_t more) {
    return (replica->episodes + 1.5 * more) * exp(-replica->log_speed);
}

int32_t balancer_choose(const LoadBalancer *balancer, int32_t episodes) {
    int32_t best = 0;
    double soonest = INFINITY;
    for (int32_t i = 0; i < balancer->count; i++) {
        double time = time_to_finish(&balancer->replicas[i], episodes);
        if (time < soonest) {
            soonest = time;
            best = i;
        }
    }
    return best;
}

static void count_time(ReplicaLoad *replica, double now) {
    if (replica->episodes > 0)
        replica->current.seconds += now - replica->busy_since;
    replica->busy_since = now;
}

void balancer_give(LoadBalancer *balancer, int32_t replica, int32_t episodes, double now) {
    count_time(&balancer->replicas[replica], now);
    balancer->replicas[replica].episodes += episodes;
}

void balancer_return(LoadBalancer *balancer, int32_t replica, int32_t tokens, double now) {
    balancer_give(balancer, replica, -1, now);
    ReplicaWork *done = &balancer->replicas[replica].current;
    done->tokens += tokens;
    done->longest = LARGER(done->longest, tokens);
}

static bool was_measured(const ReplicaLoad *replica) {
    return replica->current.tokens > 0 && replica->current.seconds > 0;
}

// How much faster it was than its speed says, as a logarithm, but for a constant that all share.
static double surprise(const ReplicaLoad *replica) {
    return log((double)replica->current.tokens / replica->current.seconds) - replica->log_speed;
}

// A device that waits on its longest sample looks slower the less it is given. So speeds also drift back
// toward equal, and a replica that got nothing is tried again in time. Where there are measurements the
// drift is slight, since all would wait for what it gives a slow replica too much.
static double drift(const ReplicaLoad *replica) {
    const double share = 0.03, most = was_measured(replica) ? 0.01 : INFINITY;
    return -copysign(fmin(share * fabs(replica->log_speed), most), replica->log_speed);
}

// Half of what may be noise is believed, and what goes beyond it up to a limit: after one stall a replica
// must still get work, or it would not be measured again.
static double believed(double difference) {
    const double noise = 0.3, most = 0.5;
    double size = fabs(difference);
    return copysign(fmin(size - fmin(size, noise) / 2, most), difference);
}

void balancer_learn(LoadBalancer *balancer, double now) {
    double sum = 0;
    int32_t measured = 0;
    for (ReplicaLoad *replica = balancer->replicas; replica < balancer->replicas + balancer->count;
         replica++) {
        count_time(replica, now);
        if (was_measured(replica)) {
            sum += surprise(replica);
            measured++;
        }
    }
    for (ReplicaLoad *replica = balancer->replicas; replica < balancer->replicas + balancer->count;
         replica++) {
        if (was_measured(replica))
            replica->log_speed += believed(surprise(replica) - sum / measured);
        replica->log_speed += drift(replica);
        replica->last = replica->current;
        replica->current = (ReplicaWork){0};
    }
}
