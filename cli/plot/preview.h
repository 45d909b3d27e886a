/* --preview: the middle layer of an array as an 8-bit picture. */
#ifndef GW_CLI_PLOT_PREVIEW_H
#define GW_CLI_PLOT_PREVIEW_H

#include "framework/command.h"

/* With `view.data` NULL, only checks that the picture could be written. */
gw_status cli_write_preview(cli_run *run, const char *path, const gw_image *image);

#endif
