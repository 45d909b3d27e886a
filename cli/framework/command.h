/* What a command is made of. One table of options drives its parsing, help, manual page and shell
 * completion. To add a command, define a cli_command in commands/ and list it in main.c.
 *
 * A command returns at its first failure with GW_TRY: the run owns what was acquired through it,
 * and main() prints the message. It checks flags first, then outputs, and only then works.
 *
 * One whose operands are IN and OUT also takes IN... --output-dir DIR. It is then run once for each
 * input, with the operands and its CLI_OUTPUT flags naming that input's files. */
#ifndef GW_CLI_COMMAND_H
#define GW_CLI_COMMAND_H

#include "gridwave/io.h"
#include "gridwave/support.h"
#include "gridwave/team.h"
#include "platform/paths.h"

typedef enum cli_option_kind {
    CLI_SETTING,
    CLI_INPUT,  /* may name a file that is read */
    CLI_OUTPUT, /* names a file that is written */
    CLI_MANNER  /* changes how the work is done or reported, but not its result */
} cli_option_kind;

typedef struct cli_option {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* as the help shows it, such as "LO,HI"; NULL for a switch */
    const char *help;  /* a phrase without a full stop */
    cli_option_kind kind;
    bool repeats;
    const char *ending; /* of an output that has one format, such as ".csv" */
} cli_option;

#define CLI_BOUNDARY_HELP "constant, clamp, wrap, symmetric or reflect101, or one for each axis"

/* Tables of options that several commands take, besides --device, --threads, --quiet and --json. */
enum {
    CLI_READS = 1,   /* --crop, --part, --layout, --memory and so on: for cli_read_input() */
    CLI_AXES = 2,    /* --axes: for cli_axes() */
    CLI_DTYPE = 4,   /* --dtype: for cli_make_output() */
    CLI_PREVIEW = 8, /* --preview: for cli_write_output() */
    CLI_FILTER = CLI_READS | CLI_AXES | CLI_DTYPE | CLI_PREVIEW
};

enum {
    CLI_MAX_OPERANDS = 2
};

typedef struct cli_run cli_run;

typedef struct cli_command {
    const char *name;
    const char *summary;                    /* a phrase without a full stop */
    const char *operands[CLI_MAX_OPERANDS]; /* such as {"IN", "OUT"} */
    const char *details;                    /* sentences; the help wraps them */
    const char *example;                    /* whole command lines, separated by "\n" */
    const cli_option *options;              /* may be NULL */
    unsigned shared;
    /* Its one operand is "IN...", any number of files. Its --output, which is then required, serves
     * as the second operand. */
    bool joins_inputs;
    bool shared_by_ranks;   /* under gridwave-mpi */
    bool filters, rescales; /* as in gw_write_options */
    bool writes_labels;     /* so --preview gives each value its own colour */
    bool derives_names;     /* of its outputs from OUT, and so checks them itself */
    gw_status (*run)(cli_run *run);
} cli_command;

struct cli_run {
    const cli_command *command;
    const char *operands[CLI_MAX_OPERANDS];
    const char **inputs; /* of a command that joins them; the first operand is the first */
    int input_count;
    gw_context *context;
    gw_call call;        /* draws the progress bar; pass it to the library */
    const gw_team *team; /* NULL for a single process */
    bool json, quiet;
    bool writes;               /* this process writes the outputs */
    bool json_despite_failure; /* the object is the report of what failed */
    /* Of a command that handles signals itself: non-zero cancels the write in hand. */
    gw_progress_fn *is_stopped;
    struct cli_state *state;
};

/* ---- Flags (values.c). A getter leaves its result alone if the flag is absent. ---- */

/* Fails as wrong usage, which exits with 2. */
#define CLI_USAGE(run, ...) (cli_blame_usage(run), GW_FAIL(GW_ERROR_VALUE, __VA_ARGS__))
void cli_blame_usage(cli_run *run);

/* The value, "" for a switch, or NULL. `nth` counts the uses of a flag that repeats. */
const char *cli_text(const cli_run *run, const char *name);
const char *cli_text_at(const cli_run *run, const char *name, int nth);

/* Wrong usage unless the flag is given. */
gw_status cli_require(cli_run *run, const char *name);

/* Wrong usage unless exactly one of the flags is given. */
gw_status cli_one_of(cli_run *run, const char *const *names, int count, int *index);

gw_status cli_number(cli_run *run, const char *name, double *value);
gw_status cli_integer(cli_run *run, const char *name, int64_t low, int64_t high, int64_t *value);

/* From `least` to `most` values separated by commas. `count` may be NULL. */
gw_status cli_numbers(cli_run *run, const char *name, int least, int most, double *values,
                      int *count);
gw_status cli_integers(cli_run *run, const char *name, int least, int most, int64_t *values,
                       int *count);

/* The same on part of a flag's value, such as the 2,3 of "gaussian:2,3". */
gw_status cli_parse_numbers(cli_run *run, const char *name, const char *text, int least, int most,
                            double *values, int *count);

