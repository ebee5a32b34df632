#include "envs/pool/directory.h"

#include "envs/protocol/wire.h"

#include <string.h>

static json_t *item_of(const json_t *map, const char *key, size_t index) {
    return json_array_get(json_object_get(map, key), index);
}

static size_t count_of(const json_t *map, const char *key) {
    return json_array_size(json_object_get(map, key));
}

static bool is_set(const json_t *map, const char *key) {
    return json_is_true(json_object_get(map, key));
}

static Lane lane_of(const json_t *item) {
    return is_set(item, "concurrent") ? LANE_CONCURRENT : LANE_SERIAL;
}

static const char *schema_name(const json_t *schema) {
    return map_text(json_object_get(schema, "function"), "name");
}

static const char *tool_name(const json_t *tool) {
    return schema_name(json_object_get(tool, "schema"));
}

static bool check_tools(const json_t *owner, Error *error) {
    for (size_t i = 0; i < count_of(owner, "tools"); i++)
        if (!*tool_name(item_of(owner, "tools", i)))
            return error_set(error, "its tool %zu lacks schema.function.name", i + 1);
    return true;
}

static bool check_ready(const json_t *offer, const ServicePlan *plan, Error *error) {
    json_int_t version = json_integer_value(json_object_get(offer, "version"));
    if (!map_is(offer, "ready"))
        return error_set(error, "it answered `setup` with neither `ready` nor `error`");
    if (version != PROTOCOL_VERSION)
        return error_set(error, "it speaks version %lld of the protocol, and Baton speaks %d", version,
                         PROTOCOL_VERSION);
    size_t tools = count_of(offer, "tools");
    if (plan->program && plan->tools.count > 0 ? tools == 0 : tools != plan->tools.count)
        return error_set(error, "it offers %zu tools, and the job lists it for %s", tools,
                         plan->tools.count > 0 ? "its tools" : "a reward");
    if (count_of(offer, "environments") != plan->environments.count)
        return error_set(error, "it offers other environments than it was asked for");
    for (size_t i = 0; i < plan->environments.count; i++)
        if (!check_tools(item_of(offer, "environments", i), error))
            return false;
    return check_tools(offer, error);
}

bool offer_check(const json_t *offer, const ServicePlan *plan, Error *error) {
    if (map_is(offer, "error"))
        return plan->program ? error_set(error, "%s: %s", plan_name(plan), map_text(offer, "message"))
                             : error_set(error, "%s", map_text(offer, "message"));
    return check_ready(offer, plan, error) || error_wrap(error, "%s", plan_name(plan));
}

static bool add_schema(json_t *schemas, const json_t *tool, Error *error) {
    for (size_t i = 0; i < json_array_size(schemas); i++)
        if (strcmp(schema_name(json_array_get(schemas, i)), tool_name(tool)) == 0)
            return error_set(error, "env.tools: two tools are named \"%.100s\"", tool_name(tool));
    json_array_append_new(schemas, json_deep_copy(json_object_get(tool, "schema")));
    return true;
}

static bool add_all_schemas(json_t *schemas, const json_t *owner, Error *error) {
    for (size_t i = 0; i < count_of(owner, "tools"); i++)
        if (!add_schema(schemas, item_of(owner, "tools", i), error))
            return false;
    return true;
}

// A program offers any number of tools. Any other item of env.tools is one.
static bool add_schemas_of(const Directory *directory, const ToolSpec *tool, json_t *schemas, Error *error) {
    for (size_t service = 0; service < directory->plans->count; service++) {
        const ServicePlan *plan = &directory->plans->items[service];
        const json_t *offer = directory->offers[service];
        for (size_t i = 0; i < plan->tools.count; i++)
            if (plan->tools.items[i] == tool)
                return plan->program ? add_all_schemas(schemas, offer, error)
                                     : add_schema(schemas, item_of(offer, "tools", i), error);
    }
    return true;
}

