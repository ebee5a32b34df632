// Which GPU each rank takes, however the launcher shows them.
#include "orchestrator/worker/sites.h"
#include "tests/support/suite.h"

enum { RANKS = 4, A = 11, B, C, D };

static const struct {
    int32_t hosts[RANKS];
    GpuList gpus[RANKS];
    Site wanted[RANKS];
    int32_t on_first_host;
} CASES[] = {
    // srun --gpus-per-task=1
    {{0, 0, 0, 0}, {{1, {A}}, {1, {B}}, {1, {C}}, {1, {D}}}, {{0, A, 1}, {0, B, 1}, {0, C, 1}, {0, D, 1}}, 4},
    // srun --gpu-bind=closest
    {{0, 0, 0, 0},
     {{2, {A, B}}, {2, {A, B}}, {2, {C, D}}, {2, {D, C}}},
     {{0, A, 1}, {1, B, 1}, {0, C, 1}, {0, D, 1}},
     4},
    // More ranks than GPUs on the first host
    {{0, 0, 0, 3},
     {{2, {A, B}}, {2, {A, B}}, {2, {A, B}}, {2, {C, D}}},
     {{0, A, 2}, {1, B, 1}, {0, A, 2}, {0, C, 1}},
     2},
};

START_TEST(ranks_share_a_gpu_only_if_it_is_the_same_one) {
    int32_t ranks[RANKS] = {0, 1, 2, 3};
    Placement placement = {.workers = RANKS};
    placement.pools[ROLE_TRAINER] = (Pool){{.tp = 1, .dp = RANKS}, ranks, RANKS, DEVICE_CUDA};
    Sites sites = {RANKS, (int32_t *)CASES[_i].hosts, (GpuList *)CASES[_i].gpus};
    for (int32_t rank = 0; rank < RANKS; rank++) {
        Site site = site_of(&placement, &sites, rank), wanted = CASES[_i].wanted[rank];
        ck_assert_int_eq(site.index, wanted.index);
        ck_assert_uint_eq(site.gpu, wanted.gpu);
        ck_assert_int_eq(site.sharers, wanted.sharers);
    }
    ck_assert_int_eq(sites_host_gpus(&sites, 0), CASES[_i].on_first_host);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("sites");
    tcase_add_loop_test(tests, ranks_share_a_gpu_only_if_it_is_the_same_one, 0, LENGTH(CASES));
    return suite_run("sites", tests);
}
