/* What align and stack share: a series of frames, and registering it by their flags. */
#ifndef GW_CLI_FRAMES_H
#define GW_CLI_FRAMES_H

#include "framework/command.h"
#include "gridwave/register.h"
#include "gridwave/sample.h"

/* The flags that cli_alignment_begin() reads. */
#define CLI_ALIGNMENT_OPTIONS                                                                      \
    {.name = "reference",                                                                          \
     .value = "R",                                                                                 \
     .help = "first (the default), previous, mean, a frame's number from 0, or a file",            \
     .kind = CLI_INPUT},                                                                           \
        {.name = "channel",                                                                        \
         .value = "N",                                                                             \
         .help = "the channel or colour that the others follow, from 0 (default: the first "       \
                 "channel, or all colours)"},                                                      \
        {.name = "max-shift",                                                                      \
         .value = "[DZ,]DY,DX|N",                                                                  \
         .help = "the largest shift sought, in pixels (default: a quarter of the size)"},          \
        {.name = "despeckle",                                                                      \
         .help =                                                                                   \
             "find the shifts on 3x3 medians, which hot pixels and cosmic rays do not mislead"},   \
        {.name = "filter",                                                                         \
         .value = "F",                                                                             \
         .help = "nearest, linear (the default), cubic, spline2 to spline5 or lanczos3"},          \
    {                                                                                              \
        .name = "save-shifts", .value = "CSV",                                                     \
        .help = "write each frame's shift, as warp --shifts reads it", .kind = CLI_OUTPUT,         \
        .ending = ".csv"                                                                           \
    }

typedef struct cli_alignment {
    gw_register_options finding;
    gw_sample_options moving;
    const char *reference_path;       /* or NULL */
    int64_t reference_frame, channel; /* or -1 */
    bool follows_changes;             /* from frame to frame, if they stop matching the first */
    gw_view shifts;                   /* dense float64, (frames, axes) */
} cli_alignment;

/* The axis that counts frames: --axis, else time, else the first of three or more in space, else
 * channels. */
gw_status cli_frame_axis(cli_run *run, const gw_image *image, int *axis);

/* Takes an axis out of a view, at the given index. */
gw_view cli_frame_at(const gw_view *view, int axis, int64_t index);

gw_status cli_alignment_begin(cli_run *run, cli_alignment *alignment);

/* Finds the shifts, warns of flat frames, and reports the shifts. `names` are the frames', or NULL.
 */
gw_status cli_alignment_find(cli_run *run, const gw_image *frames, int axis,
                             const char *const *names, cli_alignment *alignment);

gw_status cli_alignment_apply(cli_run *run, const cli_alignment *alignment, const gw_image *frames,
                              int axis, const gw_view *output);

/* Keeps what the metadata of the first `frames` agree on after their shifts along `axes`. */
gw_status cli_alignment_move_metadata(cli_run *run, const cli_alignment *alignment, int64_t frames,
                                      const gw_axes *axes, gw_image *image);

/* --save-shifts */
gw_status cli_alignment_save(cli_run *run, const cli_alignment *alignment);

#endif
