// The cases that every back end must pass. They use nothing but DeviceOps.
#pragma once

#include "base/integers.h"
#include "base/memory.h"
#include "tests/support/devices.h"
#include "tests/support/suite.h"

#include <math.h>

#define EACH_CASE(APPLY)                                                                                     \
    APPLY(memory_is_aligned_filled_and_bounded)                                                              \
    APPLY(a_host_block_serves_as_device_memory)                                                              \
    APPLY(downloads_reach_pinned_memory)                                                                     \
    APPLY(a_download_in_halves_ignores_later_work)                                                           \
    APPLY(replay_repeats_work_on_new_contents)                                                               \
    APPLY(counts_of_zero_do_nothing)                                                                         \
    APPLY(matmul_matches_reference)                                                                          \
    APPLY(matmul_adds_to_the_finished_product)                                                               \
    APPLY(matmul_rows_ignore_the_batch)                                                                      \
    APPLY(wide_matmul_rows_ignore_the_batch)                                                                 \
    APPLY(large_matmuls_have_the_bits_of_small_ones)                                                         \
    APPLY(leaves_are_added_by_their_tree)                                                                    \
    APPLY(sequels_give_the_bits_of_two_operations)                                                           \
    APPLY(embed_matches_reference)                                                                           \
    APPLY(gather_and_scatter_move_rows)                                                                      \
    APPLY(copy_boxes_writes_its_boxes_alone)                                                                 \
    APPLY(norm_matches_reference)                                                                            \
    APPLY(swiglu_matches_reference)                                                                          \
    APPLY(rope_matches_reference)                                                                            \
    APPLY(attention_matches_reference)                                                                       \
    APPLY(attention_rows_ignore_batch_and_pages)                                                             \
    APPLY(scores_match_reference)                                                                            \
    APPLY(scores_ignore_the_batch)                                                                           \
    APPLY(loss_matches_known_values)                                                                         \
    APPLY(loss_matches_reference_in_every_variant)                                                           \
    APPLY(loss_is_finite_at_extreme_ratios)                                                                  \
    APPLY(samples_follow_the_distribution)                                                                   \
    APPLY(samples_break_ties_by_id)                                                                          \
    APPLY(samples_cover_a_large_vocabulary)                                                                  \
    APPLY(samples_of_nan_stay_in_the_vocabulary)                                                             \
    APPLY(narrow_and_accumulate_take_unaligned_runs)                                                         \
    APPLY(sums_show_an_overflow_only_if_it_lasts)                                                            \
    APPLY(adamw_hashes_its_weights)                                                                          \
    APPLY(adamw_with_byte_moments_stays_near_fp32)                                                           \
    APPLY(byte_floats_are_copied_and_hashed_in_any_box)                                                      \
    APPLY(adamw_matches_reference)                                                                           \
    APPLY(initial_weights_follow_logical_indices)                                                            \
    APPLY(stats_ignore_the_split)

#define DECLARE_CASE(name) void name(Device *device);
EACH_CASE(DECLARE_CASE)

// Host memory that lasts until the device is closed.
#define HOST(type, count) ((type *)test_host_zeroed(count, sizeof(type)))

// A stream of random numbers, which each case starts again.
void restart_random(void);
uint64_t next_random(void);
// About normal. Operands are rounded to the device's operand type.
float *random_floats(size_t count, float deviation);
float *random_operands(const Device *device, size_t count, float deviation);
// 0 to count - 1 in a random order.
int32_t *random_order(int32_t count);

// Names what is being tried, for the messages of the checks below.
void describe(const char *format, ...) PRINTF_LIKE(1, 2);
const char *description(void);
// Costs nothing when it holds, unlike ck_assert_msg, which writes to a file each time.
#define EXPECT(condition, format, ...)                                                                       \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            ck_abort_msg("%s: " format, description(), __VA_ARGS__);                                         \
    } while (0)

// For results that are fp32, and for those that pass through the operand type.
double float_tolerance(const Device *device);
double operand_tolerance(const Device *device);

// Each value may be off by `tolerance` times the sum of its own size and a quarter of the largest.
void expect_close(const char *what, const float *got, const double *wanted, size_t rows, size_t cols,
                  double tolerance);
void expect_same_bits(const char *what, const float *got, const float *wanted, size_t count);

// The RMS norm of one run in fp64. Its gradient turns `d` from d_out into d_x, and adds to d_gain.
void reference_norm(double *out, const double *x, const float *gain, int width, double epsilon);
void reference_norm_backward(double *d, double *d_gain, const double *x, const float *gain, int width,
                             double epsilon);
double *widened(const float *values, size_t count);
