#include "passes/cores/network.h"

#include <math.h>

double apply_activation(const Activation *activation, double x)
{
    switch (activation->curve) {
    case CURVE_TANH:
        return tanh(x);
    case CURVE_SIGMOID:
        return 1 / (1 + exp(-x));
    case CURVE_NONE:
        break;
    }
    return x < activation->low ? activation->low : x > activation->high ? activation->high : x;
}

const char *subgraph_name(const Network *network, const Subgraph *s)
{
    if (s->kind == SUBGRAPH_INPUT)
        return network->graph->inputs.at[0].name;
    return s->origin->node ? s->origin->node : "";
}

void subgraphs_free(Network *network)
{
    for (int i = 0; i < network->subgraphs.count; i++) {
        free(network->subgraphs.at[i].columns);
        free(network->subgraphs.at[i].weights);
        free(network->subgraphs.at[i].bias);
    }
    for (int i = 0; i < network->graph->outputs.count; i++)
        tensor_release(network->results[i].wires);
    free(network->subgraphs.at);
    free(network->results);
    routes_free(&network->routes);
}