// The one service that has environments; past the last if none has.
static size_t host_of_environments(const Directory *directory) {
    size_t service = 0;
    while (service < directory->plans->count && directory->plans->items[service].environments.count == 0)
        service++;
    return service;
}

static bool add_environments(const Directory *directory, const json_t *shared, Catalog *catalog,
                             Error *error) {
    size_t service = host_of_environments(directory);
    if (service == directory->plans->count)
        return true;
    catalog->environments = json_object();
    for (size_t i = 0; i < count_of(directory->offers[service], "environments"); i++) {
        const json_t *environment = item_of(directory->offers[service], "environments", i);
        const char *name = map_text(environment, "name");
        if (json_object_get(catalog->environments, name))
            return error_set(error, "env.tools: two environments are named \"%.100s\"", name);
        json_t *schemas = json_deep_copy(shared);
        json_object_set_new(catalog->environments, name, schemas);
        if (!add_all_schemas(schemas, environment, error))
            return false;
    }
    return true;
}

static const json_t *offered_reward(const Directory *directory, Destination where) {
    return item_of(directory->offers[where.service], "rewards", (size_t)where.local_target);
}

bool directory_make_catalog(const Directory *directory, const EnvSpec *spec, Catalog *catalog, Error *error) {
    *catalog = (Catalog){.takes_groups = NEW(bool, spec->reward_count)};
    bool any_applies = false;
    for (int32_t i = 0; i < spec->reward_count; i++) {
        Destination where = directory_reward(directory, &spec->rewards[i]);
        catalog->takes_groups[i] = is_set(offered_reward(directory, where), "groups");
        catalog->groups_share_workers |= catalog->takes_groups[i] && where.needs_environment;
        any_applies |= !is_set(offered_reward(directory, where), "never_applies");
    }
    if (spec->needs_scores && !any_applies)
        return error_set(
            error, "env.rewards: the job has nothing to learn from, since no environment has get_reward()");
    json_t *schemas = json_array();
    bool ok = true;
    for (int32_t i = 0; ok && i < spec->tool_count; i++)
        ok = add_schemas_of(directory, &spec->tools[i], schemas, error);
    ok = ok && add_environments(directory, schemas, catalog, error);
    catalog->tools = json_array_size(schemas) > 0 ? json_incref(schemas) : NULL;
    json_decref(schemas);
    return ok;
}

Destination directory_reward(const Directory *directory, const RewardSpec *reward) {
    for (size_t service = 0;; service++) {
        REQUIRE(service < directory->plans->count);
        const ServicePlan *plan = &directory->plans->items[service];
        for (size_t i = 0; i < plan->rewards.count; i++) {
            if (plan->rewards.items[i] != reward)
                continue;
            const json_t *offered = item_of(directory->offers[service], "rewards", i);
            return (Destination){service, (int32_t)i, lane_of(offered),
                                 plan->environments.count > 0 && is_set(offered, "environments")};
        }
    }
}

Destination directory_environment(const Directory *directory, int32_t environment) {
    size_t service = host_of_environments(directory);
    REQUIRE(service < directory->plans->count);
    const json_t *offered = item_of(directory->offers[service], "environments", (size_t)environment);
    return (Destination){service, environment, lane_of(offered), true};
}

static bool find_tool(const json_t *owner, const char *name, Destination *out) {
    for (size_t i = 0; i < count_of(owner, "tools"); i++) {
        if (strcmp(tool_name(item_of(owner, "tools", i)), name) == 0) {
            out->lane = lane_of(item_of(owner, "tools", i));
            return true;
        }
    }
    return false;
}

bool directory_tool(const Directory *directory, int32_t environment, const char *name, Destination *out) {
    for (size_t service = 0; service < directory->plans->count; service++) {
        *out = (Destination){service};
        if (find_tool(directory->offers[service], name, out))
            return true;
    }
    if (environment < 0)
        return false;
    *out = directory_environment(directory, environment);
    return find_tool(item_of(directory->offers[out->service], "environments", (size_t)environment), name,
                     out);
}
