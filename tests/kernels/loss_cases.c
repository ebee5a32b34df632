// The loss of a token, in each of its forms.
#include "tests/kernels/cases.h"

static TokenLoss *losses_of(Device *device, const TokenScore *scores, const LossInputs *inputs, int32_t rows,
                            LossSettings settings) {
    TokenLoss *losses = test_poisoned(device, rows * sizeof *losses);
    device->ops->loss(device, losses, test_upload(device, scores, rows * sizeof *scores),
                      test_upload(device, inputs, rows * sizeof *inputs), rows, settings);
    return test_download(device, losses, rows * sizeof *losses);
}

static TokenLoss loss_of(Device *device, float logprob, LossInputs input, float kl) {
    return *losses_of(device, &(TokenScore){logprob}, &input, 1,
                      (LossSettings){SURROGATE_CLIPPED_RATIO, 0.2F, 0.28F, 3, true, kl, KL_K3});
}

void loss_matches_known_values(Device *device) {
    static const struct {
        float ratio, advantage;
        TokenLoss wanted; // before the weight and the KL term
    } known[] = {
        {1, 2, {-2, -2}},    {1.25F, 2, {-2.5F, -2.5F}},          {1.5F, 2, {-2.56F, 0, .clipped = 1}},
        {0.5F, 2, {-1, -1}}, {0.5F, -2, {1.6F, 0, .clipped = 1}}, {2, -2, {4, 4}},
        {1.5F, 0, {0, 0}},   {4, -2, {6, 0, .clipped = 1}},
    };
    const float logprob = -2, weight = 0.25F, coefficient = 0.5F, kl = 1 - logf(2);
    for (size_t i = 0; i < LENGTH(known); i++) {
        describe("ratio %g, advantage %g", known[i].ratio, known[i].advantage);
        // The reference finds the token twice as likely, where the KL estimate has a slope of -1.
        LossInputs input = {logprob - logf(known[i].ratio), logprob + logf(2), known[i].advantage, weight};
        TokenLoss got = loss_of(device, logprob, input, coefficient), wanted = known[i].wanted;
        expect_close("loss, d_logprob and kl", (float[]){got.loss, got.d_logprob, got.kl},
                     (double[]){weight * (wanted.loss + coefficient * kl),
                                weight * (wanted.d_logprob - coefficient), kl},
                     1, 3, float_tolerance(device));
        EXPECT(got.clipped == wanted.clipped, "clipped is %d", got.clipped);
    }
}

void loss_is_finite_at_extreme_ratios(Device *device) {
    for (int signs = 0; signs < 8; signs++) {
        LossInputs input = {signs & 1 ? -1 : -201, signs & 2 ? -1 : -201, signs & 4 ? 1 : -1, 1};
        describe("old %g, reference %g, advantage %g", input.old_logprob, input.reference_logprob,
                 input.advantage);
        TokenLoss got = loss_of(device, -101, input, 0.1F);
        EXPECT(isfinite(got.loss) && got.d_logprob == 0 && got.kl == 10, "loss %g, d_logprob %g, kl %g",
               got.loss, got.d_logprob, got.kl);
    }
}

static double within(double value, double low, double high) {
    return fmin(fmax(value, low), high);
}

static double ratio_of(double log_ratio, LossSettings settings) {
    return exp(settings.clamp ? within(log_ratio, -20, 20) : log_ratio);
}

static double reference_kl(double logprob, LossInputs input, LossSettings settings) {
    double d = logprob - input.reference_logprob,
           k3 = ratio_of(-d, settings) - log(ratio_of(-d, settings)) - 1;
    const double estimates[] = {d, d * d / 2, settings.clamp ? fmin(k3, 10) : k3};
    double factor = settings.kl_times_ratio ? ratio_of(logprob - input.old_logprob, settings) : 1;
    return settings.kl_coef == 0 ? 0 : estimates[settings.kl_estimator] * factor;
}

// The log-probability is moved by `nudge`, except where the formula stops the gradient.
static double reference_loss(TokenScore score, double nudge, LossInputs input, LossSettings settings) {
    double logprob = score.logprob + nudge, advantage = input.advantage, loss = -advantage * logprob;
    double log_ratio = (double)score.logprob - input.old_logprob + input.ratio_shift;
    double low = 1 - (double)settings.clip_low, high = 1 + (double)settings.clip_high;
    if (settings.surrogate == SURROGATE_CLIPPED_WEIGHT)
        loss *= within(ratio_of(log_ratio, settings), low, high);
    if (settings.surrogate == SURROGATE_CLIPPED_RATIO) {
        double ratio = ratio_of(log_ratio + nudge, settings);
        loss = fmax(-advantage * ratio, -advantage * within(ratio, low, high));
        if (settings.dual_clip > 0 && advantage < 0)
            loss = fmin(loss, -advantage * settings.dual_clip);
    }
    return input.weight * (loss + settings.kl_coef * reference_kl(logprob, input, settings) -
                           (double)settings.entropy_coef * score.entropy);
}

