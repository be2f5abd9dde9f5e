/* Preloaded into a rank, this limits the rate of its non-blocking send() and recv() calls, which is
 * how NCCL uses its sockets. All of them share the limit of each direction, as they would a NIC. */
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>

/* The rank sets this while it runs. With 0 there is no limit. */
double socket_bytes_per_s;

/* Enough to keep up the rate between two polls by NCCL's proxy thread. */
static const double burst_bytes = 256 << 10;

/* The most that a call moves. Sockets take turns in such pieces. */
static const size_t piece_bytes = 64 << 10;

typedef struct token_bucket {
    pthread_mutex_t lock;
    double bytes, filled_s;
} token_bucket;

static token_bucket outward = {PTHREAD_MUTEX_INITIALIZER, 0, 0},
                    inward = {PTHREAD_MUTEX_INITIALIZER, 0, 0};

/* Takes out what has been moved, and returns whether more may be. */
static int take(token_bucket *bucket, ssize_t moved_bytes)
{
    struct timespec now;
    pthread_mutex_lock(&bucket->lock);
    clock_gettime(CLOCK_MONOTONIC, &now);
    const double now_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    bucket->bytes =
        MIN(bucket->bytes + (now_s - bucket->filled_s) * socket_bytes_per_s, burst_bytes) -
        (double)MAX(moved_bytes, 0);
    bucket->filled_s = now_s;
    const int has_more = bucket->bytes > 0;
    pthread_mutex_unlock(&bucket->lock);
    return has_more;
}

static ssize_t move(token_bucket *bucket, int socket, void *data, size_t bytes, int flags)
{
    const int is_limited = socket_bytes_per_s > 0 && flags & MSG_DONTWAIT;
    if (is_limited && !take(bucket, 0)) {
        errno = EAGAIN;
        return -1;
    }
    bytes = is_limited ? MIN(bytes, piece_bytes) : bytes;
    const ssize_t moved = bucket == &outward ? sendto(socket, data, bytes, flags, NULL, 0)
                                             : recvfrom(socket, data, bytes, flags, NULL, NULL);
    if (is_limited && moved > 0)
        take(bucket, moved);
    return moved;
}

ssize_t send(int socket, const void *data, size_t bytes, int flags)
{
    return move(&outward, socket, (void *)data, bytes, flags);
}

ssize_t recv(int socket, void *data, size_t bytes, int flags)
{
    return move(&inward, socket, data, bytes, flags);
}
