/* Checks of outputs' paths. None may take the place of an input or of another output, however
 * it is spelled. */
#include "framework/state.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* An existing file, or a name in an existing folder. */
struct cli_place {
    bool known; /* not for a device or a pipe, which any number of outputs may share */
    dev_t device;
    ino_t inode;
    char name[NAME_MAX + 1];   /* empty for an existing file */
    const char *prefix, *role; /* for messages: "--" and "mask", or "" and "IN" */
    bool written;
};

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static cli_place locate(const char *given) {
    struct stat file;
    if (stat(given, &file) == 0)
        return (cli_place){.known = S_ISREG(file.st_mode), file.st_dev, file.st_ino};
    /* A link to a file that is not there yet is written through. Linux follows up to 40. */
    char path[PATH_MAX], link[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", given);
    for (ssize_t length, links = 0; links < 40 && (length = readlink(path, link, PATH_MAX)) > 0;
         links++) {
        const int kept = link[0] == '/' ? 0 : folder_length(path);
        (void)snprintf(path + kept, sizeof path - kept, "%.*s", (int)length, link);
    }
    cli_place place = {0};
    const int folder = folder_length(path);
    (void)snprintf(place.name, sizeof place.name, "%.*s", NAME_MAX, path + folder);
    path[folder] = '\0';
    if (stat(folder ? path : ".", &file) == 0) {
        place.known = true;
        place.device = file.st_dev;
        place.inode = file.st_ino;
    }
    return place;
}

static gw_status check_apart(cli_run *run, const char *path, const cli_place *place, int from) {
    for (int i = from; place->known && i < run->state->place_count; i++) {
        const cli_place *other = &run->state->places[i];
        if (other->known && (place->written || other->written) && other->device == place->device &&
            other->inode == place->inode && strcmp(other->name, place->name) == 0)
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
    const char *dot = strrchr(flag->value + folder_length(flag->value), '.');
    if (dot && strcasecmp(dot, flag->option->ending) != 0)
        return CLI_USAGE(run, "--%s is %s; its name must end in %s", flag->option->name,
                         flag->value, flag->option->ending);
    return gw_output_check(flag->value);
}

gw_status cli_check_paths(cli_run *run) {
    cli_state *state = run->state;
    const cli_command *command = run->command;
    state->places = cli_allocate(run, state->flag_count + CLI_MAX_OPERANDS, sizeof *state->places);
    if (!state->places)
        return GW_ERROR_MEMORY;
    if (run->operands[0])
        GW_TRY(add(run, "", command->operands[0], run->operands[0], false, 0));
    /* Giving a filter one name as IN and OUT asks for the file to be replaced. */
    if (run->operands[1] && !command->derives_names)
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
    char folder[PATH_MAX];
    struct statvfs disk;
    (void)snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0) /* some network disks do not tell */
        return GW_OK;
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (bytes > room)
        return GW_FAIL(GW_ERROR_FILE, "%lld files such as %s need %s, but the disk has %s free",
                       (long long)files, path, gw_bytes_text(bytes).text, gw_bytes_text(room).text);
    return GW_OK;
}
