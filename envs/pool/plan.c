#include "envs/pool/plan.h"

#include "envs/protocol/wire.h"

static ServiceKind kind_of_reward(const RewardSpec *reward) {
    if (reward_is_python(reward))
        return SERVICE_PYTHON;
    return reward->type == REWARD_HTTP      ? SERVICE_HTTP
           : reward->type == REWARD_PROGRAM ? SERVICE_PROGRAM
                                            : SERVICE_NATIVE;
}

static ServiceKind kind_of_tool(ToolType type) {
    if (type == TOOL_PYTHON || type == TOOL_ENVIRONMENT)
        return SERVICE_PYTHON;
    return type == TOOL_PROGRAM ? SERVICE_PROGRAM : SERVICE_NATIVE;
}

static ServicePlan *plan_for(ServicePlans *plans, const EnvSpec *spec, ServiceKind kind,
                             const External *external) {
    for (size_t i = 0; i < plans->count && kind != SERVICE_PROGRAM; i++)
        if (plans->items[i].kind == kind)
            return &plans->items[i];
    PUSH(plans, (ServicePlan){kind, spec, kind == SERVICE_PROGRAM ? external : NULL});
    return &plans->items[plans->count - 1];
}

ServicePlans plans_make(const EnvSpec *spec) {
    ServicePlans plans = {0};
    for (int32_t i = 0; i < spec->reward_count; i++) {
        const RewardSpec *reward = &spec->rewards[i];
        ServicePlan *plan = plan_for(&plans, spec, kind_of_reward(reward), &reward->external);
        PUSH(&plan->rewards, reward);
    }
    for (int32_t i = 0; i < spec->tool_count; i++) {
        const ToolSpec *tool = &spec->tools[i];
        ServicePlan *plan = plan_for(&plans, spec, kind_of_tool(tool->type), &tool->external);
        if (tool->type == TOOL_ENVIRONMENT)
            PUSH(&plan->environments, tool);
        else
            PUSH(&plan->tools, tool);
    }
    return plans;
}

void plans_free(ServicePlans *plans) {
    for (size_t i = 0; i < plans->count; i++) {
        free(plans->items[i].rewards.items);
        free(plans->items[i].tools.items);
        free(plans->items[i].environments.items);
    }
    free(plans->items);
}

const char *plan_name(const ServicePlan *plan) {
    static const char *const names[] = {"the built-in worker", "the HTTP worker", "the Python worker"};
    return plan->program ? plan->program->path : names[plan->kind];
}

static json_t *item_of(const char *type, const char *name, const char *function, const External *external) {
    return json_pack("{s:s, s:o, s:O?, s:o, s:o, s:s, s:b}", "type", type, "name", text_or_null(name),
                     "options", external->options, "path", text_or_null(external->path), "function",
                     text_or_null(function), "style", reward_style_names[external->style], "threads",
                     external->threads);
}

static json_t *tools_of(const ToolSpec *const *tools, size_t count) {
    json_t *items = json_array();
    for (size_t i = 0; i < count; i++) {
        const ToolSpec *tool = tools[i];
        const char *function = tool->class_name ? tool->class_name : tool->external.function;
        json_array_append_new(items,
                              item_of(tool_type_names[tool->type], tool->name, function, &tool->external));
    }
    return items;
}

json_t *plan_setup(const ServicePlan *plan) {
    json_t *rewards = json_array();
    for (size_t i = 0; i < plan->rewards.count; i++) {
        const RewardSpec *reward = plan->rewards.items[i];
        json_array_append_new(rewards, item_of(reward_type_names[reward->type], reward->name,
                                               reward->external.function, &reward->external));
    }
    return json_pack("{s:s, s:i, s:f, s:o, s:o, s:o}", "type", "setup", "version", PROTOCOL_VERSION,
                     "timeout", plan->spec->timeout, "rewards", rewards, "tools",
                     tools_of(plan->tools.items, plan->tools.count), "environments",
                     tools_of(plan->environments.items, plan->environments.count));
}
