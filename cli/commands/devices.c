/* gridwave devices */
#include "framework/command.h"

static gw_status describe_gpu(cli_run *run, int index) {
    gw_cuda_info info = {.size = sizeof info};
    GW_TRY(gw_cuda_describe(index, &info));
    cli_print(run, "cuda:%d  %s, compute capability %d.%d, %d multiprocessors, %.1f GiB\n", index,
              info.name, info.capability / 10, info.capability % 10, info.multiprocessors,
              (double)info.memory_bytes / (1 << 30));
    cli_json_open(run, NULL, '{');
    cli_json_integer(run, "index", index);
    cli_json_text(run, "name", info.name);
    cli_json_integer(run, "capability", info.capability);
    cli_json_integer(run, "multiprocessors", info.multiprocessors);
    cli_json_integer(run, "memory_bytes", (int64_t)info.memory_bytes);
    cli_json_close(run, '}');
    return GW_OK;
}

static gw_status list_devices(cli_run *run) {
    const int threads = gw_context_threads(run->context);
    const char *isa = gw_isa_name(gw_context_isa(run->context));
    cli_print(run, "cpu     %d thread%s, %s vectors\n", threads, threads == 1 ? "" : "s", isa);
    cli_json_open(run, "cpu", '{');
    cli_json_integer(run, "threads", threads);
    cli_json_text(run, "isa", isa);
    cli_json_close(run, '}');

    int count;
    const char *absence = gw_cuda_count(&count) == GW_OK ? NULL : gw_last_error();
    if (absence)
        cli_print(run, "cuda    not available: %s\n", absence);
    cli_json_text(run, "why_no_gpu", absence);
    cli_json_open(run, "gpus", '[');
    for (int index = 0; index < count; index++)
        GW_TRY(describe_gpu(run, index));
    cli_json_close(run, ']');
    return GW_OK;
}

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "list what gridwave can run on",
    .details = "Lists the CPU and the GPUs that gridwave can run on. Without a GPU, says why.",
    .example = "gridwave devices",
    .run = list_devices,
};
