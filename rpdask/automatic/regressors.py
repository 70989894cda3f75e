"""The members that the automatic regressor tries. docs/regression.md says what each is for."""

from rpdask.automatic.members import Member, RidgeMember
from rpdask.automatic.ridge import Setting


def regressor_members(are_curves: bool, has_groups: bool) -> list[Member]:
    """List the members. Those on slopes are only for rows that are curves, such as spectra."""
    # The likelihood takes replicates for independent rows, so held-out groups may overrule it.
    penalties = (None, 0.3, 3.0) if has_groups else (None,)
    linear = tuple(Setting(penalty) for penalty in penalties)
    smooth = tuple(Setting(penalty, gamma) for gamma in (0.1, 0.5, 2) for penalty in penalties[:2])
    members: list[Member] = [
        RidgeMember(view="standard", weighting="equal", settings=linear),
        RidgeMember(view="standard", weighting="strict lasso", settings=linear),
        RidgeMember(view="standard", weighting="lasso", settings=linear),
        RidgeMember(view="standard", weighting="loose lasso", settings=smooth),
        RidgeMember(view="soft", weighting="equal", settings=linear),
        RidgeMember(view="soft", weighting="screened", settings=linear),
        RidgeMember(view="soft", weighting="reweighted", settings=linear),
        RidgeMember(view="soft", weighting="loose lasso", settings=linear),
        RidgeMember(view="soft", weighting="equal", settings=smooth),
        RidgeMember(view="soft", weighting="screened", settings=smooth),
        RidgeMember(view="rank", weighting="screened", settings=smooth),
    ]
    if are_curves:
        members += [
            RidgeMember(view="slope", weighting="equal", settings=smooth),
            RidgeMember(view="slope", weighting="reweighted", settings=smooth),
        ]
    return members
