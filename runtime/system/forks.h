/* Ranks tell that one has died when its sockets close. So a child that it forks, such as a loader
 * of data, must not keep them open. */
#pragma once

/* Between these nothing forks. The second returns the descriptor, which may be an error's -1, and
 * has it closed in every child from then on. */
void forks_hold(void);
int forks_withhold(int descriptor);

/* Lets children have it again, as they must before it is closed. */
void forks_bequeath(int descriptor);
