#include "platform/libraries.h"

#ifdef _WIN32
#include <windows.h>

/* From the program's folder or the system's, and not from the one that holds the user's files. */
void *gw_library_open(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void *gw_library_find(void *library, const char *symbol) {
    return (void *)GetProcAddress(library, symbol);
}

const char *gw_library_failure(void) {
    return GetLastError() == ERROR_PROC_NOT_FOUND ? "its DLL is of another version"
                                                  : "its DLL is not beside the program";
}

#else
#include <dlfcn.h>

void *gw_library_open(const char *name) {
    return dlopen(name, RTLD_LAZY);
}

void *gw_library_find(void *library, const char *symbol) {
    return dlsym(library, symbol);
}

const char *gw_library_failure(void) {
    return dlerror();
}

#endif
