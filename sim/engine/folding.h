/* Folds a plan graph: of all the lanes, connections, routes and links that behave alike, it keeps
 * one. Two are alike if they have equal costs and are joined to the same numbers of alike others.
 * They then stay in step, and max-min sharing gives them equal rates, so the folded graph takes the
 * time that the whole one does. */
#pragma once

#include "plan_graph.h"

/* Returns false if folding would not halve the graph, or there is no memory for it. Otherwise
 * `folded` needs plan_graph_free(). Its links keep their numbers. */
bool fold_graph(const plan_graph *whole, plan_graph *folded);

/* The same for graphs that share a fabric. They keep their times however they overlap, since links
 * are alike only if they are so in every graph. Unless `may_lose_sizes`, they are left whole if
 * folding would give their pieces mean sizes. Only the first of the folded graphs has
 * `link_copies`, and none has link loads. Several graphs are folded however little that saves in
 * all, since the one that shrinks may be the one that runs most often. */
bool fold_graphs(const plan_graph *wholes, int count, bool may_lose_sizes, plan_graph *folded);