static bool reference_is_clipped(TokenScore score, LossInputs input, LossSettings settings) {
    double ratio = exp((double)score.logprob - input.old_logprob + input.ratio_shift);
    bool is_low = ratio<1 - settings.clip_low, is_high = ratio> 1 + settings.clip_high;
    if (settings.surrogate != SURROGATE_CLIPPED_RATIO)
        return settings.surrogate == SURROGATE_CLIPPED_WEIGHT && (is_low || is_high);
    return input.advantage > 0 ? is_high : is_low || (settings.dual_clip > 0 && ratio > settings.dual_clip);
}

static void check_loss(TokenLoss got, TokenScore score, LossInputs input, LossSettings settings) {
    const double nudge = 1e-4;
    double loss = reference_loss(score, 0, input, settings),
           kl = reference_kl(score.logprob, input, settings);
    double slope =
        (reference_loss(score, nudge, input, settings) - reference_loss(score, -nudge, input, settings)) /
        (2 * nudge);
    double tolerance = 1e-5 * (1 + fabs(loss) + fabs(slope));
    EXPECT(fabs(got.loss - loss) < tolerance, "loss is %.9g, not %.9g", got.loss, loss);
    EXPECT(fabs(got.d_logprob - slope) < tolerance, "d_logprob is %.9g, not %.9g", got.d_logprob, slope);
    EXPECT(fabs(got.kl - kl) < 1e-5 * (1 + fabs(kl)), "kl is %.9g, not %.9g", got.kl, kl);
    EXPECT(got.d_entropy == -input.weight * settings.entropy_coef, "d_entropy is %.9g", got.d_entropy);
    EXPECT(got.clipped == reference_is_clipped(score, input, settings), "clipped is %d", got.clipped);
}

// Takes the next digit of a number in mixed bases.
static int next_choice(int *number, size_t choices) {
    int choice = *number % (int)choices;
    *number /= (int)choices;
    return choice;
}

static LossSettings variant(int number) {
    LossSettings settings = {(Surrogate)next_choice(&number, 3), 0.2F, 0.28F};
    int estimator = next_choice(&number, 4); // or none
    settings.kl_coef = estimator < 3 ? 0.5F : 0;
    settings.kl_estimator = (KlEstimator)(estimator % 3);
    settings.kl_times_ratio = next_choice(&number, 2);
    settings.dual_clip = next_choice(&number, 2) ? 3 : 0;
    settings.clamp = next_choice(&number, 2);
    settings.entropy_coef = next_choice(&number, 2) ? 0.25F : 0;
    return settings;
}

void loss_matches_reference_in_every_variant(Device *device) {
    // They fall on all sides of the limits, and are exact in fp32.
    const float log_ratios[] = {0, 0.125F, -0.125F, 0.5F, -0.5F, 1.5F, 25, -25}, shifts[] = {0, 0.5F, -2};
    const float distances[] = {0.0625F, 0.375F, -0.75F, -4, 14, 25, -25}, advantages[] = {1.5F, -0.75F};
    enum {
        ROWS = LENGTH(log_ratios) * LENGTH(shifts) * LENGTH(distances) * LENGTH(advantages),
        VARIANTS = 3 * 4 * 2 * 2 * 2 * 2,
    };
    TokenScore scores[ROWS];
    LossInputs inputs[ROWS];
    for (int row = 0; row < ROWS; row++) {
        int number = row;
        float logprob = -1 - (float)(row % 5);
        scores[row] = (TokenScore){logprob, 0.5F * (float)(row % 7)};
        inputs[row].old_logprob = logprob - log_ratios[next_choice(&number, LENGTH(log_ratios))];
        inputs[row].ratio_shift = shifts[next_choice(&number, LENGTH(shifts))];
        inputs[row].reference_logprob = logprob - distances[next_choice(&number, LENGTH(distances))];
        inputs[row].advantage = advantages[number];
        inputs[row].weight = 0.125F * (float)(row % 11);
    }
    for (int number = 0; number < VARIANTS; number++) {
        const TokenLoss *got = losses_of(device, scores, inputs, ROWS, variant(number));
        for (int row = 0; row < ROWS; row++) {
            describe("variant %d, row %d", number, row);
            check_loss(got[row], scores[row], inputs[row], variant(number));
        }
    }
}
