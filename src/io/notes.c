#include "io/notes.h"

#include "platform/paths.h"

#include <stdarg.h>
#include <string.h>

static void print_line(char *line, size_t bytes, const char *format, va_list arguments) {
    (void)vsnprintf(line, bytes, format, arguments);
    for (; *line; line++)
        if ((unsigned char)*line < ' ')
            *line = '?';
}

void gw_list_add(gw_list *list, const char *format, ...) {
    enum {
        COUNT_BYTES = 40 /* kept free for ", and N more" */
    };
    char name[GW_LIST_BYTES];
    va_list arguments;
    va_start(arguments, format);
    print_line(name, sizeof name, format, arguments);
    va_end(arguments);
    char *end = list->text + list->named_bytes;
    const size_t room = sizeof list->text - list->named_bytes;
    if (list->unnamed == 0 && strlen(name) + COUNT_BYTES < room)
        list->named_bytes += snprintf(end, room, "%s%s", list->count ? ", " : "", name);
    else
        (void)snprintf(end, room, ", and %lld more", (long long)++list->unnamed);
    list->count++;
}

void gw_list_add_once(gw_list *list, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = list->text; length > 0 && (at = strstr(at, name)); at++)
        if ((at == list->text || at[-1] == ' ') && (at[length] == ',' || at[length] == '\0'))
            return;
    gw_list_add(list, "%s", name);
}

void gw_notes_add(gw_notes *notes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (notes->count < GW_MOST_NOTES)
        print_line(notes->lines[notes->count++], sizeof *notes->lines, format, arguments);
    va_end(arguments);
}

void gw_notes_send(const gw_notes *notes, const char *path, gw_note_fn *note, void *data) {
    char line[GW_PATH_BYTES + sizeof *notes->lines];
    for (int i = 0; note && i < notes->count; i++) {
        (void)snprintf(line, sizeof line, "%s: %s", path, notes->lines[i]);
        note(data, line);
    }
}
