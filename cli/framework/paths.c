/* Checks of outputs' paths. None may take the place of an input or of another output, however
 * it is spelled. */
#include "framework/state.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* An existing file, or a name in an existing folder. */
struct cli_place {
    bool known; /* not for a device or a pipe, which any number of outputs may share */
    uint64_t device, inode;
    char name[GW_NAME_BYTES];  /* empty for an existing file */
    const char *prefix, *role; /* for messages: "--" and "mask", or "" and "IN" */
    bool written;
    const char *path, *input; /* in a batch: as it is spelled, and the input that it is made from */
};

static cli_place locate(const char *given) {
    gw_file_facts file;
    if (gw_path_facts(given, &file))
        return (cli_place){.known = file.regular, file.device, file.number};
    char path[GW_PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s", given);
    (void)gw_path_follow_links(path); /* as the write will, which reports a failure */
    cli_place place = {0};
    const int folder = gw_folder_length(path);
    (void)snprintf(place.name, sizeof place.name, "%.*s", GW_NAME_BYTES - 1, path + folder);
    path[folder] = '\0';
    if (gw_path_facts(folder ? path : ".", &file)) {
        place.known = true;
        place.device = file.device;
        place.inode = file.number;
    }
    return place;
}

static gw_status check_apart(cli_run *run, const char *path, const cli_place *place, int from) {
    for (int i = from; place->known && i < run->state->place_count; i++) {
        const cli_place *other = &run->state->places[i];
        if (other->known && (place->written || other->written) && other->device == place->device &&
            other->inode == place->inode && gw_name_compare(other->name, place->name) == 0)
            return CLI_USAGE(run, "%s%s and %s%s are both %s; give each output a file of its own",
                             other->prefix, other->role, place->prefix, place->role, path);
    }
    return GW_OK;
}

static gw_status add(cli_run *run, const char *prefix, const char *role, const char *path,
                     bool written, int from) {
    cli_place place = locate(path);
    place.known &= written || !place.name[0]; /* an input may be no path, as box:3 is not */
    place.prefix = prefix;
    place.role = role;
    place.written = written;
    GW_TRY(check_apart(run, path, &place, from));
    run->state->places[run->state->place_count++] = place;
    return GW_OK;
}

/* A path without an extension, such as /dev/stdout, will do too. */
static gw_status check_ending(cli_run *run, const cli_flag *flag) {
    const char *dot = strrchr(flag->value + gw_folder_length(flag->value), '.');
    if (dot && strcasecmp(dot, flag->option->ending) != 0)
        return CLI_USAGE(run, "--%s is %s; its name must end in %s", flag->option->name,
                         flag->value, flag->option->ending);
    return gw_output_check(flag->value);
}

gw_status cli_check_paths(cli_run *run) {
    cli_state *state = run->state;
    const cli_command *command = run->command;
    const int joined = command->joins_inputs ? run->input_count : 0;
    state->place_count = 0;
    state->places =
        cli_allocate(run, state->flag_count + CLI_MAX_OPERANDS + joined, sizeof *state->places);
    if (!state->places)
        return GW_ERROR_MEMORY;
    for (int i = 0; i < joined; i++)
        GW_TRY(add(run, "", "IN", run->inputs[i], false, state->place_count));
    if (run->operands[0] && !joined)
        GW_TRY(add(run, "", command->operands[0], run->operands[0], false, 0));
    /* Giving a filter one name as IN and OUT asks for the file to be replaced. */
    if (run->operands[1] && !command->derives_names && !joined)
        GW_TRY(add(run, "", command->operands[1], run->operands[1], true, 1));
    for (const cli_flag *flag = state->flags; flag < state->flags + state->flag_count; flag++) {
        if (flag->option->ending)
            GW_TRY(check_ending(run, flag));
        if (flag->option->kind == CLI_INPUT || flag->option->kind == CLI_OUTPUT)
            GW_TRY(add(run, "--", flag->option->name, flag->value, flag->option->kind == CLI_OUTPUT,
                       0));
    }
    return GW_OK;
}

static int compare_places(const cli_place *a, const cli_place *b) {
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return gw_name_compare(a->name, b->name);
}

/* A file's readers come before its writers. */
static int compare_uses(const void *first, const void *second) {
    const cli_place *a = first, *b = second;
    const int order = compare_places(a, b);
    return order ? order : a->written - b->written;
}

/* Adds an output of `input`, or with NULL a file that is read. */
static void list_use(cli_place *places, size_t *count, const char *path, const char *input) {
    cli_place place = locate(path);
    place.path = path;
    place.input = input;
    place.written = input != NULL;
    if (place.known && (input || !place.name[0]))
        places[(*count)++] = place;
}

static gw_status refuse_clash(cli_run *run, const cli_place *other, const cli_place *output) {
    if (other->written)
        return CLI_USAGE(run,
                         "%s and %s would both be written to %s; rename one, or run them apart",
                         other->input, output->input, output->path);
    return CLI_USAGE(run, "%s would replace the input %s; give another --output-dir or --extension",
                     output->path, other->path);
}

gw_status cli_check_batch_paths(cli_run *run, const char *const *outputs) {
    const cli_state *state = run->state;
    const cli_owned *mark = cli_mark(run);
    const int64_t columns = 1 + state->flag_count;
    cli_place *places = cli_allocate(run, (run->input_count + 1) * (columns + 1), sizeof *places);
    size_t count = 0;
    if (!places)
        return GW_ERROR_MEMORY;
    for (int i = 0; i < state->flag_count; i++)
        if (state->flags[i].option->kind == CLI_INPUT)
            list_use(places, &count, state->flags[i].value, NULL);
    for (int i = 0; i < run->input_count; i++) {
        list_use(places, &count, run->inputs[i], NULL);
        for (int j = 0; j < columns; j++)
            if (outputs[i * columns + j])
                list_use(places, &count, outputs[i * columns + j], run->inputs[i]);
    }
    qsort(places, count, sizeof *places, compare_uses);
    for (size_t i = 1; i < count; i++)
        if (places[i].written && compare_places(&places[i - 1], &places[i]) == 0)
            return refuse_clash(run, &places[i - 1], &places[i]);
    cli_release_since(run, mark);
    return GW_OK;
}

gw_status cli_check_derived_path(cli_run *run, const char *role, const char *path) {
    cli_place place = locate(path);
    place.prefix = "";
    place.role = role;
    place.written = true;
    return check_apart(run, path, &place, 0);
}

gw_status cli_claim_path(cli_run *run, const char *role, const char *path) {
    return add(run, "", role, path, true, 0);
}

gw_status cli_check_room(const char *path, int64_t files, double bytes) {
    const double room = gw_disk_room(path);
    if (bytes > room)
        return GW_FAIL(GW_ERROR_FILE, "%lld files such as %s need %s, but the disk has %s free",
                       (long long)files, path, gw_bytes_text(bytes).text, gw_bytes_text(room).text);
    return GW_OK;
}
