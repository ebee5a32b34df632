#include "envs/serve/http.h"

#include "base/clock.h"
#include "base/download.h"
#include "envs/serve/openrlhf.h"

#include <curl/curl.h>
#include <math.h>
#include <signal.h>
#include <strings.h>

enum { REQUESTS_AT_ONCE = 32, MAX_BODY_BYTES = 1 << 20 };
static const double first_pause = 0.25; // seconds; each further pause is twice as long

typedef struct {
    json_t *request;
    const External *server;
    CURL *curl;
    Buffer body; // of the reply
    int32_t attempts;
    double deadline;
    double begin_at; // infinite while an attempt is under way
} Post;

typedef struct {
    Wire *wire;
    const ServicePlan *plan;
    CURLM *multi;
    struct curl_slist *headers;
    VECTOR(Post *) posts;
} Client;

static size_t take_body(char *bytes, size_t one, size_t size, void *context) {
    Buffer *body = context;
    if (body->size + one * size > MAX_BODY_BYTES)
        return 0;
    buffer_append(body, bytes, one * size);
    return one * size;
}

static void add_post(Client *client, json_t *request) {
    size_t reward = (size_t)json_integer_value(json_object_get(request, "reward"));
    REQUIRE(reward < client->plan->rewards.count);
    Post *post = NEW(Post, 1);
    *post = (Post){request, &client->plan->rewards.items[reward]->external, curl_easy_init(),
                   .deadline = clock_now() + client->plan->spec->timeout};
    REQUIRE(post->curl);
    char *query = openrlhf_write_query(request);
    curl_easy_setopt(post->curl, CURLOPT_URL, post->server->url);
    curl_easy_setopt(post->curl, CURLOPT_COPYPOSTFIELDS, query);
    curl_easy_setopt(post->curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(post->curl, CURLOPT_USERAGENT, "baton/" BATON_VERSION);
    curl_easy_setopt(post->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(post->curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(post->curl, CURLOPT_WRITEDATA, &post->body);
    download_trust_certificates(post->curl);
    free(query);
    PUSH(&client->posts, post);
}

static void remove_post(Client *client, size_t index) {
    Post *post = client->posts.items[index];
    client->posts.items[index] = client->posts.items[--client->posts.count];
    curl_multi_remove_handle(client->multi, post->curl);
    curl_easy_cleanup(post->curl);
    json_decref(post->request);
    buffer_free(&post->body);
    free(post);
}

// Returns when the next paused one is due.
static double begin_attempts(Client *client) {
    double now = clock_now(), next = INFINITY;
    for (size_t i = 0; i < client->posts.count; i++) {
        Post *post = client->posts.items[i];
        if (post->begin_at <= now) {
            post->begin_at = INFINITY;
            post->attempts++;
            buffer_truncate(&post->body, 0);
            curl_easy_setopt(post->curl, CURLOPT_TIMEOUT_MS, (long)fmax(1000 * (post->deadline - now), 1));
            curl_multi_add_handle(client->multi, post->curl);
        }
        next = fmin(next, post->begin_at);
    }
    return next;
}

// NULL if the attempt gave no result. Then it says whether another might.
static json_t *read_outcome(const Post *post, CURLcode code, bool *may_pass, Error *error) {
    long status = 0;
    curl_easy_getinfo(post->curl, CURLINFO_RESPONSE_CODE, &status);
    *may_pass =
        code == CURLE_OK ? status == 408 || status == 429 || status >= 500 : code != CURLE_WRITE_ERROR;
    if (code == CURLE_WRITE_ERROR)
        error_format(error, "the reply is over %d bytes", MAX_BODY_BYTES);
    else if (code != CURLE_OK)
        error_format(error, "%s", code == CURLE_OPERATION_TIMEDOUT ? "timed out" : curl_easy_strerror(code));
    else if (status / 100 != 2)
        error_format(error, "HTTP status %ld: %.200s", status, buffer_text(&post->body));
    else
        return openrlhf_read_reply(buffer_text(&post->body), post->body.size, error);
    return NULL;
}

// False if the retries or the time have run out.
static bool plan_retry(Post *post) {
    curl_off_t asked = 0;
    curl_easy_getinfo(post->curl, CURLINFO_RETRY_AFTER, &asked);
    post->begin_at = clock_now() + fmax(ldexp(first_pause, post->attempts - 1), (double)asked);
    return post->attempts <= post->server->retries && post->begin_at < post->deadline;
}

static void end_attempt(Client *client, CURL *curl, CURLcode code) {
    size_t index = 0;
    while (index < client->posts.count && client->posts.items[index]->curl != curl)
        index++;
    REQUIRE(index < client->posts.count);
    Post *post = client->posts.items[index];
    curl_multi_remove_handle(client->multi, curl);
    bool may_pass;
    Error error;
    json_t *result = read_outcome(post, code, &may_pass, &error);
    if (!result && may_pass && plan_retry(post))
        return;
    if (result) {
        wire_reply(client->wire, post->request, "result", result);
    } else {
        error_prepend(&error, "attempt %d", post->attempts);
        wire_reply(client->wire, post->request, "error",
                   json_pack("{s:o}", "message", text_or_null(error.message)));
    }
    remove_post(client, index);
}

// False once the rank has gone.
static bool turn(Client *client) {
    int count;
    curl_multi_perform(client->multi, &count);
    for (const CURLMsg *news; (news = curl_multi_info_read(client->multi, &count));)
        end_attempt(client, news->easy_handle, news->data.result);
    double pause = fmin(fmax(begin_attempts(client) - clock_now(), 0), 3600);
    struct curl_waitfd rank = {client->wire->socket, CURL_WAIT_POLLIN};
    if (!wire_flush(client->wire))
        return false;
    curl_multi_poll(client->multi, &rank, 1, (int)ceil(1000 * pause), NULL);
    if (rank.revents && !wire_fill(client->wire))
        return false;
    for (json_t *request; (request = wire_take(client->wire));)
        add_post(client, request);
    return true;
}

static bool check_url(const RewardSpec *reward, Error *error) {
    const char *url = reward->external.url;
    CURLU *parsed = curl_url();
    bool ok = (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
              curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return ok || error_set(error, "the reward %s: its url must be a whole http:// or https:// address",
                           reward->name);
}

static void offer_rewards(Wire *wire, size_t count) {
    json_t *rewards = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rewards, json_pack("{s:b}", "concurrent", true));
    wire_reply(wire, NULL, "ready",
               json_pack("{s:o, s:i}", "rewards", rewards, "capacity", REQUESTS_AT_ONCE));
}

bool serve_http(Wire *wire, const ServicePlan *plan, Error *error) {
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    for (size_t i = 0; i < plan->rewards.count; i++)
        if (!check_url(plan->rewards.items[i], error))
            return false;
    // The empty header spares a large body a round trip.
    Client client = {wire, plan, curl_multi_init(),
                     curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:")};
    REQUIRE(client.multi && client.headers);
    offer_rewards(wire, plan->rewards.count);
    while (turn(&client))
        continue;
    while (client.posts.count > 0)
        remove_post(&client, 0);
    free(client.posts.items);
    curl_slist_free_all(client.headers);
    curl_multi_cleanup(client.multi);
    return true;
}
