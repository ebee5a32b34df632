#include "orchestrator/worker/environments.h"

#include "envs/worker.h"
#include "orchestrator/messages.h"

static Attempt attempt_of(const Message *request) {
    return (Attempt){.prompt = request->prompt.data,
                     .prompt_size = request->prompt.size,
                     .completion = request->completion.data,
                     .completion_size = request->completion.size,
                     .answer = request->answer.data,
                     .answer_size = request->answer.size,
                     .completion_ids = episode_completion(request->episodes),
                     .completion_count = request->episodes->completion_length};
}

static void *serve(void *context) {
    const Environments *environments = context;
    const Job *job = environments->job;
    RewardList rewards = job->env.rewards;
    EnvWorker *worker = env_worker_start(environments->spawner, rewards.items, rewards.count, &job->task);
    double *values = NEW(double, rewards.count);
    Link *link = environments->link;
    Message request;
    for (message_await(link, &request); request.kind != MESSAGE_QUIT; message_await(link, &request)) {
        Attempt attempt = attempt_of(&request);
        Message answer = {MESSAGE_RESULT, request.tag, request.item,
                          .rewards = {values, sizeof *values * (size_t)rewards.count}};
        answer.outcome = (int32_t)env_worker_score(worker, &attempt, job->env.timeout, values);
        message_send(link, controller_address, &answer);
        message_free(&request);
    }
    message_free(&request);
    free(values);
    env_worker_stop(worker);
    return NULL;
}

void environments_start(Environments *environments, const Job *job, Spawner *spawner, Link *link,
                        int32_t count) {
    *environments = (Environments){job, spawner, link, NEW(pthread_t, count), count};
    for (int32_t i = 0; i < count; i++)
        if (pthread_create(&environments->threads[i], NULL, serve, environments) != 0)
            fatal("cannot start a thread for environment worker %d of %d", i + 1, count);
}

void environments_join(Environments *environments) {
    for (int32_t i = 0; i < environments->count; i++)
        pthread_join(environments->threads[i], NULL);
    free(environments->threads);
}
