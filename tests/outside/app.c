/* Each rank prints the sum of 1 to the number of ranks. */
#include <tutti/tutti.h>

#include <stdio.h>

int main(void)
{
    tutti_comm *comm;
    bool failed = tutti_comm_join(&comm, TUTTI_OPTIONS(.blocking = true, .backend = TUTTI_HOST));
    int sum = failed ? 0 : tutti_comm_rank(comm) + 1;
    failed = failed || tutti_all_reduce(comm, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL);
    if (failed)
        fprintf(stderr, "%s\n", tutti_error());
    else
        printf("sum %d\n", sum);
    tutti_comm_destroy(comm);
    return failed;
}
