/* gridwave selftest */
#include "commands/selftest/selftest.h"

#include <math.h>
#include <string.h>

static const double TIMED_SECONDS = 0.1;

gw_status selftest_place(selftest *test, const gw_view *input, gw_dtype output_type,
                         selftest_trial *trial) {
    const gw_device device = gw_context_device(trial->context);
    trial->input = *input;
    if (device.kind == GW_DEVICE_CUDA) {
        GW_TRY(cli_allocate_on(test->run, device, input->dtype, input->ndim, input->shape,
                               &trial->input));
        GW_TRY(gw_copy(trial->context, input, &trial->input, NULL));
    }
    return cli_allocate_on(test->run, device, output_type, trial->wanted->ndim,
                           trial->wanted->shape, &trial->output);
}

static gw_status time_calls(const selftest_trial *trial, int calls, double *seconds) {
    const double start = cli_seconds();
    for (int i = 0; i < calls; i++)
        GW_TRY(trial->work(trial));
    GW_TRY(gw_device_synchronize(trial->output.device, NULL));
    *seconds = (cli_seconds() - start) / calls;
    return GW_OK;
}

/* The first call loads code and touches memory, and the second tells how many fit in the time. */
static gw_status time_trial(const selftest_trial *trial, double *seconds) {
    GW_TRY(time_calls(trial, 1, seconds));
    GW_TRY(time_calls(trial, 1, seconds));
    const int calls = (int)fmin(TIMED_SECONDS / *seconds, 1000);
    return calls > 1 ? time_calls(trial, calls, seconds) : GW_OK;
}

/* So that a cell which the trial does not write cannot pass with an earlier trial's value. */
static gw_status poison_output(const selftest_trial *trial) {
    const double poison = -1e9;
    gw_view everywhere =
        gw_view_dense(&poison, GW_FLOAT64, trial->output.ndim, trial->output.shape);
    memset(everywhere.strides, 0, sizeof everywhere.strides);
    return gw_copy(trial->context, &everywhere, &trial->output, NULL);
}

static gw_status find_error(selftest *test, const selftest_trial *trial, double *error) {
    gw_view copy;
    GW_TRY(
        cli_allocate_view(test->run, GW_FLOAT64, trial->output.ndim, trial->output.shape, &copy));
    GW_TRY(gw_copy(trial->context, &trial->output, &copy, NULL));
    const double *got = copy.data, *wanted = trial->wanted->data;
    double largest = 0, wrong_squares = 0, squares = 0;
    for (int64_t i = 0, count = gw_view_count(&copy); i < count; i++) {
        const double own = trial->error ? trial->error(got[i], wanted[i]) : 0;
        largest = own > largest ? own : largest;
        wrong_squares += (got[i] - wanted[i]) * (got[i] - wanted[i]);
        squares += wanted[i] * wanted[i];
    }
    *error = trial->error && !isnan(wrong_squares) ? largest : sqrt(wrong_squares / squares);
    return GW_OK;
}

static void report(selftest *test, const selftest_trial *trial, double error, double seconds) {
    cli_run *run = test->run;
    const char *device = trial->output.device.kind == GW_DEVICE_CUDA ? "cuda" : "cpu";
    const bool passed = error <= trial->tolerance;
    const double rate = trial->points / seconds;
    test->trials++;
    test->failures += !passed;
    cli_print(run, "%-21s %-9s %-6s %8.1e %8.0e %9.2f G%s/s%*s %s\n", trial->name, trial->variant,
              device, error, trial->tolerance, rate / 1e9, trial->unit,
              3 - (int)strlen(trial->unit), "", passed ? "pass" : "FAIL");
    (void)fflush(stdout); /* main() checks the stream */
    cli_json_open(run, NULL, '{');
    cli_json_text(run, "case", trial->name);
    cli_json_text(run, "variant", trial->variant);
    cli_json_text(run, "device", device);
    cli_json_number(run, "error", error);
    cli_json_number(run, "tolerance", trial->tolerance);
    cli_json_number(run, "per_second", rate);
    cli_json_text(run, "unit", trial->unit);
    cli_json_bool(run, "passed", passed);
    cli_json_close(run, '}');
}

gw_status selftest_measure(selftest *test, const selftest_trial *trial) {
    const cli_owned *mark = cli_mark(test->run);
    double seconds, error;
    GW_TRY(poison_output(trial));
    GW_TRY(time_trial(trial, &seconds));
    GW_TRY(find_error(test, trial, &error));
    report(test, trial, error, seconds);
    cli_release_since(test->run, mark);
    return GW_OK;
}

static gw_status add_device(selftest *test, gw_device device) {
    const gw_context_options options = {.size = sizeof options,
                                        .device = device,
                                        .threads = gw_context_threads(test->run->context)};
    return cli_make_context(test->run, &options, &test->contexts[test->devices++]);
}

static gw_status choose_devices(selftest *test) {
    const gw_device asked = gw_context_device(test->run->context);
    if (asked.kind != GW_DEVICE_AUTO)
        return add_device(test, asked);
    int gpus;
    GW_TRY(add_device(test, (gw_device){GW_DEVICE_CPU, 0}));
    if (gw_cuda_count(&gpus) == GW_OK)
        return add_device(test, (gw_device){GW_DEVICE_CUDA, 0});
    cli_note(test->run, "testing the CPU alone: %s", gw_last_error());
    return GW_OK;
}

static gw_status run_selftest(cli_run *run) {
    static gw_status (*const cases[])(selftest *) = {
        selftest_histogram, selftest_convolution, selftest_texture, selftest_stencil,
        selftest_rank,      selftest_label,       selftest_distance};
    selftest test = {.run = run};
    GW_TRY(choose_devices(&test));
    cli_print(run, "%-31s %-6s %8s %8s %15s\n", "case", "device", "error", "bound", "throughput");
    cli_json_open(run, "trials", '[');
    for (int i = 0; i < GW_COUNT_OF(cases); i++) {
        const cli_owned *mark = cli_mark(run);
        GW_TRY(cases[i](&test));
        cli_release_since(run, mark);
    }
    cli_json_close(run, ']');
    cli_json_bool(run, "passed", test.failures == 0);
    run->json_despite_failure = true;
    if (test.failures)
        return GW_FAIL(GW_ERROR_VALUE, "%d of %d trials failed", test.failures, test.trials);
    cli_print(run, "All %d trials passed.\n", test.trials);
    return GW_OK;
}

const cli_command cli_selftest_command = {
    .name = "selftest",
    .summary = "check and time the main operations on this machine",
    .details =
        "Runs the workloads of four of NVIDIA's CUDA samples under their names, then a median, an "
        "erosion, labels and distances, and compares each result with a plain loop. It tests the "
        "CPU and the first GPU, or only the --device given, and needs 2 GB of memory.",
    .example = "gridwave selftest",
    .run = run_selftest,
};
