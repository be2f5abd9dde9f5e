#include "forks.h"

#include "array.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(bool) is_withheld; /* by descriptor */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_withheld(void)
{
    while (is_withheld.count)
        if (is_withheld.items[--is_withheld.count])
            close(is_withheld.count);
    drop_lock();
}

static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, close_withheld);
}

void forks_hold(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    take_lock();
}

int forks_withhold(int descriptor)
{
    const int error = errno;
    while (is_withheld.count <= descriptor && array_append(&is_withheld, false))
        continue;
    if (descriptor >= 0 && descriptor < is_withheld.count)
        is_withheld.items[descriptor] = true;
    drop_lock();
    errno = error;
    return descriptor;
}

void forks_bequeath(int descriptor)
{
    take_lock();
    if (descriptor >= 0 && descriptor < is_withheld.count)
        is_withheld.items[descriptor] = false;
    drop_lock();
}
