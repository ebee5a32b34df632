#include "orchestrator/controller/learning/reward_model.h"

#include "base/log.h"
#include "orchestrator/episodes/forward_only.h"
#include "text/conversation.h"

#include <math.h>
#include <omp.h>

enum { SAMPLES_A_THREAD = 256 };

// As in TRL: a conversation goes through the template, and a plain prompt is joined to its completion.
static bool write_text(Buffer *out, const Assets *judge, const EpisodeBatch *batch, int32_t episode,
                       const Buffer *completion, Error *error) {
    const Prompt *prompt = batch_prompt(batch, episode);
    const Transcript *transcript = batch_transcript(batch, episode);
    if (!prompt->messages || !judge->chat) {
        buffer_append_text(out,
                           transcript && transcript->prompt_text ? transcript->prompt_text : prompt->text);
        buffer_append(out, buffer_text(completion), completion->size);
        return true;
    }
    json_t *replies = transcript && json_array_size(transcript->messages) > 0
                          ? json_incref(transcript->messages)
                          : json_pack("[{s:s, s:s%}]", "role", "assistant", "content",
                                      buffer_text(completion), completion->size);
    json_t *messages = conversation_with_replies(
        transcript && transcript->prompt_messages ? transcript->prompt_messages : prompt->messages, replies,
        prompt->variables);
    json_decref(replies);
    bool ok = chat_template_render(judge->chat, messages, NULL, false, NULL, out, error);
    json_decref(messages);
    return ok;
}

// The score is the value after the text's last token, which is the value of one more token. As in
// transformers, padding at the end is not read, even where it is also the end token.
static Episode episode_of_text(const Assets *judge, const TokenList *ids, int32_t most, int32_t number) {
    const json_t *padding = json_object_get(judge->source.config_json, "pad_token_id");
    int32_t end = (int32_t)ids->count;
    while (end > 1 && json_is_integer(padding) && ids->items[end - 1] == json_integer_value(padding))
        end--;
    int32_t length = SMALLER(end, most);
    Episode episode = episode_create(number, number, ids->items + end - length, length);
    episode_append(&episode, 0, 0, 0);
    return episode;
}

static Episode text_for(const EpisodeBatch *batch, int32_t episode, int32_t most) {
    const Assets *judge = batch->source->assets->of_role[ROLE_REWARD_MODEL];
    Buffer text = {0}, completion = batch_completion(batch, episode);
    TokenList ids = {0};
    Error error;
    if (!write_text(&text, judge, batch, episode, &completion, &error) ||
        !tokenizer_encode(judge->tokenizer, buffer_text(&text), text.size, false, &ids, &error))
        fatal("the reward model cannot read a sample: %s", error.message);
    if (ids.count == 0)
        fatal("the reward model's template makes no text of a sample");
    Episode made = episode_of_text(judge, &ids, most, episode);
    free(ids.items);
    buffer_free(&text);
    buffer_free(&completion);
    return made;
}

// A score that is not finite is a failure like any reward's, and a sample with a failure has no total.
static void add_score(Episode *episode, Scores *scores, double score, const Job *job) {
    scores->model_score = score;
    scores->failed |= !isfinite(score);
    episode->reward = scores->failed ? 0 : episode->reward + job->reward_model.weight * score;
    episode->unscored = scores->failed && job->env.on_failure == JOB_FAILURE_IGNORE;
}

static void check_failures(const JobEnv *env, int32_t failures, int32_t count) {
    if (failures == 0)
        return;
    Error text;
    error_format(&text, "the reward model's score was not finite for %d of %d samples", failures, count);
    if (env->on_failure == JOB_FAILURE_STOP)
        fatal("%s, and env.on_failure is `stop`", text.message);
    if (failures > env->max_failure_rate * count)
        fatal("%s, which is over env.max_failure_rate", text.message);
    log_warning("%s, which count as failed", text.message);
}

void reward_model_score(EpisodeBatch *batch, Workers *workers) {
    const Job *job = batch->job;
    if (!job_needs_role(job, ROLE_REWARD_MODEL))
        return;
    int32_t count = batch->count, group = batch->group;
    Episode *texts = NEW(Episode, count), **list = NEW(Episode *, count);
    // All ranks wait for this, and in a large job one thread would take many seconds.
#pragma omp parallel for schedule(dynamic)                                                                   \
    num_threads(SMALLER(CEIL_DIV(count, SAMPLES_A_THREAD), omp_get_num_procs()))
    for (int32_t i = 0; i < count; i++) {
        texts[i] = text_for(batch, i, workers->sizes->reward_tokens);
        list[i] = &texts[i];
    }
    forward_only(workers, &(ForwardTask){OUTPUT_REWARD, list, count}, 1);
    int32_t failures = 0;
    for (int32_t i = 0; i < count; i++) {
        failures += !isfinite(texts[i].values[0]);
        add_score(&batch->episodes[i], &batch->groups[i / group]->scores[i % group], texts[i].values[0], job);
    }
    free(list);
    episodes_free(texts, count);
    check_failures(&job->env, failures, count);
}
