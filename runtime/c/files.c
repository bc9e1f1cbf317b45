/* Maps the weights file, so that processes share it. A build with embedded weights does without this. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "context.h"

Status irc_map_file(const char *path, const void **data, size_t *size) {
    *data = NULL, *size = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return IRC_BAD_WEIGHTS;
    struct stat about;
    bool is_file = !fstat(file, &about) && S_ISREG(about.st_mode) && (uintmax_t)about.st_size <= SIZE_MAX;
    void *mapped = is_file && about.st_size ? mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_SHARED, file, 0) : NULL;
    close(file);
    if (!is_file) return IRC_BAD_WEIGHTS;
    if (mapped == MAP_FAILED) return IRC_NO_MEMORY;
    *data = mapped, *size = (size_t)about.st_size;
    return IRC_OK;
}

void irc_unmap_file(const void *data, size_t size) {
    if (data) munmap((void *)data, size);
}
