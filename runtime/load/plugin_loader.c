/* Loading an algorithm from a user's file: compiling C source, and opening a shared object. */
#include "plugin_loader.h"

#include "files.h"
#include "msccl.h"
#include "plan/algorithms.h"
#include "plugin_proof.h"
#include "text.h"

#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* <tutti/plan.h> and <tutti/parts/>, so that source compiles wherever this program is. */
extern const embedded_file plugin_headers[];

static bool ends_with(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && name_matches(dot, extension);
}

bool is_algorithm_file(const char *name)
{
    return ends_with(name, ".c") || ends_with(name, ".so") || ends_with(name, ".xml");
}

/* ---- Shared objects ---- */

static bool check_plugin(const tutti_algorithm *algorithm, status *status)
{
    if (!algorithm)
        return reject(status, "it defines no algorithm; end the file with TUTTI_ALGORITHM(...)");
    if (algorithm->abi != TUTTI_ABI)
        return reject(status,
                      "it was built for ABI version %d, and this Tutti has %d; build it again",
                      algorithm->abi, TUTTI_ABI);
    for (const tutti_knob *knob = algorithm->parameters;
         knob < algorithm->parameters + TUTTI_MOST_PARAMETERS; knob++)
        if (knob->name && (knob->initial < knob->least || knob->initial > knob->most))
            return reject(status,
                          "its parameter %s starts at %d, outside its own range of %d to %d",
                          knob->name, knob->initial, knob->least, knob->most);
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++)
        if (algorithm_writer(algorithm, (enum collective)collective))
            return true;
    return reject(status,
                  "it has no collective; give TUTTI_ALGORITHM one, such as .all_reduce = ...");
}

/* A plugin calls libtutti, which Python, for one, loads where plugins would not find it. */
static void export_own_symbols(void)
{
    Dl_info own;
    if (dladdr(plugin_headers, &own))
        dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

/* Binding lazily lets a plugin for another version be named as one, whatever it calls. */
static const tutti_algorithm *open_plugin(const char *path, status *status)
{
    export_own_symbols();
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const tutti_algorithm *algorithm = library ? dlsym(library, "tutti_plugin") : NULL;
    const bool loaded = (library || reject(status, "cannot load it: %s", dlerror())) &&
                        check_plugin(algorithm, status);
    if (library)
        dlclose(library);
    library = loaded ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (loaded && !library)
        status_set(status, STATUS_BAD_INPUT, "cannot load it: %s", dlerror());
    return library ? dlsym(library, "tutti_plugin") : NULL;
}

/* ---- Source ---- */

static bool write_headers(const char *folder, status *status)
{
    for (const embedded_file *header = plugin_headers; header->name; header++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%.*s", folder,
                 (int)(strrchr(header->name, '/') - header->name), header->name);
        mkdir(path, 0700);
        snprintf(path, sizeof path, "%s/%s", folder, header->name);
        if (!file_create(path, header->text, status))
            return false;
    }
    return true;
}

