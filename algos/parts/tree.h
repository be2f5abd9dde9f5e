/* The double binary tree over nodes, and the all-reduce that runs on any tree.
 *
 * Half the nodes of a binary tree are leaves, which use little of their bandwidth. So there are
 * two trees, and the inner nodes of one are the leaves of the other (Sanders, Speck and Träff,
 * "Two-tree algorithms for full bandwidth broadcast, reduction and scan", 2009). */
#pragma once

#include <tutti/plan.h>

/* A member's neighbours, each of which may be TUTTI_NOBODY. */
typedef struct tree {
    int parent, left, right;
} tree;

/* The tree in which a member's height is its number of trailing zero bits. The odd members are
 * its leaves, and member 0 is the root, with one child. */
static inline tree binary_tree(int member, int size)
{
    int span = 1;
    while (span < size && !(member & span))
        span *= 2;

    tree t = {TUTTI_NOBODY, TUTTI_NOBODY, TUTTI_NOBODY};
    if (member > 0) {
        const int above = (member - span) | (2 * span);
        t.parent = above < size ? above : member - span;
        t.left = span > 1 ? member - span / 2 : TUTTI_NOBODY;
    }
    for (int reach = span / 2; reach > 0 && t.right == TUTTI_NOBODY; reach /= 2)
        if (member + reach < size)
            t.right = member + reach;
    return t;
}

/* Who stands in the second tree where `member` stands in the first. Mirroring swaps odd and even
 * only when the size is even; otherwise a shift by one does. */
static inline int counterpart(int member, int size, int shift)
{
    return size % 2 ? tutti_wrap(member + shift, size) : size - 1 - member;
}

static inline int tree_rank(const tutti_view *view, int member, bool second, int place)
{
    if (member == TUTTI_NOBODY)
        return TUTTI_NOBODY;
    const int node = second ? counterpart(member, view->nodes, 1) : member;
    return tutti_member(view->ranks_of[node], place);
}

/* The ranks at `place` of the nodes next to `node`. Even channels use one tree, odd the other. */
static inline tree double_tree(const tutti_view *view, int node, int channel, int place)
{
    const bool second = channel % 2;
    const tree t = binary_tree(second ? counterpart(node, view->nodes, -1) : node, view->nodes);
    return (tree){tree_rank(view, t.parent, second, place), tree_rank(view, t.left, second, place),
                  tree_rank(view, t.right, second, place)};
}

static inline int tree_height(int size)
{
    int height = 0;
    while (1 << height < size)
        height++;
    return height;
}

/* Reduces `mine` up the tree in one lane while another brings the results down into `result`.
 * `third` is one more child, or nobody. */
static inline void tree_all_reduce(tutti_plan *plan, int channel, tutti_blocks block, tree t,
                                   int third, tutti_place mine, tutti_place result)
{
    const tutti_place parent = tutti_peer(t.parent);
    const tutti_places below =
        TUTTI_FROM(mine, tutti_peer(third), tutti_peer(t.left), tutti_peer(t.right));
    const tutti_places down =
        TUTTI_TO(result, tutti_peer(third), tutti_peer(t.left), tutti_peer(t.right));

    tutti_lane(plan, channel);
    if (t.parent == TUTTI_NOBODY) {
        tutti_step(plan, block, below, down);
        return;
    }
    tutti_step(plan, block, below, TUTTI_TO(parent));
    tutti_lane(plan, channel);
    tutti_step(plan, block, TUTTI_FROM(parent), down);
}
