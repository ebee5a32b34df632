#include "orchestrator/control/request.h"

#include "orchestrator/spec/hosts.h"

#include <string.h>

const RescaleSetting rescale_settings[] = {{"workers", "--workers", "workers", 1 << 16},
                                           {"rollout_tp", "--rollout-tp", "rollout.tp", 1 << 16},
                                           {"trainer_tp", "--trainer-tp", "trainer.tp", 1 << 16},
                                           {"trainer_cp", "--trainer-cp", "trainer.cp", 1 << 16},
                                           {"shard_weights", "--shard-weights", "trainer.shard_weights"},
                                           {"env_workers", "--env-workers", "env.workers", 4096},
                                           {NULL}};

json_t *request_create(const char *command) {
    return json_pack("{s:i, s:s}", "protocol", REQUEST_PROTOCOL, "command", command);
}

bool request_is(const json_t *request, const char *command) {
    const char *given = json_string_value(json_object_get(request, "command"));
    return given && strcmp(given, command) == 0;
}

static bool check_hosts(const json_t *request, const json_t *value, Error *error) {
    if (!json_is_string(value))
        return error_set(error, "--hosts takes text, as in node1:8,node2:8");
    HostList hosts = {0};
    json_int_t workers = json_integer_value(json_object_get(request, "workers"));
    bool ok = hosts_parse(&hosts, json_string_value(value), error) &&
              hosts_check_room(&hosts, workers > 0 && workers <= INT32_MAX ? (int32_t)workers : 0, error);
    free(hosts.items);
    return ok;
}

static bool check_setting(const RescaleSetting *row, const json_t *value, Error *error) {
    if (row->most == 0)
        return json_is_boolean(value) || error_set(error, "%s takes true or false", row->option);
    return (json_integer_value(value) >= 1 && json_integer_value(value) <= row->most) ||
           error_set(error, "%s takes a whole number from 1 to %d", row->option, row->most);
}

static bool check_rescale_field(const json_t *request, const char *key, const json_t *value, Error *error) {
    if (strcmp(key, "hosts") == 0)
        return check_hosts(request, value, error);
    if (strcmp(key, "dry_run") == 0)
        return json_is_boolean(value) || error_set(error, "dry_run must be true or false");
    for (const RescaleSetting *row = rescale_settings; row->field; row++)
        if (strcmp(key, row->field) == 0)
            return check_setting(row, value, error);
    return error_set(error, "a rescale has no field \"%.80s\"", key);
}

static bool check_rescale(const json_t *request, Error *error) {
    int changes = 0;
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)request, key, value) {
        if (strcmp(key, "protocol") == 0 || strcmp(key, "command") == 0)
            continue;
        if (!check_rescale_field(request, key, value, error))
            return false;
        changes += strcmp(key, "dry_run") != 0;
    }
    return changes > 0 || error_set(error, "a rescale needs --workers, --rollout-tp, --trainer-tp, "
                                           "--trainer-cp, --shard-weights, --env-workers or --hosts");
}

bool request_check(const json_t *request, Error *error) {
    if (json_integer_value(json_object_get(request, "protocol")) != REQUEST_PROTOCOL)
        return error_set(error, "the job takes requests of protocol %d; use the Baton that runs it (%s)",
                         REQUEST_PROTOCOL, BATON_VERSION);
    if (request_is(request, "rescale"))
        return check_rescale(request, error);
    if (!request_is(request, "status") && !request_is(request, "checkpoint") && !request_is(request, "stop"))
        return error_set(error, "the command must be status, rescale, checkpoint or stop");
    return json_object_size(request) == 2 || error_set(error, "only a rescale has further fields");
}

json_t *request_parse(const char *text, size_t size, Error *error) {
    if (size > REQUEST_MAX_BYTES) {
        error_format(error, "a request holds at most %d bytes", REQUEST_MAX_BYTES);
        return NULL;
    }
    json_error_t syntax;
    json_t *request = json_loadb(text, size, JSON_REJECT_DUPLICATES, &syntax);
    if (!request)
        error_format(error, "the request is not JSON: %s", syntax.text);
    else if (request_check(request, error))
        return request;
    json_decref(request);
    return NULL;
}

json_t *request_refusal(const char *cause) {
    json_t *text = json_string(cause);
    if (!text) { // it quotes bytes that are not UTF-8
        char *ascii = string_clone(cause);
        for (char *at = ascii; *at; at++)
            *at = *at & 0x80 ? '?' : *at;
        text = json_string(ascii);
        free(ascii);
    }
    return json_pack("{s:b, s:o}", "ok", false, "error", text);
}

void request_add_settings(const json_t *request, json_t *settings) {
    for (const RescaleSetting *row = rescale_settings; row->field; row++)
        if (json_object_get(request, row->field))
            json_object_set(settings, row->setting, json_object_get(request, row->field));
    if (json_object_get(request, "hosts"))
        json_object_set(settings, "hosts", json_object_get(request, "hosts"));
}
