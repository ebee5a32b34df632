#include "orchestrator/spec/foreign_keys.h"

#include "base/memory.h"

#include <string.h>

// The ends of keys, with spaces between them. The first row that matches holds.
static const struct {
    const char *ends, *hint;
} hints[] = {
    {"total_epochs num_train_epochs num_epochs n_epochs max_epochs",
     "set `steps`: one pass over the data is its rows divided by `rollout.prompts`"},
    {"epochs", "`steps` is a run's length, and `trainer.epochs` the passes over one step's samples"},
    {"total_training_steps", "set `steps`"},
    {"max_steps", "set `steps`, each of which has `trainer.updates` x `trainer.epochs` optimizer steps"},
    {"ppo_epochs num_iterations", "set `trainer.epochs`"},
    {"train_files", "set `data.train`"},
    {"val_files", "set `data.eval`"},
    {"train_batch_size", "set `rollout.prompts`"},
    {"generation_batch_size", "a step has `rollout.prompts` x `rollout.group` samples"},
    {"ppo_mini_batch_size", "set `trainer.updates` to the batch's size divided by it"},
    {"steps_per_generation gradient_accumulation_steps",
     "set `trainer.updates` to the optimizer steps that one batch of samples is cut into"},
    {"ppo_max_token_len_per_gpu ppo_micro_batch_size_per_gpu ppo_micro_batch_size "
     "per_device_train_batch_size",
     "a micro-batch has `trainer.micro_tokens` tokens"},
    {"val_kwargs.n num_generations_eval", "set `eval.samples`"},
    {"val_kwargs.temperature", "set `eval.temperature`"},
    {"rollout.n num_generations", "set `rollout.group`"},
    {"max_prompt_length", "set `data.max_prompt_tokens`"},
    {"filter_overlong_prompts", "set `data.long_prompts` to skip"},
    {"max_response_length max_completion_length max_tokens", "set `rollout.max_new_tokens`"},
    {"apply_chat_template_kwargs chat_template_kwargs", "set `data.template_variables`"},
    {"shuffle_dataset", "set `data.shuffle`"},
    {"tensor_model_parallel_size vllm_tensor_parallel_size",
     "set `rollout.tp` for the sampler, and `trainer.tp` for the trainer"},
    {"max_assistant_turns", "set `env.max_turns`"},
    {"max_tool_calling_iterations", "set `env.max_turns` to one more"},
    {"max_parallel_calls", "set `env.max_calls`"},
    {"critic.optim.lr", "set `critic.lr`"},
    {"optim.lr learning_rate", "set `trainer.lr`"},
    {"lr_warmup_steps", "set `trainer.warmup_steps`"},
    {"warmup_ratio lr_warmup_steps_ratio", "set `trainer.warmup_steps` to that share of `steps`"},
    {"lr_scheduler_type warmup_style", "set `trainer.schedule`"},
    {"min_lr_ratio", "set `trainer.min_lr` to that share of `trainer.lr`"},
    {"betas adam_beta1 adam_beta2", "set `trainer.beta1` and `trainer.beta2`"},
    {"adam_epsilon", "set `trainer.epsilon`"},
    {"clip_grad grad_clip max_grad_norm", "set `trainer.clip_norm`"},
    {"enable_gradient_checkpointing gradient_checkpointing", "set `trainer.recompute`"},
    {"lora_rank lora.r", "set `lora.rank`"},
    {"lora_alpha", "set `lora.alpha`"},
    {"target_modules", "set `lora.targets`"},
    {"adv_estimator", "set `algorithm.name`"},
    {"loss_type loss_mode", "set `algorithm.name`, or `algorithm.aggregation`"},
    {"loss_agg_mode", "set `algorithm.aggregation`"},
    {"norm_adv_by_std_in_grpo scale_rewards", "set `algorithm.advantage_scale`"},
    {"importance_sampling_level", "set `algorithm.ratio`"},
    {"lam", "set `algorithm.lambda`"},
    {"clip_ratio clip_ratio_low clip_ratio_high epsilon epsilon_high",
     "the ratio's bounds are `algorithm.clip_low` and `algorithm.clip_high`"},
    {"clip_ratio_c delta", "set `algorithm.dual_clip`"},
    {"beta kl_loss_coef kl_coef", "the weight of the KL term is `algorithm.kl`"},
    {"use_kl_loss use_kl_in_reward", "set `algorithm.kl`, and `algorithm.kl_in` to loss or reward"},
    {"kl_loss_type kl_penalty", "set `algorithm.kl_estimator`"},
    {"use_bias_correction_kl", "set `algorithm.kl_times_ratio`"},
    {"entropy_coeff entropy_coef", "set `algorithm.entropy`"},
    {"mask_truncated_completions", "set `algorithm.mask_cut`"},
    {"filter_groups filter_groups.enable", "set `algorithm.dynamic_sampling`"},
    {"cliprange_value", "set `critic.clip`"},
    {"critic_warmup", "set `critic.warmup_steps`"},
    {"custom_reward_function reward_funcs reward_weights",
     "list each reward, with its weight, in `env.rewards`"},
    {"actor_rollout_ref.model.path model_name_or_path", "set `model`"},
    {"nnodes n_gpus_per_node", "set `hosts` and `workers`"},
    {"default_local_dir output_dir", "set `output`"},
    {"save_freq save_steps", "set `checkpoint.every`"},
    {"max_actor_ckpt_to_keep save_total_limit", "set `checkpoint.keep`"},
    {"test_freq eval_steps", "set `eval.every`"},
    {"rollout.name rollout.mode rollout.dtype use_vllm", "there is no serving engine to set up; remove it"},
    {"data.sampler", "the rows' order follows `data.shuffle` and `seed`"},
    {"local_rank", "the launcher gives each process its rank; remove it"},
    {"min_p repetition_penalty",
     "sampling has only `rollout.temperature`, `rollout.top_p` and `rollout.top_k`"},
};

static bool ends_with(const char *key, const char *end, size_t size) {
    size_t length = strlen(key);
    return length >= size && memcmp(key + length - size, end, size) == 0 &&
           (length == size || key[length - size - 1] == '.');
}

const char *foreign_key_hint(const char *key) {
    for (size_t i = 0; i < LENGTH(hints); i++)
        for (const char *end = hints[i].ends; *end; end += strspn(end, " ")) {
            size_t size = strcspn(end, " ");
            if (ends_with(key, end, size))
                return hints[i].hint;
            end += size;
        }
    return NULL;
}
