/* Which pages make up the image, in a file that has no table to say so. */
#include "io/tiff/tiff.h"

#include <stdlib.h>
#include <string.h>

static bool is_half_of(const gw_tiff_page *small, const gw_tiff_page *large) {
    return small->width <= large->width - large->width / 2 &&
           small->height <= large->height - large->height / 2 &&
           (small->width < large->width || small->height < large->height);
}

/* The first page that does not call itself a thumbnail or a mask, unless all do. */
static const gw_tiff_page *first_image(const gw_tiff_file *file) {
    const gw_tiff_page *largest = file->pages;
    for (const gw_tiff_page *page = file->pages; page < file->pages + file->count; page++) {
        if (!(page->kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            return page;
        largest = is_half_of(largest, page) ? page : largest;
    }
    return largest;
}

/* Whether a page is plainly another image: a thumbnail, a mask, a level of a pyramid, or the image
 * that the first one is a preview of. A slide's thumbnail may be as large as a small slide. */
static bool is_apart(const gw_tiff_page *page, const gw_tiff_page *first, bool slide) {
    const bool alike = gw_tiff_pages_are_alike(page, first);
    return page->kind & ~first->kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK) ||
           (!alike && (slide || page->kind & FILETYPE_REDUCEDIMAGE)) ||
           (slide && page->tiled != first->tiled) || is_half_of(page, first) ||
           is_half_of(first, page);
}

/* Whether tifffile calls the pages from `start` on a series, and one of more than a page. */
static bool starts_stack(const gw_tiff_file *file, const gw_tiff_page *start) {
    return start->series && start + 1 < file->pages + file->count && !start[1].series;
}

gw_status gw_tiff_choose_pages(gw_tiff_files *files, gw_tiff_series *series) {
    const gw_tiff_file *file = files->list;
    const gw_tiff_page *first = first_image(file);
    series->first = (gw_tiff_plane){0, first};
    GW_TRY(gw_tiff_files_go(files, series->first));
    const bool slide = strncmp(gw_tiff_description(files), "Aperio", 6) == 0;
    GW_TRY(gw_io_allocate(file->count, sizeof *series->planes, &series->planes));
    for (const gw_tiff_page *page = first; page < file->pages + file->count; page++) {
        if (is_apart(page, first, slide))
            continue;
        const bool unlike = !gw_tiff_pages_are_alike(page, first);
        if (page->series && (unlike || page->series != first->series) &&
            (starts_stack(file, first) || starts_stack(file, page)))
            break;
        series->planes[series->count++] = (gw_tiff_plane){0, page};
    }
    return GW_OK;
}

gw_status gw_tiff_note_other_pages(gw_reader *reader, const gw_tiff_file *file,
                                   const gw_tiff_series *series) {
    bool *used;
    GW_TRY(gw_io_allocate(file->count, sizeof *used, &used));
    for (const gw_tiff_plane *at = series->planes; at < series->planes + series->count; at++)
        if (at->page && at->file == 0)
            used[at->page - file->pages] = true;
    gw_list others = {0};
    for (long long start = 0, end; start < file->count; start = end) {
        const gw_tiff_page *page = &file->pages[start];
        for (end = start + 1; end < file->count && used[end] == used[start]; end++)
            if (!gw_tiff_pages_are_alike(&file->pages[end], page))
                break;
        if (!used[start] && end == start + 1)
            gw_list_add(&others, "page %lld (%u x %u)", end, page->height, page->width);
        else if (!used[start])
            gw_list_add(&others, "pages %lld to %lld (%u x %u)", start + 1, end, page->height,
                        page->width);
    }
    free(used);
    if (others.count > 0)
        gw_notes_add(&reader->notes, "left out the images in %s", others.text);
    return GW_OK;
}
