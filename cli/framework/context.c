/* The run's context, from --device, --threads and --memory and this process's place in its team. */
#include "framework/process.h"
#include "framework/state.h"

#include <stdlib.h>
#include <string.h>

static void release_context(void *context) {
    gw_context_destroy(context);
}

gw_status cli_make_context(cli_run *run, const gw_context_options *options, gw_context **context) {
    GW_TRY(gw_context_create(options, context));
    return cli_own(run, *context, release_context);
}

/* Ranks on one machine take its GPUs in turn and share its cores. They use GPUs only if all have
 * one, as they must compute alike. */
static gw_status take_share(cli_run *run, gw_context_options *options) {
    const char *named =
        cli_text(run, "device") ? cli_text(run, "device") : getenv("GRIDWAVE_DEVICE");
    const int rank = run->state->host_rank, ranks = run->state->host_ranks;
    int gpus = 0;
    options->device = gw_context_device(run->context);
    if (options->device.kind != GW_DEVICE_CPU)
        (void)gw_cuda_count(&gpus); /* it leaves 0 without any */
    if (gw_team_any(run->team, gpus == 0) && options->device.kind == GW_DEVICE_AUTO)
        options->device.kind = GW_DEVICE_CPU;
    else if (gpus > 0 && !(named && strchr(named, ':')))
        options->device = (gw_device){GW_DEVICE_CUDA, rank % gpus};
    if (!options->threads && !getenv("OMP_NUM_THREADS"))
        options->threads =
            (int)gw_clamp(cli_machine_cores() / ranks, 1, gw_context_threads(run->context));
    return cli_make_context(run, options, &run->context);
}

gw_status cli_context_from_flags(cli_run *run) {
    gw_context_options options = {.size = sizeof options};
    const char *device = cli_text(run, "device"), *memory = cli_text(run, "memory");
    int64_t threads = 0;
    if (device && gw_device_parse(device, &options.device) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    GW_TRY(cli_integer(run, "threads", 1, INT32_MAX, &threads));
    if (memory && gw_memory_parse(memory, &options.memory_bytes) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    options.threads = (int)threads;
    GW_TRY(cli_make_context(run, &options, &run->context));
    run->state->budget = gw_context_memory_bytes(run->context);
    return run->team ? take_share(run, &options) : GW_OK;
}

gw_status cli_set_budget(cli_run *run, size_t bytes) {
    const gw_context_options options = {.size = sizeof options,
                                        .device = gw_context_device(run->context),
                                        .threads = gw_context_threads(run->context),
                                        .memory_bytes = bytes};
    run->state->budget = bytes;
    GW_TRY(gw_context_create(&options, &run->state->budgeted));
    run->context = run->state->budgeted;
    return GW_OK;
}
