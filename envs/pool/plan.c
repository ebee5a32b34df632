#include "envs/pool/plan.h"

#include "envs/protocol/wire.h"

static ServiceKind kind_of_reward(RewardType type) {
    if (type == REWARD_PYTHON || type == REWARD_ENVIRONMENT)
        return SERVICE_PYTHON;
    return type == REWARD_HTTP ? SERVICE_HTTP : type == REWARD_PROGRAM ? SERVICE_PROGRAM : SERVICE_NATIVE;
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
        ServicePlan *plan = plan_for(&plans, spec, kind_of_reward(reward->type), &reward->external);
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

static void append_item(Fields *setup, const char *type, const char *name, const char *function,
                        const External *external) {
    Fields item = {0};
    fields_text(&item, "type", type);
    fields_text(&item, "name", name);
    fields_json(&item, "options", external->options);
    fields_text(&item, "path", external->path);
    fields_text(&item, "function", function);
    fields_text(&item, "style", reward_style_names[external->style]);
    fields_flag(&item, "threads", external->threads);
    fields_append_map(&setup->bytes, &item);
    fields_free(&item);
}

static void append_tools(Fields *setup, const char *key, const ToolSpec *const *tools, size_t count) {
    fields_list(setup, key, count);
    for (size_t i = 0; i < count; i++) {
        const ToolSpec *tool = tools[i];
        append_item(setup, tool_type_names[tool->type], tool->name,
                    tool->class_name ? tool->class_name : tool->external.function, &tool->external);
    }
}

void plan_write_setup(const ServicePlan *plan, Fields *setup) {
    fields_text(setup, "type", "setup");
    fields_integer(setup, "version", PROTOCOL_VERSION);
    fields_real(setup, "timeout", plan->spec->timeout);
    fields_list(setup, "rewards", plan->rewards.count);
    for (size_t i = 0; i < plan->rewards.count; i++) {
        const RewardSpec *reward = plan->rewards.items[i];
        append_item(setup, reward_type_names[reward->type], reward->name, reward->external.function,
                    &reward->external);
    }
    append_tools(setup, "tools", plan->tools.items, plan->tools.count);
    append_tools(setup, "environments", plan->environments.items, plan->environments.count);
}