/* The value's place among `choices`, which may have NULL gaps. */
gw_status cli_choice(cli_run *run, const char *name, const char *const *choices, int count,
                     int *index);
gw_status cli_dtype(cli_run *run, const char *name, gw_dtype *dtype);

/* --boundary */
gw_status cli_boundary(cli_run *run, gw_boundary boundary[GW_MAX_SPATIAL_AXES]);

/* ---- Memory (run.c, budget.c, mapped.c). It is released when the run ends, the latest first. ----
 */

/* On failure, releases `thing` at once. */
gw_status cli_own(cli_run *run, void *thing, void (*release)(void *thing));

/* gw_view_free() as a `release`. */
void cli_free_view(void *view);

/* Releases early what was acquired since a mark. */
typedef struct cli_owned cli_owned;
const cli_owned *cli_mark(const cli_run *run);
void cli_release_since(cli_run *run, const cli_owned *mark);

gw_status cli_make_context(cli_run *run, const gw_context_options *options, gw_context **context);

/* Zeroed memory; NULL, with the message set, stands for GW_ERROR_MEMORY. */
void *cli_allocate(cli_run *run, int64_t count, size_t item_bytes);

/* An uninitialised array in C order: on the host, or on any device. */
gw_status cli_allocate_view(cli_run *run, gw_dtype dtype, int ndim, const int64_t *shape,
                            gw_view *view);
gw_status cli_allocate_on(cli_run *run, gw_device device, gw_dtype dtype, int ndim,
                          const int64_t *shape, gw_view *view);

/* A host array whose size follows the input's. A large one lies in a temporary file. */
gw_status cli_allocate_scratch(cli_run *run, gw_dtype dtype, int ndim, const int64_t *shape,
                               gw_view *view);

/* Says that this part of an array is done with for now. A loop that touches a little of much memory
 * must, as the system maps in up to 2 MiB around each touch, faster than it is handed back. */
void cli_evict(const cli_run *run, const gw_view *part);

/* ---- A plan for many inputs (batch.c) ---- */

/* The plan that was made for the input before, if this one has the same type, shape, strides, axes
 * and spacing, and the same type of output. Otherwise NULL: make one, and hand it to the second.
 * It must not point into anything that the run owns but the context. */
void *cli_kept_plan(cli_run *run, const gw_image *input, gw_dtype output);
void cli_keep_plan(cli_run *run, void *plan, void (*release)(void *plan));

/* ---- Inputs (inputs.c) ---- */

/* The first operand, read with the CLI_READS flags. A large one stays in its file, read-only. */
gw_status cli_read_input(cli_run *run, gw_image **image);

/* The same for any of `inputs`; and its type, shape, axes and metadata, without the values. */
gw_status cli_read_input_at(cli_run *run, int index, gw_image **image);
gw_status cli_read_input_header(cli_run *run, int index, gw_image **image);

/* Whether the name ends in .csv, .tsv, .txt or .dat. */
bool cli_names_a_table(const char *path);

/* As 2D float64. The options need no size. */
gw_status cli_read_table(cli_run *run, const char *path, gw_table_options options, gw_view *view);

/* An array file, or a number table if its name says so. A large array stays in its file. */
gw_status cli_read_array(cli_run *run, const char *path, gw_image **image);

/* The same for a small one, as dense float64; and that conversion alone. */
gw_status cli_read_doubles(cli_run *run, const char *path, gw_table_options options, gw_view *view);
gw_status cli_to_doubles(cli_run *run, gw_view *view);

/* A kernel or window, as `noun` calls it, in dense float64 or complex128, and the input's axes that
 * it lies along. If `layered` is set, a file may have one for each channel or time: then all go
 * there, with the input's layer axes first, and `kernel` is the first. */
gw_status cli_read_kernel(cli_run *run, const char *path, const char *noun, const gw_image *input,
                          gw_axes *axes, gw_view *kernel, gw_view *layered);

/* Tells of each part of the first operand, as far as it can be read. */
gw_status cli_list_parts(cli_run *run, gw_part_fn *list, void *data);

/* Cuts an array that goes with the input cell for cell, such as a mask, as --crop cut the input.
 * The two are matched at their last axes. An axis of another length than the input's had is left.
 */
void cli_crop_like_input(const cli_run *run, gw_view *view);

/* The file that a flag such as --mask names, ready to broadcast to `input`; NULL without it. */
gw_status cli_read_companion(cli_run *run, const char *flag, const gw_image *input,
                             const gw_view **view);

/* ---- Axes (axes.c) ---- */

/* The image's axes in space, in the order z, y, x; unnamed axes count, the last first. */
gw_axes cli_spatial_axes(const gw_image *image, int most);

/* The axes to work along: --axes, else the last `most` of those in space, in the order z, y, x.
 * Colour samples, channels and time points are layers. Fails with fewer than `least`. */
gw_status cli_axes(cli_run *run, const gw_image *image, int least, int most, gw_axes *axes);

bool cli_has_axis(const gw_axes *axes, int axis);

