#include "orchestrator/controller/collection.h"

#include "envs/worker.h"

#include <string.h>

Collection collection_admit(const Prompts *source, int64_t first, int32_t count, int32_t group) {
    size_t episodes = (size_t)count * (size_t)group;
    Collection collection = {source,
                             count,
                             group,
                             (int32_t)episodes,
                             .prompts = NEW(Prompt, count),
                             .episodes = NEW(Episode, episodes),
                             .completions = NEW(Buffer, episodes),
                             .rewards = NEW(double, episodes *(size_t)source->job->env.rewards.count)};
    for (int32_t i = 0; i < count; i++)
        collection.prompts[i] = prompts_at(source, first + i);
    for (int32_t i = 0; i < collection.count; i++) {
        const TokenList *ids = &collection_prompt(&collection, i)->ids;
        collection.episodes[i] =
            episode_create(first * group + i, first + i / group, ids->items, (int32_t)ids->count);
    }
    return collection;
}

void collection_free(Collection *collection) {
    for (int32_t i = 0; i < collection->prompt_count; i++)
        prompt_free(&collection->prompts[i]);
    for (int32_t i = 0; i < collection->count; i++)
        buffer_free(&collection->completions[i]);
    episodes_free(collection->episodes, collection->count);
    free(collection->prompts);
    free(collection->completions);
    free(collection->rewards);
    *collection = (Collection){0};
}

static void ask_for_samples(const Collection *collection, Crew *crew) {
    int32_t replicas = crew_replicas(crew, ROLE_ROLLOUT);
    for (int32_t replica = 0; replica < replicas; replica++) {
        int32_t first = (int32_t)part_start(collection->prompt_count, replicas, replica) * collection->group;
        int32_t end =
            (int32_t)part_start(collection->prompt_count, replicas, replica + 1) * collection->group;
        Message request = {collection->source->use == PROMPTS_EVAL ? MESSAGE_EVALUATE : MESSAGE_SAMPLE,
                           .episodes = collection->episodes + first, .count = end - first};
        crew_ask_replica(crew, ROLE_ROLLOUT, replica, &request);
    }
}

static Bytes text_bytes(const char *text) {
    return (Bytes){text, text ? strlen(text) : 0};
}

static void ask_for_reward(Collection *collection, Crew *crew, int32_t index) {
    Episode *episode = &collection->episodes[index];
    const Prompt *prompt = collection_prompt(collection, index);
    Buffer *text = &collection->completions[index];
    size_t tokens = (size_t)episode->completion_length - (episode->ending == ENDING_EOS);
    tokenizer_decode(collection->source->assets->tokenizer, episode_completion(episode), tokens, true, text);
    Message request = {MESSAGE_REWARD,
                       index,
                       .prompt = text_bytes(prompt->text),
                       .completion = {text->data, text->size},
                       .answer = text_bytes(prompt->answer),
                       .episodes = episode,
                       .count = 1};
    crew_ask(crew, crew_environment(crew, episode->id), &request);
}

static void take_sample(Collection *collection, Crew *crew, Message *message) {
    int64_t index = message->episodes->id - collection->episodes[0].id;
    REQUIRE(index >= 0 && index < collection->count && collection->episodes[index].ending == ENDING_NONE);
    Episode unsampled = collection->episodes[index];
    collection->episodes[index] = *message->episodes;
    *message->episodes = unsampled;
    ask_for_reward(collection, crew, (int32_t)index);
}

static void take_reward(Collection *collection, const Message *message) {
    RewardList specs = collection->source->job->env.rewards;
    double *values = collection->rewards + (size_t)message->tag * (size_t)specs.count;
    memcpy(values, message->rewards.data, message->rewards.size);
    for (int32_t i = 0; i < specs.count; i++)
        collection->episodes[message->tag].reward += specs.items[i].weight * values[i];
    collection->failed_rewards += message->outcome != ENV_SCORED;
}

void collection_collect(Collection *collection, Crew *crew) {
    ask_for_samples(collection, crew);
    for (Message message; crew_next(crew, &message); message_free(&message)) {
        if (message.kind == MESSAGE_SAMPLED)
            take_sample(collection, crew, &message);
        else if (message.from.kind == PARTY_ENVIRONMENTS)
            take_reward(collection, &message);
        else
            collection->preemptions += message.preemptions;
    }
}