/* The compiler starts with `signals` blocked. */
static bool compile(const char *source, const char *folder, const char *object,
                    const sigset_t *signals, status *status)
{
    /* The object does not name the folder, so the same code gives the same digest. */
    char renaming[PATH_MAX];
    snprintf(renaming, sizeof renaming, "-ffile-prefix-map=%s=tutti", folder);
    const char *const arguments[] = {"sh",
                                     "-c",
                                     "exec ${CC:-cc} \"$@\" >&2",
                                     "sh",
                                     "-shared",
                                     "-fPIC",
                                     "-O2",
                                     "-g",
                                     renaming,
                                     "-Wall",
                                     "-Werror=implicit-function-declaration",
                                     "-Werror=incompatible-pointer-types",
                                     "-Werror=int-conversion",
                                     "-Wfatal-errors",
                                     "-I",
                                     folder,
                                     "-o",
                                     object,
                                     "-x",
                                     "c",
                                     source,
                                     "-lm",
                                     NULL};
    const int not_found = 127;
    pid_t compiler;
    int how = 0;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const int error =
        posix_spawn(&compiler, "/bin/sh", NULL, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    if (error || waitpid(compiler, &how, 0) < 0)
        return fail(status, "cannot start the compiler: %s", strerror(error ? error : errno));
    if (WIFEXITED(how) && WEXITSTATUS(how) == not_found)
        return reject(status, "there is no C compiler; install gcc, or set CC");
    return how == 0 || reject(status, "it does not compile; the compiler's messages are above");
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

static const tutti_algorithm *build_and_open(const char *path, const sigset_t *signals,
                                             uint64_t *digest, status *status)
{
    char folder[PATH_MAX / 2], object[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/tutti-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        status_set(status, STATUS_FAILED, "cannot make the folder %s: %s", folder, strerror(errno));
        return NULL;
    }
    snprintf(object, sizeof object, "%s/plugin.so", folder);
    const bool built =
        write_headers(folder, status) && compile(path, folder, object, signals, status);
    const tutti_algorithm *algorithm = built ? open_plugin(object, status) : NULL;
    *digest = file_digest(object);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return algorithm;
}

/* A signal that would end the process waits until the temporary folder is gone. One from a terminal
 * also ends the compiler, so the wait is short. */
static const tutti_algorithm *open_source(const char *path, uint64_t *digest, status *status)
{
    sigset_t ending, before;
    sigemptyset(&ending);
    sigaddset(&ending, SIGHUP);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, &before);
    const tutti_algorithm *algorithm = build_and_open(path, &before, digest, status);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return algorithm;
}

static const tutti_algorithm *open_code(const char *path, uint64_t *digest, status *status)
{
    char absolute[PATH_MAX];
    const tutti_algorithm *algorithm = NULL;
    if (!realpath(path, absolute))
        status_set(status, STATUS_BAD_INPUT, "%s", strerror(errno));
    else
        algorithm = ends_with(path, ".c") ? open_source(absolute, digest, status)
                                          : open_plugin(absolute, status);
    if (!algorithm)
        status_prefix(status, "%s", path);
    return algorithm;
}

/* Rows tell algorithms apart by name, and any release may add a built-in one with a plugin's name.
 * The copy lasts as long as the process, as the plugin does. */
static const tutti_algorithm *rename_plugin(const tutti_algorithm *plugin, status *status)
{
    static const char suffix[] = "_plugin";
    struct renamed {
        tutti_algorithm algorithm;
        char name[];
    } *copy = malloc(sizeof *copy + strlen(plugin->name) + sizeof suffix);
    if (!copy) {
        (void)out_of_memory(status);
        return NULL;
    }
    copy->algorithm = *plugin;
    copy->algorithm.name = copy->name;
    sprintf(copy->name, "%s%s", plugin->name, suffix);
    return &copy->algorithm;
}

const tutti_algorithm *algorithm_load(const char *path, required_shape *required_shape,
                                      uint64_t *digest, status *status)
{
    *digest = 0;
    *required_shape = (struct required_shape){0};
    const bool is_schedule = ends_with(path, ".xml");
    const tutti_algorithm *algorithm =
        is_schedule ? msccl_load(path, required_shape, status) : open_code(path, digest, status);
    /* A file that is refused may be of any size. Source has the digest of what it compiled to. */
    if (algorithm && !ends_with(path, ".c"))
        *digest = file_digest(path);
    if (algorithm && !is_schedule && name_index(algorithm->name, algorithm_name) >= 0)
        algorithm = rename_plugin(algorithm, status);
    return algorithm && require_proof(algorithm, status) ? algorithm : NULL;
}

bool algorithm_find(const char *name, const tutti_algorithm **algorithm, status *status)
{
    int index;
    *algorithm = NULL;
    if (is_algorithm_file(name))
        return (*algorithm = algorithm_load(name, &(required_shape){0}, &(uint64_t){0}, status));
    if (name_matches(name, "auto"))
        return true;
    if (!name_find("algorithm", name, algorithm_name, &index, status))
        return false;
    *algorithm = built_in_algorithms[index];
    return true;
}
