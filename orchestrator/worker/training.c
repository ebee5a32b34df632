#include "orchestrator/worker/training.h"

void training_score(Roles *roles, const Message *request, Message *answer) {
    Scorer *scorer = role_is_trained(request->role) ? &roles->trainers[request->role].scorer
                                                    : &roles->scorers[request->role];
    MicroBatch micro = {request->episodes, request->count};
    float *scores = scorer_score(scorer, micro, (float)roles->job->rollout.temperature);
    if (model_shard(scorer->model) == 0)
        buffer_append(&answer->body, scores, (size_t)completion_tokens(micro) * sizeof *scores);
    answer->payload = (Bytes){answer->body.data, answer->body.size};
    free(scores);
}

void training_round(Roles *roles, const Message *request, Message *answer) {
    const Job *job = roles->job;
    Objective objective = {&job->algorithm, (float)job->rollout.temperature, request->step,
                           (float)job->critic.clip};
    MicroBatch micro = {request->episodes, request->count};
    answer->totals = trainer_round(&roles->trainers[request->role], micro, request->active, &objective);
}

void training_update(Roles *roles, const Message *request, Message *answer) {
    const JobTrainer *job = &roles->job->trainer;
    AdamSettings settings = {
        request->learning_rate,     job->beta1, job->beta2, job->epsilon, job->weight_decay, job->clip_norm,
        roles->job->lora.b_lr_ratio};
    answer->gradient_norm = optimizer_update(&roles->optimizers[request->role], settings);
    roles->device->ops->wait(roles->device);
}
