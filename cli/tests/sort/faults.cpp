// Preloaded into the shell. It counts the calls that change files under FAULT_FOLDER, and does what
// FAULT says at call number FAULT_AT. FAULT_LOG gets the name of each call.

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <string>

namespace {

std::string path_of(int descriptor) {
    char path[4096] = {};
    const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
    return readlink(link.c_str(), path, sizeof path - 1) > 0 ? path : "";
}

// Whether the call must fail. Only one that `needs_room` does on a full disk.
bool fails(const char* call, const std::string& path, bool needs_room) {
    static std::atomic<int> calls;
    if (path.rfind(getenv("FAULT_FOLDER"), 0) != 0) return false;
    FILE* log = fopen(getenv("FAULT_LOG"), "a");
    fprintf(log, "%s %s\n", call, path.c_str());
    fclose(log);

    const int number = calls++, chosen = atoi(getenv("FAULT_AT"));
    const std::string fault = getenv("FAULT");
    if (fault == "full") return number >= chosen && needs_room;
    if (number != chosen) return false;
    if (fault == "kill") kill(getpid(), SIGKILL);
    if (fault == "interrupt") kill(getpid(), SIGINT);
    // The test changes files meanwhile, and then sends SIGCONT.
    if (fault == "pause") raise(SIGSTOP);
    return false;
}

}  // namespace

#define INTERCEPT(result, name, parameters, arguments, path, needs_room)        \
    extern "C" result name parameters {                                         \
        if (fails(#name, path, needs_room)) return errno = ENOSPC, -1;          \
        return reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name)) arguments; \
    }

INTERCEPT(ssize_t, write, (int file, const void* bytes, size_t count), (file, bytes, count), path_of(file), true)
INTERCEPT(int, fsync, (int file), (file), path_of(file), true)
INTERCEPT(int, mkdir, (const char* path, mode_t mode) noexcept, (path, mode), path, access(path, F_OK) != 0)
INTERCEPT(int, rename, (const char* from, const char* to) noexcept, (from, to), to, true)
INTERCEPT(int, linkat, (int in, const char* from, int out, const char* to, int flags) noexcept,
          (in, from, out, to, flags), to, true)
INTERCEPT(int, unlink, (const char* path) noexcept, (path), path, false)
INTERCEPT(int, unlinkat, (int folder, const char* name, int flags) noexcept, (folder, name, flags),
          name[0] == '/' ? name : path_of(folder), false)
INTERCEPT(int, rmdir, (const char* path) noexcept, (path), path, false)
