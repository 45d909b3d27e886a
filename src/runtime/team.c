#include "runtime/context.h"

gw_status gw_team_check_planes(const gw_team *team, int64_t planes, int64_t least) {
    if (planes / team->ranks >= least)
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE,
                   "%d ranks are too many for %lld planes: each needs %lld, so use at most %lld",
                   team->ranks, (long long)planes, (long long)least,
                   (long long)(planes < least ? 1 : planes / least));
}

void gw_context_set_team(gw_context *context, const gw_team *team) {
    context->team = team;
}
