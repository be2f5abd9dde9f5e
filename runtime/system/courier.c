#include "courier.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An abstract name leaves no file behind, and nobody else can send under it while it is held. */
static struct sockaddr_un address_of(uint64_t name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tutti-%" PRIx64, name);
    return address;
}

int courier_open(uint64_t *name)
{
    if (getrandom(name, sizeof *name, 0) != sizeof *name)
        return -1;
    const struct sockaddr_un address = address_of(*name);
    const int courier = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (courier < 0 || bind(courier, (const struct sockaddr *)&address, sizeof address) == 0)
        return courier;
    close(courier);
    return -1;
}

typedef struct parcel {
    struct sockaddr_un address;
    alignas(struct cmsghdr) char contents[CMSG_SPACE(sizeof(int))];
} parcel;

static struct msghdr message_of(parcel *parcel)
{
    return (struct msghdr){.msg_name = &parcel->address,
                           .msg_namelen = sizeof parcel->address,
                           .msg_control = parcel->contents,
                           .msg_controllen = CMSG_LEN(sizeof(int))};
}

bool courier_send(int courier, uint64_t to, int descriptor)
{
    parcel parcel = {.address = address_of(to)};
    const struct msghdr message = message_of(&parcel);
    struct cmsghdr *rights = (struct cmsghdr *)parcel.contents;
    *rights = (struct cmsghdr){CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    return sendmsg(courier, &message, 0) == 0;
}

int courier_receive(int courier, uint64_t from)
{
    const struct sockaddr_un expected = address_of(from);
    for (;;) {
        parcel parcel = {0};
        struct msghdr message = message_of(&parcel);
        if (recvmsg(courier, &message, MSG_CMSG_CLOEXEC) < 0)
            return -1;
        const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        if (!rights || rights->cmsg_type != SCM_RIGHTS)
            continue;
        int descriptor;
        memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
        if (memcmp(&parcel.address, &expected, sizeof expected) == 0)
            return descriptor;
        close(descriptor);
    }
}
