#include "orchestrator/controller/reporting/gpu_meter.h"
#include "orchestrator/controller/reporting/metric.h"
#include "tests/orchestrator/mailbox_link.h"
#include "tests/support/suite.h"

#include <math.h>

enum { RANKS = 3 };

static MailboxLink post;
static Workers workers;
static GpuMeter meter;

static void open_meter(void) {
    static const JobSizes sizes;
    static const Placement placement = {.workers = RANKS};
    mailbox_link_open(&post);
    workers = workers_create(&post.link, &(Job){.timeout = 600}, &sizes, &placement, RANKS);
    gpu_meter_open(&meter, &workers);
}

static void close_meter(void) {
    gpu_meter_close(&meter);
    workers_dismiss(&workers, EXIT_DONE);
    mailbox_link_close(&post);
}

static void beat(int32_t rank, GpuReading reading) {
    message_send(&post.link, controller_address,
                 &(Message){MESSAGE_HEARTBEAT, .heartbeat = {.gpu = reading}});
    post.mailbox.first->letter.from.rank = rank;
    workers_pump(&workers);
}

// NaN stands for null.
static void assert_step(double watts, double joules, double bytes) {
    json_t *metrics = json_object();
    gpu_meter_add_metrics(&meter, metrics);
    const char *const names[] = {"gpu/power_watts", "gpu/energy_joules", "gpu/memory_bytes"};
    const double wanted[] = {watts, joules, bytes};
    ck_assert_uint_eq(json_object_size(metrics), LENGTH(names));
    for (size_t i = 0; i < LENGTH(names); i++) {
        double found = metric_value(metrics, names[i]);
        ck_assert_msg(found == wanted[i] || (isnan(found) && isnan(wanted[i])), "%s is %g", names[i], found);
    }
    json_decref(metrics);
}

START_TEST(a_job_on_cpus_has_no_figures) {
    beat(0, (GpuReading){0});
    json_t *metrics = json_object();
    gpu_meter_add_metrics(&meter, metrics);
    ck_assert_uint_eq(json_object_size(metrics), 0);
    json_decref(metrics);
}
END_TEST

START_TEST(gpus_add_up_and_a_shared_one_counts_once) {
    beat(0, (GpuReading){"a", .watts = 100, .joules = 5000, .used_bytes = 10});
    beat(2, (GpuReading){"b", .watts = 50, .joules = 70, .used_bytes = 20});
    beat(0, (GpuReading){"a", .watts = 300, .joules = 5200, .used_bytes = 40});
    beat(1, (GpuReading){"a", .watts = 200, .joules = 5190, .used_bytes = 30}); // overtaken on its way
    beat(2, (GpuReading){"b", .watts = 50, .joules = 120, .used_bytes = 20});
    assert_step(250, 250, 40);
    assert_step(250, 0, 30); // shorter than a heartbeat
    beat(1, (GpuReading){"a", .watts = 400, .joules = 5600, .used_bytes = 15});
    assert_step(450, 400, 20);
}
END_TEST

START_TEST(a_gpu_counts_only_while_the_job_has_it) {
    beat(0, (GpuReading){"a", .watts = 100, .joules = 0, .used_bytes = 10});
    beat(1, (GpuReading){"b", .watts = 100, .joules = 0, .used_bytes = 90});
    beat(1, (GpuReading){"b", .watts = 100, .joules = 100, .used_bytes = 90});
    beat(1, (GpuReading){0});
    assert_step(100, 100, 10);
    beat(1, (GpuReading){"b", .watts = 100, .joules = 9000, .used_bytes = 90});
    beat(1, (GpuReading){"b", .watts = 100, .joules = 9100, .used_bytes = 90});
    assert_step(200, 100, 90);
}
END_TEST

START_TEST(a_figure_that_no_gpu_gives_is_null) {
    beat(0, (GpuReading){"a", .watts = NAN, .joules = NAN, .used_bytes = 10});
    assert_step(NAN, NAN, 10);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("gpu_meter");
    tcase_add_checked_fixture(tests, open_meter, close_meter);
    tcase_add_test(tests, a_job_on_cpus_has_no_figures);
    tcase_add_test(tests, gpus_add_up_and_a_shared_one_counts_once);
    tcase_add_test(tests, a_gpu_counts_only_while_the_job_has_it);
    tcase_add_test(tests, a_figure_that_no_gpu_gives_is_null);
    return suite_run("gpu_meter", tests);
}