/* For settings that differ by axis: says so if the axes were not taken in the order in which the
 * file is stored or shown. */
void cli_note_axis_order(cli_run *run, const gw_image *image, const gw_axes *axes);

/* ---- Opacity (alpha.c) ---- */

/* The axis S, or -1. */
int cli_sample_axis(const gw_image *image);
gw_view cli_slice(const gw_view *view, int axis, int64_t first, int64_t count);

/* An operation that mixes pixels goes from `input` to `output`, between the two calls below. They
 * weight the colours by alpha if the image has that, and otherwise pass the arrays through. */
typedef struct cli_mixing {
    /* The caller's. `gain` is what the operation makes of a flat 1; with 0, as for a derivative,
     * alpha is not mixed. `background` is a level that it takes off every sample. */
    double gain, fill, background;
    bool copies; /* each output is one input pixel, so there is nothing to weight */
    gw_view input, output;

    gw_view source, target;
    bool weighted;
    int axis, colours;
    double opaque, unit;
} cli_mixing;

gw_status cli_mixing_begin(cli_run *run, const gw_image *input, const gw_axes *axes,
                           const gw_view *output, cli_mixing *mix);
gw_status cli_mixing_end(cli_run *run, const cli_mixing *mix);

/* ---- Outputs (outputs.c, paths.c) ---- */

/* Wrong usage if an output whose name the command made up is a file that the command line names.
 * The second, which may be called once, also keeps later ones from taking its place. */
gw_status cli_check_derived_path(cli_run *run, const char *role, const char *path);
gw_status cli_claim_path(cli_run *run, const char *role, const char *path);

/* Allocates the array for the second operand, having checked that it can be written. It takes
 * the input's axis names and metadata. `shape` has the input's number of axes, or is NULL for the
 * input's shape. The type is --dtype, else `usual`, else, where the format cannot hold that, the
 * input's 8- or 16-bit type. */
gw_status cli_make_output(cli_run *run, const gw_image *input, gw_dtype usual, const int64_t *shape,
                          gw_image *output);

/* Its two halves, for a command that changes the metadata in between. The second gives any `path`
 * its array, in the file itself if it is large, and on rank 0 alone. */
gw_status cli_describe_output(cli_run *run, const gw_image *input, gw_dtype usual,
                              const int64_t *shape, gw_image *output);
gw_status cli_allocate_output(cli_run *run, const char *path, gw_image *output);

/* Writes such an array, or any other; its values are gone afterwards. Other ranks do nothing. */
gw_status cli_save(cli_run *run, const char *path, const gw_image *output,
                   const gw_write_options *given);

/* Checks that the second operand and any --preview can be written; `view.data` may be NULL. */
gw_status cli_check_output(cli_run *run, const gw_image *output, const gw_write_options *options);

/* Writes the second operand and any --preview, and reports "output", "shape", "axes" and "dtype".
 */
gw_status cli_write_output(cli_run *run, const gw_image *output, const gw_write_options *options);

/* Writes a text file whole or not at all. A long `write` gives up once cli_write_is_stopped(). */
gw_status cli_write_text(const char *path, void (*write)(FILE *stream, const void *data),
                         const void *data);
bool cli_write_is_stopped(void);

/* Refuses a series of files, named like `path`, that its disk cannot hold together. */
gw_status cli_check_room(const char *path, int64_t files, double bytes);

/* ---- Reporting (report.c, json.c) ---- */

/* A result, on standard output unless --json. */
void cli_print(cli_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A line on what is going on, or a warning, on standard error. --quiet drops the notes. */
void cli_note(cli_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));
void cli_warn(cli_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Members of the --json object, which is printed if the command succeeds. Inside a list `key` is
 * NULL. NaN is written as null, and an infinity as 1e999. Without --json these do nothing. */
void cli_json_text(cli_run *run, const char *key, const char *text);
void cli_json_number(cli_run *run, const char *key, double value);
void cli_json_integer(cli_run *run, const char *key, int64_t value);
void cli_json_bool(cli_run *run, const char *key, bool value);
void cli_json_integers(cli_run *run, const char *key, const int64_t *values, int64_t count);
void cli_json_numbers(cli_run *run, const char *key, const double *values, int64_t count);

/* Prints the members as they come, in place of gathering them. Nothing may fail afterwards. */
gw_status cli_json_stream(cli_run *run);

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void cli_json_open(cli_run *run, const char *key, char bracket);
void cli_json_close(cli_run *run, char bracket);

/* Writes a user's text as valid UTF-8, with U+FFFD for each byte that is not, as in a file name
 * from an older system. Control characters and those in `special` go to `escape`, by number. */
void cli_write_escaped(FILE *stream, const char *text, const char *special,
                       void (*escape)(FILE *stream, unsigned character));

typedef struct cli_words {
    char text[192];
} cli_words;

/* The fewest digits that read back as the same float64. */
cli_words cli_number_text(double value);

/* "40 x 201 x 101" */
cli_words cli_shape_text(const gw_view *view);

/* A monotonic clock. */
double cli_seconds(void);

#endif
