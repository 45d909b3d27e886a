/* The kernel that --kernel or --psf names, and the flags that go with it. */
#ifndef GW_CLI_KERNEL_H
#define GW_CLI_KERNEL_H

#include "framework/command.h"
#include "gridwave/smooth.h"

#define CLI_KERNEL_HELP "an array or number table, or gaussian:SIGMA, disk:RADIUS or box:SIZE"
#define CLI_NDIM_HELP                                                                              \
    "the axes of a gaussian, disk or box: 1 to 3 (default 2, or as many as listed)"
#define CLI_ANCHOR_HELP "the kernel's index that lies over the output, or peak (default: size / 2)"
#define CLI_METHOD_HELP "direct, separable or fft, if not the fastest"

typedef enum cli_kernel_kind {
    CLI_GAUSSIAN,
    CLI_DISK,
    CLI_BOX,
    CLI_FROM_FILE
} cli_kernel_kind;

/* What the flags that both commands take have said. */
typedef struct cli_kernel_flags {
    const char *name; /* "kernel" or "psf" */
    cli_kernel_kind kind;
    double sizes[GW_MAX_SPATIAL_AXES];
    int count;
    int64_t ndim; /* 0 if it is left open */
    gw_anchor anchor;
    gw_convolve_method method;
    gw_factors *factors; /* if set, a gaussian or box goes here, and the kernel has only a shape */
    gw_view *layered;    /* if set, a file's kernels for each channel or time go here */
} cli_kernel_flags;

/* A name that the library refuses is wrong usage. */
gw_status cli_as_usage(cli_run *run, gw_status status);
const char *cli_text_or(const cli_run *run, const char *name, const char *usual);

gw_status cli_read_kernel_flags(cli_run *run, cli_kernel_flags *flags);
bool cli_has_factors(const cli_kernel_flags *flags);

/* Gives the kernel, as dense float64 or complex128, and the input's axes that it lies along, and
 * reports both. */
gw_status cli_get_kernel(cli_run *run, const cli_kernel_flags *flags, const gw_image *input,
                         gw_axes *axes, gw_view *kernel);
void cli_report_kernel(cli_run *run, const gw_view *kernel, const gw_axes *axes);

#endif
